/* The one way to wait, for coroutines and plain threads alike.
 *
 *   waiter                                  waker
 *   lock the object; find it not ready      lock the object; make it ready
 *   cp_wait_begin                           waiter = cp_waitq_claim, or cp_wait_claim
 *   cp_waitq_push                           hand over any data
 *   unlock                                  unlock
 *   return cp_wait_park                     cp_wait_wake
 *
 * Wakers on any thread race with the timeout, deadline, cancellation and co_release for one claim.
 * Those four act on the waiter's own thread and call the kind's `withdraw`. So nothing is left to
 * do after cp_wait_park, and it can be a tail call. What a waker touches must not lie on a share
 * stack: use co->waiter or cp_scratch. */
#ifndef CP_RUNTIME_WAIT_H
#define CP_RUNTIME_WAIT_H

#include "runtime/ready.h"

/* Results of cp_wait_park, beside the waker's own, -ETIMEDOUT (the deadline) and -ECANCELED. */
enum {
    CP_EXPIRED = -5000, /* `until` has come */
    CP_RESUMED = -5001  /* co_resume ended a resumable wait */
};

/* Values of co->result that only linger.c and its wakers see. */
enum { CP_LINGERING = -5002, CP_HAS_WORD = -5003 };

struct cp_wait_kind {
    const char *name;   /* for co_dump: "channel receive" */
    bool interruptible; /* deadlines and cancellation end it */
    bool resumable;     /* co_resume ends it */
    bool quiet;         /* it gives 0 in place of CP_EXPIRED and CP_RESUMED */
    bool many;          /* it is in several queues: `withdraw` runs after a wake too */
    bool lingers;       /* it may spin first, so its wakers must use the cp_wait_wake calls */
    /* Takes the coroutine out of its queues. It runs on the coroutine's thread, maybe while its
     * share stack is swapped out, and must not wait. May be NULL. */
    void (*withdraw)(struct cp_coro *co);
    /* The coroutine was woken with co->result, but released before it ran. May be NULL. */
    void (*abandon)(struct cp_coro *co);
};

/* First in, first out; ready when zeroed. The object's lock guards it. */
struct cp_waitq {
    struct cp_waiter *first; /* of a ring */
};

CP_INLINE void cp_waitq_push(struct cp_waitq *queue, struct cp_waiter *waiter) {
    struct cp_waiter *first = queue->first;
    if (!first) {
        queue->first = waiter->next = waiter->prev = waiter;
        return;
    }
    waiter->next = first;
    waiter->prev = first->prev;
    first->prev->next = waiter;
    first->prev = waiter;
}

CP_INLINE void cp_waitq_unlink(struct cp_waitq *queue, struct cp_waiter *waiter) {
    struct cp_waiter *next = waiter->next;
    if (next == waiter) {
        queue->first = NULL;
    } else {
        next->prev = waiter->prev;
        waiter->prev->next = next;
        if (queue->first == waiter)
            queue->first = next;
    }
    waiter->next = NULL;
}

/* For `withdraw`. Returns false, without touching `queue`, if a waker has taken the waiter out. */
CP_INLINE bool cp_waitq_remove(struct cp_waitq *queue, struct cp_waiter *waiter) {
    if (!waiter->next)
        return false;
    cp_waitq_unlink(queue, waiter);
    return true;
}

/* Opens the caller to claims. co->waiter.co is always `co`. */
CP_INLINE void cp_wait_begin(struct cp_coro *co, const struct cp_wait_kind *kind, void *object) {
    cp_ready_leave(co);
    co->kind = kind;
    co->object = object;
    cp_poke(&co->state, CP_WAITING); /* published by the unlock that follows the push */
}

/* Fetches both lines that a waker writes at once. A guess, where the waiter is not co->waiter. */
CP_INLINE void cp_waiter_prefetch(struct cp_waiter *waiter) {
    cp_prefetch_to_write(waiter);
    cp_prefetch_to_write(caa_container_of(waiter, struct cp_coro, waiter));
}

