#include "runtime/switch.h"

#include "runtime/loop.h"
#include "runtime/share.h"

#include <sched.h>

/* On the scratch stack, between two coroutines. */
static void between(void *arg) {
    struct cp_env *env = arg;
    struct cp_coro *to = cp_thread.current;
    if (env->on_left)
        env->on_left(env, env->leaving);
    if (to->flags & CP_SHARED)
        cp_share_occupy(to);
}

CP_INLINE void swap_errno(struct cp_coro *from, struct cp_coro *to) {
    int *errno_at = cp_thread.errno_at;
    if ((from->saved_errno = *errno_at))
        from->flags |= CP_HAS_ERRNO;
    *errno_at = to->flags & CP_HAS_ERRNO ? to->saved_errno : 0;
    to->flags &= (uint16_t)~CP_HAS_ERRNO;
}

/* Not inlined: the caller may have changed threads since it last looked. */
static CP_NOINLINE struct cp_exceptions swap_exceptions(struct cp_exceptions state) {
    struct cp_exceptions old = *cp_thread.exceptions;
    *cp_thread.exceptions = state;
    return old;
}

CP_INLINE int switch_by_scratch(struct cp_coro *from, struct cp_coro *to,
                                void (*on_left)(struct cp_env *, struct cp_coro *)) {
    struct cp_env *env = cp_thread.env;
    env->leaving = from;
    env->on_left = on_left;
    swap_errno(from, to);
    cp_hand_over(from, to);
    int result = cp_context_switch_via(&from->sp, &to->sp, env->scratch_top, between, env);
    cp_note_arrival(&from->notes);
    return result;
}

/* A coroutine keeps its C++ exception state on its own stack, so the next one finds none. */
static CP_NOINLINE int switch_with_exceptions(struct cp_coro *from, struct cp_coro *to,
                                              void (*on_left)(struct cp_env *, struct cp_coro *)) {
    struct cp_exceptions own = swap_exceptions((struct cp_exceptions){0});
    int result = switch_by_scratch(from, to, on_left);
    swap_exceptions(own);
    return result;
}

int cp_switch_via(struct cp_coro *from, struct cp_coro *to,
                  void (*on_left)(struct cp_env *env, struct cp_coro *co)) {
    if (CP_UNLIKELY(cp_exceptions_or(0)))
        return switch_with_exceptions(from, to, on_left);
    return switch_by_scratch(from, to, on_left);
}

int cp_switch_carefully(struct cp_coro *from, struct cp_coro *to) {
    if (cp_exceptions_or(0) || ((to->flags & CP_SHARED) && to->share->occupant != to))
        return cp_switch_via(from, to, NULL);
    swap_errno(from, to);
    return cp_switch_directly(from, to);
}

/* `co` is first in the ring. */
CP_INLINE void pass_on(struct cp_coro *co) {
    struct cp_coro *to = co->next;
    cp_thread.ready.first = to;
    co->kind = NULL;
    cp_poke(&co->state, CP_READY);
    cp_poke(&to->state, CP_RUNNING);
    cp_ready_prefetch(to->next);
    cp_switch(co, to);
}

static CP_NOINLINE void yield_to_loop(void) {
    struct cp_coro *co = cp_self();
    struct cp_env *env = cp_env_of(co);
    if (!env) {
        sched_yield();
    } else if (co->flags & CP_MAIN) {
        cp_loop_step(env, 0);
    } else {
        co->kind = NULL;
        cp_ready_leave(co);
        cp_ready_push(co);
        cp_env_has_work(env);
        if (!co->resumer)
            cp_thread.budget = 0;
        cp_switch(co, cp_successor(env, co));
    }
}

static CP_NOINLINE void yield_from_outside(struct cp_coro *co) {
    struct cp_env *env = cp_thread.env;
    if (CP_UNLIKELY(!env) || CP_UNLIKELY(co->flags & CP_MAIN) || CP_UNLIKELY(co->resumer) ||
        CP_UNLIKELY(env->tasks_waiting) || CP_UNLIKELY(--cp_thread.budget < 0)) {
        yield_to_loop();
    } else if (CP_LIKELY(cp_thread.ready.first)) {
        cp_ready_link(cp_thread.ready.first, co);
        pass_on(co);
    }
}

void co_sched_yield(void) {
    struct cp_coro *co = cp_thread.current;
    if (CP_UNLIKELY(co != cp_thread.ready.first))
        yield_from_outside(co);
    else if (CP_UNLIKELY(--cp_thread.budget < 0)) /* also where both are NULL */
        yield_to_loop();
    else
        pass_on(co);
}
