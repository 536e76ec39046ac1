/* A running coroutine may take a free mutex ahead of those that wait, which keeps it fast. An
 * unlock wakes the oldest waiter to try again; once that one has waited a millisecond and lost, the
 * next unlock hands the mutex straight to it. */
#include "runtime/spinlock.h"
#include "runtime/wait.h"

enum {
    LOCKED = 1,
    PARKED = 2, /* the queue may have waiters; changes under its lock */
    WAKING = 4, /* one was woken to try again, so no other need be */
    HANDOFF = 8
};
enum { TRY_AGAIN, HANDED_OVER };
enum { FIRST_ROUND = 2, SPIN_ROUNDS = 6 };

struct mutex {
    struct cp_waitq waiters;
    atomic_uint state;
};
_Static_assert(sizeof(struct mutex) <= sizeof(co_mutex_t), "fits the caller's memory");

static struct mutex *inside(co_mutex_t *mutex) {
    return (struct mutex *)mutex;
}

static void abandon(struct cp_coro *co) {
    bool owner = cp_peek(&co->result) == HANDED_OVER;
    if (!owner)
        atomic_fetch_and(&inside(co->object)->state, ~(unsigned)WAKING);
    if (owner || co_mutex_trylock(co->object))
        co_mutex_unlock(co->object);
}

static const struct cp_wait_kind locking = {
    .name = "mutex", .lingers = true, .withdraw = cp_waitq_withdraw, .abandon = abandon};

/* Takes the mutex if it is free, or else sets `marks`, if any. Either clears `clear`. */
static bool take_or_mark(struct mutex *mutex, unsigned marks, unsigned clear) {
    unsigned state = cp_peek(&mutex->state);
    while (marks || !(state & LOCKED)) {
        unsigned next = (state | (state & LOCKED ? marks : LOCKED)) & ~clear;
        if (atomic_compare_exchange_weak_explicit(&mutex->state, &state, next, memory_order_acquire,
                                                  memory_order_relaxed))
            return !(state & LOCKED);
    }
    return false;
}

static CP_NOINLINE void lock_contended(struct mutex *mutex) {
    struct cp_coro *co = cp_self();
    struct cp_spinlock *lock = cp_lock_for(mutex);
    int64_t since = 0;
    for (unsigned waking = 0;; waking = WAKING) {
        /* The holder may be running on another core. Behind a queue, spinning is in vain. */
        unsigned round = waking || !(cp_peek(&mutex->state) & PARKED) ? FIRST_ROUND : SPIN_ROUNDS;
        for (; round < SPIN_ROUNDS; cp_backoff(&round))
            if (take_or_mark(mutex, 0, waking))
                return;

        int64_t now = cp_now();
        since = waking ? since : now;
        cp_spin_lock(lock);
        if (take_or_mark(mutex, now - since > CP_MS ? PARKED | HANDOFF : PARKED, waking)) {
            cp_spin_unlock(lock);
            return;
        }
        cp_wait_begin(co, &locking, mutex);
        (waking ? cp_waitq_push_front : cp_waitq_push)(&mutex->waiters, &co->waiter);
        cp_spin_unlock(lock);
        if (cp_wait_park(co, CO_NEVER) == HANDED_OVER)
            return;
    }
}

/* The mutex is ours and no waiter is awake, so only we can change the state. */
static CP_NOINLINE void unlock_and_wake(struct mutex *mutex) {
    struct cp_spinlock *lock = cp_lock_for(mutex);
    cp_spin_lock(lock);
    struct cp_waiter *waiter = cp_waitq_claim(&mutex->waiters);
    bool hand_over = waiter && (cp_peek(&mutex->state) & HANDOFF);
    unsigned state = mutex->waiters.first ? PARKED : 0;
    if (waiter)
        state |= hand_over ? LOCKED : WAKING;
    atomic_store_explicit(&mutex->state, state, memory_order_release);
    cp_spin_unlock(lock);
    if (waiter)
        cp_wait_wake(waiter->co, hand_over ? HANDED_OVER : TRY_AGAIN);
}

CP_INLINE bool try_lock(struct mutex *mutex) {
    return !(atomic_fetch_or_explicit(&mutex->state, LOCKED, memory_order_acquire) & LOCKED);
}

bool co_mutex_trylock(co_mutex_t *mutex) {
    return mutex && try_lock(inside(mutex));
}

void co_mutex_lock(co_mutex_t *mutex) {
    if (CP_UNLIKELY(!try_lock(inside(mutex))))
        lock_contended(inside(mutex));
}

void co_mutex_unlock(co_mutex_t *public) {
    struct mutex *mutex = inside(public);
    unsigned state = cp_peek(&mutex->state);
    while (CP_LIKELY((state & (PARKED | WAKING)) != PARKED))
        if (atomic_compare_exchange_weak_explicit(&mutex->state, &state, state & ~(unsigned)LOCKED,
                                                  memory_order_release, memory_order_relaxed))
            return;
    unlock_and_wake(mutex);
}
