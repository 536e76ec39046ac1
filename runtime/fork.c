/* The child takes no lock of a channel or fd, which a vanished thread may hold. So a coroutine that
 * it leaves behind stays in its wait queues, in a state that no waker can claim, and is not freed.
 */
#include "runtime/fork.h"

#include "runtime/log.h"
#include "runtime/rcu.h"
#include "runtime/switch.h"

#include <string.h>
#include <unistd.h>

static void lock_all(void) {
    pthread_mutex_lock(&cp_envs_lock);
    pthread_mutex_lock(&cp_stacks_lock);
    for (struct cp_env *env = NULL; (env = cp_env_after(env));)
        cp_spin_lock(&env->coros_lock);
    cp_spin_lock(&cp_depot_lock);
    cp_spin_lock(&cp_log_lock);
}

static void unlock_all(void) {
    cp_spin_unlock(&cp_log_lock);
    cp_spin_unlock(&cp_depot_lock);
    for (struct cp_env *env = NULL; (env = cp_env_after(env));)
        cp_spin_unlock(&env->coros_lock);
    pthread_mutex_unlock(&cp_stacks_lock);
    pthread_mutex_unlock(&cp_envs_lock);
}

static void drop_env(struct cp_env *env) {
    struct cp_coro *co;
    cp_env_unpublish(env);
    cds_list_del(&env->peer);
    cp_env_close_fds(env);
    cp_poke(&env->thread->main.state, CP_DONE);
    cds_list_for_each_entry (co, &env->coros, sibling) {
        cp_poke(&co->state, CP_DONE);
        cp_poke(&co->env, NULL);
    }
}

static void drop_task(struct cp_env *env, struct cp_coro *co) {
    if (cp_peek(&co->state) == CP_READY)
        cp_ready_remove(co);
    if (co->timer.link)
        cp_wheel_remove(&env->wheel, &co->timer);
    cp_poke(&co->state, CP_DONE);
    cp_coro_unlink(env, co);
}

/* Its wake was in the old inbox, or with a thread that is gone. */
static void repost(struct cp_env *env, struct cp_coro *co) {
    if (cp_peek(&co->state) == CP_CLAIMED)
        cp_wait_post(env, co);
}

static void renew_env(struct cp_env *env) {
    cp_env_close_fds(env);
    int error = cp_env_open_fds(env);
    if (error)
        cp_log("cannot renew the env of a forked child: %s", strerror(-error));
    env->tid = gettid();
    env->host_polls = false;
    cp_poke(&env->sweep_posted, false);

    struct cp_coro *co;
    struct cp_coro *next;
    cds_list_for_each_entry_safe (co, next, &env->coros, sibling) {
        if (co->task && cp_peek(&co->state) != CP_RUNNING)
            drop_task(env, co);
        else
            repost(env, co);
    }
    repost(env, &cp_thread.main);
    if (env->driver)
        env->driver->detach(env, true);
    if (env->poller)
        env->poller->after_fork(env);
}

static void in_child(void) {
    int saved = errno;
    unlock_all();
    cp_rcu_after_fork();
    cp_locks_after_fork();

    for (struct cp_env *env = cp_env_after(NULL), *next; env; env = next) {
        next = cp_env_after(env);
        if (env != cp_thread.env)
            drop_env(env);
    }
    if (cp_thread.env)
        renew_env(cp_thread.env);
    errno = saved;
}

void cp_fork_install(void) {
    if (pthread_atfork(lock_all, unlock_all, in_child) != 0)
        cp_log("no memory for fork handlers: a forked child must exec");
}
