#include "runtime/spinlock.h"

#include "arch/context.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAUSE_ROUNDS = 10, YIELD_ROUNDS = 16, LOCK_BITS = 10 };

static struct { _Alignas(CP_CACHE_LINE) struct cp_spinlock lock; } locks[1 << LOCK_BITS];

void cp_backoff(unsigned *round) {
    if (*round < PAUSE_ROUNDS) {
        for (unsigned pauses = 1U << *round; pauses > 0; pauses--)
            cp_cpu_relax();
    } else if (*round < PAUSE_ROUNDS + YIELD_ROUNDS) {
        sched_yield();
    } else { /* yielding does not help a holder of lower priority */
        int saved = errno;
        const long nap[2] = {0, 50 * CP_US};
        (void)syscall(SYS_nanosleep, nap, NULL);
        errno = saved;
        return;
    }
    ++*round;
}

void cp_spin_lock_contended(struct cp_spinlock *lock, unsigned round) {
    do
        cp_backoff(&round);
    while (cp_peek(&lock->held) || !cp_spin_trylock(lock));
}

struct cp_spinlock *cp_lock_for(const void *object) {
    return &locks[(uintptr_t)object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOCK_BITS)].lock;
}

void cp_locks_after_fork(void) {
    for (size_t i = 0; i < CAA_ARRAY_SIZE(locks); i++)
        if (cp_peek(&locks[i].lock.held))
            cp_spin_unlock(&locks[i].lock);
}
