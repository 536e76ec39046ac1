/* A cond is a wait queue and nothing else. libco's calls use it without a mutex. */
#include "runtime/memory.h"
#include "runtime/switch.h"

_Static_assert(sizeof(struct cp_waitq) <= sizeof(co_cond_t), "fits the caller's memory");

static const struct cp_wait_kind waiting = {.name = "cond",
                                            .interruptible = true,
                                            .resumable = true,
                                            .quiet = true,
                                            .lingers = true,
                                            .withdraw = cp_waitq_withdraw};

static struct cp_waitq *inside(co_cond_t *cond) {
    return (struct cp_waitq *)cond;
}

CP_INLINE struct cp_coro *join(co_cond_t *cond) {
    struct cp_coro *co = cp_self();
    struct cp_spinlock *lock = cp_lock_for(cond);
    cp_spin_lock(lock);
    cp_wait_begin(co, &waiting, cond);
    cp_waitq_push(inside(cond), &co->waiter);
    cp_spin_unlock(lock);
    return co;
}

int co_cond_wait(co_cond_t *cond, co_mutex_t *mutex) {
    if (!cond || !mutex)
        return -EINVAL;
    struct cp_coro *co = join(cond);
    co_mutex_unlock(mutex);
    int result = cp_wait_park_fast(co);
    co_mutex_lock(mutex);
    return result;
}

int co_cond_timedwait(stCoCond_t *cond, int timeout_ms) {
    if (!cond)
        return -EINVAL;
    struct cp_coro *co = join(cond);
    return timeout_ms > 0 ? cp_wait_park(co, cp_after(timeout_ms * CP_MS)) : cp_wait_park_fast(co);
}

int co_cond_signal(stCoCond_t *cond) {
    if (!cond)
        return -EINVAL;
    struct cp_spinlock *lock = cp_lock_for(cond);
    cp_spin_lock(lock);
    struct cp_waiter *waiter = cp_waitq_claim(inside(cond));
    cp_spin_unlock(lock);
    if (waiter)
        cp_wait_wake(waiter->co, 0);
    return 0;
}

int co_cond_broadcast(stCoCond_t *cond) {
    if (!cond)
        return -EINVAL;
    struct cp_spinlock *lock = cp_lock_for(cond);
    cp_spin_lock(lock);
    struct cp_waiter *waiters = cp_waitq_claim_many(inside(cond), SIZE_MAX);
    cp_spin_unlock(lock);
    cp_wait_wake_all(waiters, 0);
    return 0;
}

stCoCond_t *co_cond_alloc(void) {
    return cp_zalloc(sizeof(stCoCond_t));
}

/* Whoever still waits is left to its timeout, or to co_release. */
int co_cond_free(stCoCond_t *cond) {
    if (!cond)
        return 0;
    struct cp_spinlock *lock = cp_lock_for(cond);
    cp_spin_lock(lock);
    while (inside(cond)->first)
        cp_waitq_unlink(inside(cond), inside(cond)->first);
    cp_spin_unlock(lock);
    cp_free(cond, sizeof *cond);
    return 0;
}
