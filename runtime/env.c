/* Opening and closing an env. */
#include "runtime/env.h"

#include "runtime/log.h"
#include "runtime/loop.h"
#include "runtime/memory.h"
#include "runtime/rcu.h"
#include "runtime/settings.h"
#include "runtime/wait.h"

#include <string.h>
#include <unistd.h>

enum { SCRATCH_SIZE = 64 << 10 }; /* a signal handler or the log function may run on it */

void cp_env_sweep(struct cp_env *env) {
    struct cp_coro *co;
    cds_list_for_each_entry (co, &env->coros, sibling) {
        if (co->task)
            cp_wait_recheck(co);
    }
}

static void deliver_sweep(struct cp_env *env, struct cp_message *message) {
    (void)message;
    atomic_exchange(&env->sweep_posted, false); /* acquires what later sweepers wrote */
    cp_env_sweep(env);
}

static void post_sweep(struct cp_env *env, void *unused) {
    (void)unused;
    if (!env->orphaning && !atomic_exchange(&env->sweep_posted, true))
        cp_env_post(env, &env->sweep);
}

void cp_env_sweep_all(void) {
    cp_env_each(post_sweep, NULL);
}

static int init(struct cp_env *env) {
    int64_t spin_us = cp_setting(CP_SET_SPIN_US);
    if (spin_us < 0 || cp_setting(CP_SET_STACK_GUARD) < 0)
        return -EINVAL;
    memset(env, 0, offsetof(struct cp_env, wheel));
    env->thread = &cp_thread;
    env->tid = gettid();
    env->spin_ns = spin_us * CP_US;
    env->stacks.trim_at = CO_NEVER;
    env->sweep.deliver = deliver_sweep;
    env->blocked_signals = cp_blocked_signals();
    env->opened_at = cp_now();
    CDS_INIT_LIST_HEAD(&env->coros);
    cp_loop_init(env);

    char *scratch = cp_stack_take(SCRATCH_SIZE, &env->scratch_arena);
    if (!scratch)
        return -ENOMEM;
    env->scratch_top = scratch + SCRATCH_SIZE;
    int error = cp_env_open_fds(env);
    if (error)
        cp_stack_give(env->scratch_arena, scratch);
    return error;
}

struct cp_env *cp_env_open(int *error) {
    if (CP_LIKELY(cp_thread.env))
        return cp_thread.env;
    int saved = errno;
    struct cp_coro *main = cp_self();
    struct cp_env *env = cp_alloc(sizeof *env);
    int failure = env ? init(env) : -ENOMEM;
    if (failure) {
        cp_free(env, sizeof *env);
        env = NULL;
        if (error)
            *error = failure;
        else if (failure != -EINVAL) /* a bad setting has been logged */
            cp_log("cannot make this thread's env: %s", strerror(-failure));
    } else {
        cp_poke(&main->env, env);
        cp_thread.env = env;
        cp_env_publish(env);
        cp_observe_open(env);
    }
    errno = saved;
    return env;
}

/* For the destructors that a closing env runs on its main context, which might wait for ever. */
static void cancel_main(bool cancelled) {
    struct cp_coro *main = &cp_thread.main;
    main->flags &= (uint16_t) ~(CP_CANCELLED | CP_OVERDUE);
    main->flags |= cancelled ? CP_CANCELLED : 0;
}

static void drain_inbox(struct cp_env *env) {
    cancel_main(true);
    for (unsigned round = 0; cp_env_has_mail(env);)
        if (!cp_env_receive(env))
            cp_backoff(&round);
    cancel_main(false);
}

/* No one could release their coroutines later, so they end as tasks do. Are there any? */
static bool cancel_destructors(struct cp_env *env) {
    bool any = false;
    struct cp_coro *co;
    cds_list_for_each_entry (co, &env->coros, sibling) {
        if (!(co->flags & CP_ENDING) || cp_peek(&co->state) == CP_DONE)
            continue;
        co->flags |= CP_CANCELLED;
        cp_wait_recheck(co);
        any = true;
    }
    return any;
}

/* Once no sender can find the env, runs what it has accepted. Wakes still reach it. */
void cp_env_finish(struct cp_env *env) {
    if (env->closing)
        return;
    pthread_mutex_lock(&cp_envs_lock);
    cp_env_unpublish(env);
    pthread_mutex_unlock(&cp_envs_lock);
    cp_rcu_synchronize();

    env->closing = true;
    cp_env_sweep(env);
    cancel_destructors(env); /* a task may be waiting for one */
    for (;;) {
        drain_inbox(env);
        cp_loop_step(env, 0);
        bool has_tasks = env->driver && env->driver->busy(env);
        if (!has_tasks && !cancel_destructors(env))
            return;
        cp_loop_step(env, CO_NEVER);
    }
}

/* What is left came from co_create and belongs to the program, which may still release it. Those
 * that it has released already go to `released`. */
static void orphan_coroutines(struct cp_env *env, struct cds_list_head *released) {
    pthread_mutex_lock(&cp_envs_lock);
    env->orphaning = true;
    pthread_mutex_unlock(&cp_envs_lock);
    drain_inbox(env);
    cp_cache_empty(env);

    struct cp_coro *co;
    struct cp_coro *next;
    cds_list_for_each_entry (co, &env->coros, sibling) {
        cp_wait_abandon(co);
        cp_poke(&co->state, CP_DONE);
    }
    pthread_mutex_lock(&cp_envs_lock);
    cds_list_del(&env->peer);
    cds_list_for_each_entry_safe (co, next, &env->coros, sibling) {
        if (co->flags & CP_DOOMED)
            cds_list_move(&co->sibling, released);
        atomic_store_explicit(&co->env, NULL, memory_order_release);
    }
    pthread_mutex_unlock(&cp_envs_lock);
}

void cp_env_close(struct cp_env *env) {
    int saved = errno;
    CDS_LIST_HEAD(released);
    cp_env_finish(env);
    orphan_coroutines(env, &released);
    cp_rcu_synchronize(); /* a waker may still be ringing */

    if (env->driver)
        env->driver->detach(env, false);
    if (env->poller)
        env->poller->detach(env);
    cp_thread.env = NULL;
    cp_thread.budget = 0;
    cp_poke(&cp_thread.main.env, NULL);
    cp_thread.main.flags &= (uint16_t)~CP_HOOKS;
    cp_observe_close(env);
    cp_env_close_fds(env);
    cp_stack_give(env->scratch_arena, env->scratch_top - SCRATCH_SIZE);
    cp_free(env, sizeof *env);

    struct cp_coro *co;
    struct cp_coro *next;
    cancel_main(true);
    cds_list_for_each_entry_safe (co, next, &released, sibling) {
        cp_coro_free(NULL, co);
    }
    cancel_main(false);
    errno = saved;
}

void co_init_curr_thread_env(void) {
    cp_env_open(NULL);
}

void co_env_close(void) {
    struct cp_env *env = cp_thread.env;
    if (!env)
        return;
    if (cp_thread.current != &cp_thread.main || env->loops || cp_peek(&env->owner))
        cp_log("co_env_close has no effect inside a coroutine, a loop's callback or a worker");
    else
        cp_env_close(env);
}

co_env_id_t co_env_id(void) {
    struct cp_env *env = cp_env_open(NULL);
    return env ? env->id : 0;
}
