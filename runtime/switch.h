/* The run queue, and going from one coroutine to the next. All of it on the env's own thread. */
#ifndef CP_RUNTIME_SWITCH_H
#define CP_RUNTIME_SWITCH_H

#include "arch/context.h"
#include "runtime/env.h"
#include "runtime/wait.h"

CP_INLINE void cp_ready_push(struct cp_env *env, struct cp_coro *co) {
    struct cp_run_queue *queue = &env->ready;
    cp_poke(&co->state, CP_READY);
    co->next = NULL;
    co->prev = queue->last;
    if (queue->first)
        queue->last->next = co;
    else
        queue->first = co;
    queue->last = co;
    queue->count++;
}

/* Fetches the stack of `next`, and the record after it. A prefetch of NULL costs a page walk. */
CP_INLINE void cp_ready_prefetch(const struct cp_coro *next) {
    if (!next->next)
        return;
    __builtin_prefetch(next->sp);
    __builtin_prefetch((char *)next->sp + CP_CACHE_LINE);
    __builtin_prefetch(next->next);
}

/* The queue is not empty. */
CP_INLINE struct cp_coro *cp_ready_pop(struct cp_env *env) {
    struct cp_coro *co = env->ready.first;
    env->ready.first = co->next;
    env->ready.count--;
    if (co->next)
        cp_ready_prefetch(co->next);
    cp_poke(&co->state, CP_RUNNING);
    return co;
}

void cp_ready_remove(struct cp_env *env, struct cp_coro *co);
/* Puts the held coroutines back at the front of the run queue. */
void cp_ready_unhold(struct cp_env *env);

/* For work that appears outside the loop: the host's loop must hear of it. */
CP_INLINE void cp_env_has_work(struct cp_env *env) {
    if (CP_UNLIKELY(env->host_polls))
        cp_env_ring_sleeper(env);
}

/* Is the waiter a coroutine of `env`, the caller's, that waits for nothing else? Under the queue's
 * lock no other claimer can then be at work, and cp_wait_wake_near both claims and wakes it. */
CP_INLINE bool cp_wait_is_near(const struct cp_env *env, const struct cp_waiter *waiter) {
    const struct cp_coro *co = waiter->co;
    return waiter == &co->waiter && cp_env_of(co) == env && cp_peek(&co->state) == CP_WAITING &&
           !(co->flags & CP_MAIN) && !co->timer.link && !env->host_polls;
}

CP_INLINE void cp_wait_wake_near(struct cp_env *env, struct cp_waiter *waiter, int result) {
    struct cp_coro *co = caa_container_of(waiter, struct cp_coro, waiter);
    cp_poke(&co->result, result);
    cp_ready_push(env, co);
}

/* Who runs when `co` stops: its resumer, else the next that is ready, else the loop. */
CP_INLINE struct cp_coro *cp_successor(struct cp_env *env, struct cp_coro *co) {
    struct cp_coro *resumer = co->resumer;
    if (resumer) {
        co->resumer = NULL;
        return resumer;
    }
    if (CP_UNLIKELY(!env->ready.first || env->budget <= 0)) {
        env->last_item = co->waiter.data;
        return env->looper;
    }
    env->budget--;
    return cp_ready_pop(env);
}

CP_INLINE bool cp_exceptions_live(void) {
    const struct cp_exceptions *state = cp_thread.exceptions;
    return ((uintptr_t)state->caught | state->uncaught) != 0;
}

/* Gives the thread, with its errno, to `to`. */
CP_INLINE void cp_hand_over(struct cp_coro *from, struct cp_coro *to) {
    int *errno_at = cp_thread.errno_at;
    from->saved_errno = *errno_at;
    *errno_at = to->saved_errno;
    cp_thread.current = to;
#ifdef CP_CHECKED
    cp_note_switch(&from->notes, &to->notes, cp_peek(&from->state) == CP_DONE);
#endif
}

CP_INLINE int cp_switch_directly(struct cp_coro *from, struct cp_coro *to) {
    cp_hand_over(from, to);
    int result = cp_context_switch(&from->sp, to->sp, cp_peek(&to->result));
    cp_note_arrival(&from->notes);
    return result;
}

/* Switches by way of the env's scratch stack, where on_left(env, from) runs, if given. */
int cp_switch_via(struct cp_coro *from, struct cp_coro *to,
                  void (*on_left)(struct cp_env *env, struct cp_coro *co));
int cp_switch_carefully(struct cp_coro *from, struct cp_coro *to);

/* Returns from->result, once something switches back. */
CP_INLINE int cp_switch(struct cp_coro *from, struct cp_coro *to) {
    if (CP_UNLIKELY((to->flags & CP_SHARED) || cp_exceptions_live()))
        return cp_switch_carefully(from, to);
    return cp_switch_directly(from, to);
}

int cp_linger(struct cp_env *env, struct cp_coro *co);

/* Leaves a coroutine whose wait has begun. */
CP_INLINE int cp_suspend(struct cp_env *env, struct cp_coro *co) {
    co->since_ms = env->now_ms;
    if (CP_UNLIKELY(!env->ready.first) && !env->tasks_waiting && env->woken_by_inbox)
        return cp_linger(env, co);
    return cp_switch(co, cp_successor(env, co));
}

/* cp_wait_park with no time limit, inline. */
CP_INLINE int cp_wait_park_fast(struct cp_coro *co) {
    if (CP_UNLIKELY(co->flags & (CP_MAIN | CP_DEADLINE | CP_CANCELLED | CP_UNWATCHED)) ||
        CP_UNLIKELY(co->resumer))
        return cp_wait_park(co, CO_NEVER);
    return cp_suspend(cp_env_of(co), co);
}

#endif
