/* A lock for a few instructions' work. Its holder never switches coroutines. */
#ifndef CP_RUNTIME_SPINLOCK_H
#define CP_RUNTIME_SPINLOCK_H

#include "runtime/base.h"

struct cp_spinlock {
    atomic_uint held;
};

/* A first `round` for cp_backoff that lets the holder do many operations on a warm line. */
enum { CP_LONG_PAUSE = 5 };
void cp_spin_lock_contended(struct cp_spinlock *lock, unsigned round);

/* Pauses for longer as *round, which starts at 0, grows; in the end it gives up the CPU. */
void cp_backoff(unsigned *round);

/* The lock of an object in the caller's memory. It lives in a table of the library, so it can be
 * taken and released after the object is gone. Objects may share one: never hold two. */
struct cp_spinlock *cp_lock_for(const void *object);

/* In a forked child: frees the locks that vanished threads held. */
void cp_locks_after_fork(void);

/* How spinning for a wake has gone lately. Each miss in a row doubles the waits that skip it, so a
 * thread that shares its core with its waker soon stops. */
struct cp_spin_history {
    unsigned misses, skips;
};

static inline bool cp_spin_worthwhile(struct cp_spin_history *history) {
    if (!history->skips)
        return true;
    history->skips--;
    return false;
}

static inline void cp_spin_record(struct cp_spin_history *history, bool hit) {
    history->misses = hit ? 0 : CP_MIN(history->misses + 1, 9U);
    history->skips = (1U << history->misses) / 2;
}

CP_INLINE bool cp_spin_trylock(struct cp_spinlock *lock) {
    return !atomic_exchange_explicit(&lock->held, 1, memory_order_acquire);
}

CP_INLINE void cp_spin_lock(struct cp_spinlock *lock) {
    if (CP_UNLIKELY(!cp_spin_trylock(lock)))
        cp_spin_lock_contended(lock, CP_LONG_PAUSE);
}

CP_INLINE void cp_spin_unlock(struct cp_spinlock *lock) {
    atomic_store_explicit(&lock->held, 0, memory_order_release);
}

#endif
