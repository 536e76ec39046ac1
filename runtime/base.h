/* What every file of the library needs: branch hints, the clock and the fault-injection point. */
#ifndef CP_RUNTIME_BASE_H
#define CP_RUNTIME_BASE_H

#include "arch/context.h"

#include <copool.h>

#include <stdatomic.h>
#include <time.h>
#include <urcu/compiler.h>

/* The library reads errno afresh after anything that may migrate, so libc's cheaper form serves. */
#undef errno
#define errno (*__errno_location())

#define CP_LIKELY(x) __builtin_expect(!!(x), 1)
#define CP_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define CP_INLINE static inline __attribute__((always_inline))
#define CP_NOINLINE __attribute__((noinline))
#define CP_COLD __attribute__((cold, noinline))
#define CP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CP_MAX(a, b) ((a) > (b) ? (a) : (b))

#define CP_US INT64_C(1000)
#define CP_MS INT64_C(1000000)
#define CP_SECOND INT64_C(1000000000)

enum { CP_CACHE_LINE = 64 };

/* Unordered access to an atomic: a hint, or data that a lock or a later release orders. */
#define cp_peek(p) atomic_load_explicit(p, memory_order_relaxed)
#define cp_poke(p, value) atomic_store_explicit(p, value, memory_order_relaxed)
/* Adds to a counter that one thread writes and any thread reads. */
#define cp_count(p, n) cp_poke(p, cp_peek(p) + (n))

/* Orders earlier stores before later loads. */
CP_INLINE void cp_fence(void) {
#if defined(__x86_64__) || defined(__i386__) || defined(__SANITIZE_THREAD__)
    /* Any locked instruction does it on x86, several times faster than clang's mfence. */
    volatile atomic_int own = 0;
    atomic_signal_fence(memory_order_seq_cst);
    (void)atomic_exchange(&own, 1);
    atomic_signal_fence(memory_order_seq_cst);
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

static inline int64_t cp_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * CP_SECOND + now.tv_nsec;
}

/* A number below `bound`, from a generator whose state may start as anything. */
static inline uint32_t cp_random(uint32_t *state, uint32_t bound) {
    uint32_t x = *state += 0x9e3779b9U;
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return (uint32_t)((uint64_t)x * bound >> 32);
}

/* The time `duration` from now, or CO_NEVER if that overflows. */
static inline int64_t cp_after(int64_t duration) {
    int64_t when;
    return __builtin_add_overflow(cp_now(), duration, &when) ? CO_NEVER : when;
}

/* `ns` is not negative. Saturates at what a 32-bit time_t holds. */
static inline struct timespec cp_timespec(int64_t ns) {
    return (struct timespec){(time_t)CP_MIN(ns / CP_SECOND, INT32_MAX), (long)(ns % CP_SECOND)};
}

/* Marks a window between two steps of a cross-thread protocol, which stress builds widen. */
#ifdef CP_CHAOS
void cp_chaos_point(void);
#else
static inline void cp_chaos_point(void) {}
#endif

#endif
