/* Counts the cache lines that pass between threads, with no hardware counters.
 *
 * Code compiled with -fsanitize=thread calls a __tsan_ function for each load and store. This file
 * is linked in place of that runtime. It gives each thread a cache that never evicts, and counts a
 * write that takes a line from another thread and a read that fetches one from it. */
#include "../common/bench.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>

enum { LINE_BITS = 6, ADDRESS_BITS = 42, OWNER_BITS = 8, READER_BITS = 64 - OWNER_BITS };
enum access { READ, WRITE };

#define LINES ((size_t)1 << (ADDRESS_BITS - LINE_BITS))
#define OWNER_MASK ((1U << OWNER_BITS) - 1)
#define CALLER __builtin_return_address(0)

extern const char __executable_start[], __etext[];

/* For each line: the thread that wrote it last, or else touched it first, and above that a bit for
 * each other thread that has read it since. Readers beyond READER_BITS share bits. */
static _Atomic uint64_t *lines;
static atomic_uint (*sites)[2]; /* the counts for each byte of code, by access */
static atomic_bool counting;
static _Thread_local uint64_t self, reader_bit;

static void *reserve(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void set_up(void) {
    lines = reserve(LINES * sizeof *lines);
    sites = reserve((size_t)(__etext - __executable_start) * sizeof *sites);
}

/* Before the shared libraries' constructors, which may call a hook. */
__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = set_up;

static void join_model(void) {
    static atomic_uint threads;
    self = ++threads;
    CHECK(self <= OWNER_MASK);
    reader_bit = UINT64_C(1) << (OWNER_BITS + self % READER_BITS);
}

__attribute__((noinline)) static void fetch(_Atomic uint64_t *line, enum access access,
                                            const char *caller) {
    if (!self)
        join_model();
    uint64_t before = 0;
    if (atomic_compare_exchange_strong(line, &before, self))
        return;
    if (access == WRITE)
        *line = self;
    else
        *line |= reader_bit;
    if (counting)
        sites[caller - 1 - __executable_start][access]++;
}

static inline void touch(const volatile void *address, size_t size, enum access access,
                         const char *caller) {
    uintptr_t end = (uintptr_t)address + size;
    for (uintptr_t at = (uintptr_t)address; at < end; at = (at | ((1U << LINE_BITS) - 1)) + 1) {
        _Atomic uint64_t *line = &lines[(at >> LINE_BITS) % LINES];
        uint64_t state = atomic_load_explicit(line, memory_order_relaxed);
        bool held =
            access == WRITE ? state == self : (state & OWNER_MASK) == self || (state & reader_bit);
        if (!held || !state)
            fetch(line, access, caller);
    }
}

void counter_start(void) {
    counting = true;
}

/* Reports `reads@OFFSET` and `writes@OFFSET` for each place in the code, as counts. */
void counter_stop(void) {
    counting = false;
    for (long offset = 0; offset < __etext - __executable_start; offset++) {
        for (int access = READ; access <= WRITE; access++) {
            if (!sites[offset][access])
                continue;
            char metric[32];
            snprintf(metric, sizeof metric, "%s@%lx", access == WRITE ? "writes" : "reads", offset);
            report(metric, sites[offset][access]);
        }
    }
}

/* The compiler's interface. Every atomic is at least as strong as the order that it asks for. */

void __tsan_init(void) {}

void __tsan_atomic_signal_fence(int order) {
    (void)order;
}

void __tsan_atomic_thread_fence(int order) {
    (void)order;
    atomic_thread_fence(memory_order_seq_cst);
}

void __tsan_read_range(void *address, size_t size) {
    touch(address, size, READ, CALLER);
}

void __tsan_write_range(void *address, size_t size) {
    touch(address, size, WRITE, CALLER);
}

#define PLAIN(size)                                                                                \
    void __tsan_read##size(void *address) {                                                        \
        touch(address, 1, READ, CALLER);                                                           \
    }                                                                                              \
    void __tsan_write##size(void *address) {                                                       \
        touch(address, 1, WRITE, CALLER);                                                          \
    }
PLAIN(1)
PLAIN(2)
PLAIN(4)
PLAIN(8)
PLAIN(16)

#define UPDATE(bits, name, builtin)                                                                \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *address, uint##bits##_t value) {   \
        touch(address, 1, WRITE, CALLER);                                                          \
        return builtin(address, value, __ATOMIC_SEQ_CST);                                          \
    }

/* One that fails takes the line all the same. */
#define SWAP(bits, name)                                                                           \
    bool __tsan_atomic##bits##_##name(uint##bits##_t *address, uint##bits##_t *expected,           \
                                      uint##bits##_t value) {                                      \
        touch(address, 1, WRITE, CALLER);                                                          \
        return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST,      \
                                           __ATOMIC_SEQ_CST);                                      \
    }

/* A store is noted before it is made and a load after, so whoever sees a value has fetched it. */
#define ATOMIC(bits)                                                                               \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t *address) {                           \
        uint##bits##_t value = __atomic_load_n(address, __ATOMIC_SEQ_CST);                         \
        touch(address, 1, READ, CALLER);                                                           \
        return value;                                                                              \
    }                                                                                              \
    void __tsan_atomic##bits##_store(uint##bits##_t *address, uint##bits##_t value, int order) {   \
        touch(address, 1, WRITE, CALLER);                                                          \
        if (order == __ATOMIC_SEQ_CST)                                                             \
            __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                                    \
        else                                                                                       \
            __atomic_store_n(address, value, __ATOMIC_RELEASE);                                    \
    }                                                                                              \
    UPDATE(bits, exchange, __atomic_exchange_n)                                                    \
    UPDATE(bits, fetch_add, __atomic_fetch_add)                                                    \
    UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                                    \
    UPDATE(bits, fetch_and, __atomic_fetch_and)                                                    \
    UPDATE(bits, fetch_or, __atomic_fetch_or)                                                      \
    SWAP(bits, compare_exchange_strong)                                                            \
    SWAP(bits, compare_exchange_weak)
ATOMIC(8)
ATOMIC(16)
ATOMIC(32)
ATOMIC(64)

/* The linker's --wrap sends libc's copies here. */

void *__real_memmove(void *to, const void *from, size_t size);
void *__real_memset(void *to, int byte, size_t size);

void *__wrap_memmove(void *to, const void *from, size_t size) {
    touch(from, size, READ, CALLER);
    touch(to, size, WRITE, CALLER);
    return __real_memmove(to, from, size);
}

void *__wrap_memcpy(void *to, const void *from, size_t size)
    __attribute__((alias("__wrap_memmove")));

void *__wrap_memset(void *to, int byte, size_t size) {
    touch(to, size, WRITE, CALLER);
    return __real_memset(to, byte, size);
}
