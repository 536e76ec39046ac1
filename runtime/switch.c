#include "runtime/switch.h"

#include "runtime/loop.h"
#include "runtime/share.h"

#include <sched.h>

void cp_ready_unhold(struct cp_env *env) {
    struct cp_run_queue held = env->held;
    if (!held.first)
        return;
    if (env->ready.first) {
        held.last->next = env->ready.first;
        env->ready.first->prev = held.last;
        held.last = env->ready.last;
        held.count += env->ready.count;
    }
    env->ready = held;
    env->held = (struct cp_run_queue){0};
}

void cp_ready_remove(struct cp_env *env, struct cp_coro *co) {
    cp_ready_unhold(env);
    env->ready.count--;
    if (env->ready.first == co) {
        env->ready.first = co->next;
        return;
    }
    co->prev->next = co->next;
    if (co->next)
        co->next->prev = co->prev;
    else
        env->ready.last = co->prev;
}

/* On the scratch stack, between two coroutines. */
static void *between(void *arg) {
    struct cp_env *env = arg;
    struct cp_coro *to = cp_thread.current;
    if (env->on_left)
        env->on_left(env, env->leaving);
    if (to->flags & CP_SHARED)
        cp_share_occupy(to);
    return to->sp;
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
    cp_hand_over(from, to);
    int result =
        cp_context_switch_via(&from->sp, env->scratch_top, cp_peek(&to->result), between, env);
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
    if (CP_UNLIKELY(cp_exceptions_live()))
        return switch_with_exceptions(from, to, on_left);
    return switch_by_scratch(from, to, on_left);
}

int cp_switch_carefully(struct cp_coro *from, struct cp_coro *to) {
    if (!cp_exceptions_live() && to->share->occupant == to)
        return cp_switch_directly(from, to);
    return cp_switch_via(from, to, NULL);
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
        cp_ready_push(env, co);
        cp_env_has_work(env);
        if (!co->resumer)
            env->budget = 0;
        cp_switch(co, cp_successor(env, co));
    }
}

/* A push and a pop in one, for a queue that is not empty. */
CP_INLINE struct cp_coro *rotate(struct cp_run_queue *queue, struct cp_coro *co) {
    struct cp_coro *first = queue->first;
    struct cp_coro *last = queue->last;
    cp_poke(&co->state, CP_READY);
    co->next = NULL;
    co->prev = last;
    last->next = queue->last = co;
    cp_ready_prefetch(queue->first = first->next);
    cp_poke(&first->state, CP_RUNNING);
    return first;
}

void co_sched_yield(void) {
    struct cp_coro *co = cp_thread.current;
    struct cp_env *env = cp_thread.env;
    if (CP_UNLIKELY(!env) || CP_UNLIKELY(co->flags & CP_MAIN) || CP_UNLIKELY(co->resumer) ||
        CP_UNLIKELY(env->tasks_waiting) || CP_UNLIKELY(--env->budget < 0)) {
        yield_to_loop();
    } else if (CP_LIKELY(env->ready.first)) {
        co->kind = NULL;
        cp_switch(co, rotate(&env->ready, co));
    }
}