/* Whoever gets true must call cp_wait_wake. Hold the lock that the waiter's `withdraw` takes. */
CP_INLINE bool cp_wait_claim(struct cp_coro *co) {
    unsigned waiting = CP_WAITING;
    return atomic_compare_exchange_strong_explicit(&co->state, &waiting, CP_CLAIMED,
                                                   memory_order_acquire, memory_order_relaxed);
}

/* Takes waiters out from the front until one is claimed. NULL if the queue runs empty. */
CP_INLINE struct cp_waiter *cp_waitq_claim(struct cp_waitq *queue) {
    for (struct cp_waiter *waiter; (waiter = queue->first);) {
        cp_waiter_prefetch(waiter);
        cp_waitq_unlink(queue, waiter);
        if (cp_wait_claim(waiter->co))
            return waiter;
    }
    return NULL;
}

static inline void cp_waitq_push_front(struct cp_waitq *queue, struct cp_waiter *waiter) {
    cp_waitq_push(queue, waiter);
    queue->first = waiter;
}

/* Claims up to `most` waiters and chains them, in order, for cp_wait_wake_all. */
struct cp_waiter *cp_waitq_claim_many(struct cp_waitq *queue, size_t most);

/* A `withdraw` for co->waiter in the cp_waitq at co->object, guarded by cp_lock_for of it. */
void cp_waitq_withdraw(struct cp_coro *co);

/* Waits until claimed, or until the time `until` (CO_NEVER: no limit), and returns the result. A
 * main context with an env runs its loop meanwhile. Keeps errno. */
int cp_wait_park(struct cp_coro *co, int64_t until);

/* Ends a claimed wait with `result`. Any thread; never switches; keeps errno. Hold no lock that a
 * `many` waiter's `withdraw` takes. The waiter may free the object at once. */
void cp_wait_wake(struct cp_coro *co, int result);
/* The same with result 0, after copying one word to co->waiter.data. */
void cp_wait_wake_with(struct cp_coro *co, const void *word);
void cp_wait_wake_all(struct cp_waiter *claimed, int result);

/* -ECANCELED or -ETIMEDOUT if an interruptible wait would fail now, else 0. */
int cp_wait_error(struct cp_coro *co);

/* Is the caller cancelled and unshielded? If not, a later cancel will find it. */
bool cp_wait_watch(struct cp_coro *co);

/* Ends the coroutine's wait if it is interruptible and it is cancelled and unshielded. Its own
 * thread. */
void cp_wait_recheck(struct cp_coro *co);

/* Ends any wait with CP_RESUMED, unless a waker wins, and takes the coroutine out of the run queue.
 * Its own thread; it is not running. */
void cp_wait_abort(struct cp_coro *co);
/* The same for a coroutine that will not run again: passes on what a waker gave it, and frees what
 * its call holds. */
void cp_wait_abandon(struct cp_coro *co);

/* Puts a claimed coroutine's wake in its env's inbox. */
void cp_wait_post(struct cp_env *env, struct cp_coro *co);

/* Takes a coroutine that a waker has claimed out of its other queues, and stops its timer. Its own
 * thread. */
void cp_wait_tidy(struct cp_env *env, struct cp_coro *co);

/* For the loop. */
void cp_wait_timer_fired(struct cp_timer *timer);

/* Finishes a wait that failed before it parked, and returns `error`. */
int cp_wait_failed(struct cp_coro *co, int error);

int cp_wait_checkpoint(struct cp_coro *co, bool interruptible);

/* Call first in anything that would wait if it could not finish at once. Now and then it lets
 * others run, and, if `interruptible`, returns the error of a caller that has long been cancelled
 * or late. Else 0. */
CP_INLINE int cp_wait_tick(struct cp_coro *co, bool interruptible) {
    return CP_LIKELY(--co->credit) ? 0 : cp_wait_checkpoint(co, interruptible);
}

/* Sleeps until `until`. Returns 0, or, if `interruptible`, -ETIMEDOUT or -ECANCELED. */
int cp_sleep_until(struct cp_coro *co, int64_t until, bool interruptible);

#endif
