/* The run queue: a ring, so that a yield only moves its beginning on by one. All on its own thread.
 *
 * The coroutine that a yield continues stays in the ring as its `first`, and so is last again once
 * it yields too. Those that become ready meanwhile go just before it. It leaves the ring before
 * anything else needs its links or the queue's front. */
#ifndef CP_RUNTIME_READY_H
#define CP_RUNTIME_READY_H

#include "runtime/coro.h"

/* Puts `co` at the end of a ring that is not empty. */
CP_INLINE void cp_ready_link(struct cp_coro *first, struct cp_coro *co) {
    struct cp_coro *last = first->prev;
    co->next = first;
    first->prev = last->next = co;
    co->prev = last;
}

/* Takes `co` out of a ring that has others. */
CP_INLINE void cp_ready_unlink(struct cp_coro *co) {
    struct cp_coro *next = co->next;
    struct cp_coro *prev = co->prev;
    prev->next = next;
    next->prev = prev;
}

CP_INLINE void cp_ready_push(struct cp_coro *co) {
    struct cp_run_queue *queue = &cp_thread.ready;
    cp_poke(&co->state, CP_READY);
    if (queue->first)
        cp_ready_link(queue->first, co);
    else
        queue->first = co->next = co->prev = co;
    queue->count++;
}

/* Fetches the stack of `next`, and the record after it. */
CP_INLINE void cp_ready_prefetch(const struct cp_coro *next) {
    __builtin_prefetch(next->sp);
    __builtin_prefetch((char *)next->sp + CP_CACHE_LINE);
    __builtin_prefetch(next->next);
}

/* The queue is not empty, and has no running coroutine. */
CP_INLINE struct cp_coro *cp_ready_pop(void) {
    struct cp_run_queue *queue = &cp_thread.ready;
    struct cp_coro *co = queue->first;
    if (--queue->count) {
        cp_ready_prefetch(queue->first = co->next);
        cp_ready_unlink(co);
    } else {
        queue->first = NULL;
    }
    cp_poke(&co->state, CP_RUNNING);
    return co;
}

/* Takes the running coroutine `co` out of the ring, if it is there. */
CP_INLINE void cp_ready_leave(struct cp_coro *co) {
    if (CP_UNLIKELY(cp_thread.ready.first == co)) {
        cp_thread.ready.first = co->next;
        cp_ready_unlink(co);
    }
}

/* The same for whichever one on the call stack is there. */
void cp_ready_settle(void);
void cp_ready_remove(struct cp_coro *co);
/* Sets the ready coroutines aside, or puts those back at the front. */
void cp_ready_hold(void);
void cp_ready_unhold(void);

#endif
