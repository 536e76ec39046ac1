/* Going from one coroutine to the next. All of it on the env's own thread. */
#ifndef CP_RUNTIME_SWITCH_H
#define CP_RUNTIME_SWITCH_H

#include "arch/context.h"
#include "runtime/env.h"
#include "runtime/wait.h"

/* For work that appears outside the loop: the host's loop must hear of it. */
CP_INLINE void cp_env_has_work(struct cp_env *env) {
    if (CP_UNLIKELY(env->host_polls))
        cp_env_ring_sleeper(env);
}

/* The driver has a task to start. Only a yield from outside the ring looks for one. */
CP_INLINE void cp_env_has_tasks(struct cp_env *env) {
    if (env->tasks_waiting)
        return;
    env->tasks_waiting = true;
    cp_ready_settle();
}

/* Is the waiter a coroutine of `env`, the caller's, that waits for nothing else? Under the queue's
 * lock no other claimer can then be at work, and cp_wait_wake_near both claims and wakes it. */
CP_INLINE bool cp_wait_is_near(const struct cp_env *env, const struct cp_waiter *waiter) {
    const struct cp_coro *co = waiter->co;
    return waiter == &co->waiter && cp_env_of(co) == env && cp_peek(&co->state) == CP_WAITING &&
           !(co->flags & CP_MAIN) && !co->timer.link && !env->host_polls;
}

CP_INLINE void cp_wait_wake_near(struct cp_waiter *waiter, int result) {
    struct cp_coro *co = caa_container_of(waiter, struct cp_coro, waiter);
    cp_poke(&co->result, result);
    cp_ready_push(co);
}

/* Who runs when `co` stops: its resumer, else the next that is ready, else the loop. It is not in
 * the ring as a running coroutine, which cp_wait_begin sees to. */
CP_INLINE struct cp_coro *cp_successor(struct cp_env *env, struct cp_coro *co) {
    struct cp_coro *resumer = co->resumer;
    if (resumer) {
        co->resumer = NULL;
        return resumer;
    }
    if (CP_UNLIKELY(!cp_thread.ready.first || cp_thread.budget <= 0)) {
        env->last_item = co->waiter.data;
        return env->looper;
    }
    cp_thread.budget--;
    return cp_ready_pop();
}

/* The same for one that stops with no wait. */
CP_INLINE struct cp_coro *cp_give_way(struct cp_env *env, struct cp_coro *co) {
    if (!co->resumer)
        cp_ready_leave(co);
    return cp_successor(env, co);
}

_Static_assert(offsetof(struct cp_coro, result) == offsetof(struct cp_coro, sp) + sizeof(void *),
               "where cp_context_switch looks");

CP_INLINE void cp_hand_over(struct cp_coro *from, struct cp_coro *to) {
    (void)from;
    cp_thread.current = to;
#ifdef CP_CHECKED
    cp_note_switch(&from->notes, &to->notes, cp_peek(&from->state) == CP_DONE);
#endif
}

CP_INLINE int cp_switch_directly(struct cp_coro *from, struct cp_coro *to) {
    cp_hand_over(from, to);
    int result = cp_context_switch(&from->sp, &to->sp);
    cp_note_arrival(&from->notes);
    return result;
}

/* Switches by way of the env's scratch stack, where on_left(env, from) runs, if given. */
int cp_switch_via(struct cp_coro *from, struct cp_coro *to,
                  void (*on_left)(struct cp_env *env, struct cp_coro *co));
int cp_switch_carefully(struct cp_coro *from, struct cp_coro *to);

/* Not 0 if the thread's C++ exception state is not empty, or `other` is not 0. */
CP_INLINE uintptr_t cp_exceptions_or(unsigned other) {
    const struct cp_exceptions *state = cp_thread.exceptions;
    return (uintptr_t)state->caught | (state->uncaught | other);
}

/* Returns from->result, once something switches back. Most coroutines have an errno of 0, and
 * between two such a switch need not store it. */
CP_INLINE int cp_switch(struct cp_coro *from, struct cp_coro *to) {
    if (CP_UNLIKELY(to->flags & (CP_SHARED | CP_HAS_ERRNO)) ||
        CP_UNLIKELY(cp_exceptions_or((unsigned)*cp_thread.errno_at)))
        return cp_switch_carefully(from, to);
    return cp_switch_directly(from, to);
}

int cp_linger(struct cp_env *env, struct cp_coro *co);

/* Leaves a coroutine whose wait has begun. */
CP_INLINE int cp_suspend(struct cp_env *env, struct cp_coro *co) {
    co->since_ms = env->now_ms;
    if (CP_UNLIKELY(!cp_thread.ready.first) && !env->tasks_waiting && env->woken_by_inbox)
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
