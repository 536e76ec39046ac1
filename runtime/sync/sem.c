/* A post goes straight to the oldest waiter, so there are permits only while no one waits. */
#include "runtime/switch.h"

enum { PARKED = 1, PERMIT = 2 }; /* PARKED stands alone, and changes under the queue's lock */

struct sem {
    struct cp_waitq waiters;
    _Atomic uintptr_t state;
};
_Static_assert(sizeof(struct sem) <= sizeof(co_sem_t), "fits the caller's memory");

static void abandon(struct cp_coro *co) {
    co_sem_post(co->object, 1);
}

static const struct cp_wait_kind waiting = {.name = "semaphore",
                                            .interruptible = true,
                                            .lingers = true,
                                            .withdraw = cp_waitq_withdraw,
                                            .abandon = abandon};

/* Takes a permit, or else, if asked to, marks the semaphore as having waiters. */
static bool take(struct sem *sem, bool or_mark) {
    uintptr_t state = cp_peek(&sem->state);
    while (state >= PERMIT || or_mark)
        if (atomic_compare_exchange_weak(&sem->state, &state,
                                         state >= PERMIT ? state - PERMIT : PARKED))
            return state >= PERMIT;
    return false;
}

int co_sem_wait(co_sem_t *public) {
    struct sem *sem = (struct sem *)public;
    struct cp_coro *co = cp_self();
    int error = sem ? cp_wait_tick(co, true) : -EINVAL;
    if (error || take(sem, false))
        return error;
    struct cp_spinlock *lock = cp_lock_for(sem);
    cp_spin_lock(lock);
    if (take(sem, true)) {
        cp_spin_unlock(lock);
        return 0;
    }
    cp_wait_begin(co, &waiting, sem);
    cp_waitq_push(&sem->waiters, &co->waiter);
    cp_spin_unlock(lock);
    return cp_wait_park_fast(co);
}

/* The count stops at its highest value rather than wrap. */
static uintptr_t plus(uintptr_t state, unsigned count) {
    uintptr_t room = (UINTPTR_MAX - state) / PERMIT;
    return state + CP_MIN(room, (uintptr_t)count) * PERMIT;
}

/* Returns false if another post has woken the last waiter meanwhile. */
static CP_NOINLINE bool post_to_waiters(struct sem *sem, unsigned count) {
    struct cp_spinlock *lock = cp_lock_for(sem);
    cp_spin_lock(lock);
    bool parked = cp_peek(&sem->state) == PARKED;
    struct cp_waiter *waiters = parked ? cp_waitq_claim_many(&sem->waiters, count) : NULL;
    for (struct cp_waiter *waiter = waiters; waiter; waiter = waiter->prev)
        count--;
    if (parked && !sem->waiters.first)
        atomic_store_explicit(&sem->state, plus(0, count), memory_order_release);
    cp_spin_unlock(lock);
    cp_wait_wake_all(waiters, 0);
    return parked;
}

void co_sem_post(co_sem_t *public, unsigned count) {
    struct sem *sem = (struct sem *)public;
    for (bool done = !sem || !count; !done;) {
        uintptr_t state = cp_peek(&sem->state);
        done = state == PARKED
                   ? post_to_waiters(sem, count)
                   : atomic_compare_exchange_weak(&sem->state, &state, plus(state, count));
    }
}
