/* A writer holds `gate`, bars new readers and waits for the old ones. A barred reader passes
 * through `gate`, so the mutex's fairness covers both. The bar stays after a write, until a reader
 * lifts it: the writer's unlock is then a single step, after which the lock may be freed. */
#include "runtime/spinlock.h"
#include "runtime/wait.h"

enum { BARRED = 1, READER = 2 };

struct rwlock {
    struct cp_waitq writer; /* waiting for the readers to leave */
    atomic_uint state;
    co_mutex_t gate;
};
_Static_assert(sizeof(struct rwlock) <= sizeof(co_rwlock_t), "fits the caller's memory");

static struct rwlock *inside(co_rwlock_t *lock) {
    return (struct rwlock *)lock;
}

static void abandon(struct cp_coro *co) {
    co_mutex_unlock(&inside(co->object)->gate);
}

static void withdraw(struct cp_coro *co) {
    cp_waitq_withdraw(co);
    abandon(co);
}

static const struct cp_wait_kind draining = {
    .name = "rwlock", .lingers = true, .withdraw = withdraw, .abandon = abandon};

void co_rwlock_rdlock(co_rwlock_t *public) {
    struct rwlock *rwlock = inside(public);
    unsigned state = 0; /* a guess is quicker than a load, and a wrong one gives the answer */
    while (CP_LIKELY(!(state & BARRED)))
        if (atomic_compare_exchange_weak(&rwlock->state, &state, state + READER))
            return;
    co_mutex_lock(&rwlock->gate); /* only its holder changes the bar */
    atomic_fetch_add(&rwlock->state, READER - (cp_peek(&rwlock->state) & BARRED));
    co_mutex_unlock(&rwlock->gate);
}

void co_rwlock_wrlock(co_rwlock_t *public) {
    struct rwlock *rwlock = inside(public);
    co_mutex_lock(&rwlock->gate);
    if (atomic_fetch_or(&rwlock->state, BARRED) < READER)
        return;
    struct cp_coro *co = cp_self();
    struct cp_spinlock *lock = cp_lock_for(rwlock);
    cp_spin_lock(lock);
    bool readers = atomic_load(&rwlock->state) >= READER;
    if (readers) {
        cp_wait_begin(co, &draining, rwlock);
        cp_waitq_push(&rwlock->writer, &co->waiter);
    }
    cp_spin_unlock(lock);
    if (readers)
        cp_wait_park(co, CO_NEVER);
}

/* The count falls after the last look at the queue: a writer that then finds none may free it. */
static CP_NOINLINE bool leave_last(struct rwlock *rwlock) {
    struct cp_spinlock *lock = cp_lock_for(rwlock);
    unsigned last = BARRED | READER;
    cp_spin_lock(lock);
    bool writer_waits = rwlock->writer.first;
    bool left = atomic_compare_exchange_strong(&rwlock->state, &last, BARRED);
    struct cp_waiter *writer = left && writer_waits ? cp_waitq_claim(&rwlock->writer) : NULL;
    cp_spin_unlock(lock);
    if (writer)
        cp_wait_wake(writer->co, 0);
    return left;
}

void co_rwlock_unlock(co_rwlock_t *public) {
    struct rwlock *rwlock = inside(public);
    unsigned state = READER;
    while (state >= READER) {
        if (CP_LIKELY(state != (BARRED | READER))) {
            if (atomic_compare_exchange_weak(&rwlock->state, &state, state - READER))
                return;
        } else if (leave_last(rwlock)) {
            return;
        } else {
            state = cp_peek(&rwlock->state);
        }
    }
    co_mutex_unlock(&rwlock->gate);
}
