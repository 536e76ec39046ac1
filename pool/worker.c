/* A worker's thread, from its start to its exit. */
#include "pool/runner.h"

#include "runtime/diag/monitor.h"
#include "runtime/log.h"
#include "runtime/loop.h"
#include "runtime/settings.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { THREAD_NAME_SIZE = 16 };

static void name_thread(const struct cp_worker *worker) {
    char number[THREAD_NAME_SIZE];
    char name[THREAD_NAME_SIZE];
    int digits = snprintf(number, sizeof number, "/%d", worker->index);
    size_t length = strnlen(worker->pool->name, (size_t)(THREAD_NAME_SIZE - 1 - digits));
    memcpy(mempcpy(name, worker->pool->name, length), number, (size_t)digits + 1);
    (void)pthread_setname_np(pthread_self(), name);
}

static int pin_thread(const struct cp_worker *worker) {
    if (!cp_setting(CP_SET_PIN))
        return 0;
    size_t cpu = (size_t)cp_setting_pin_cpu(worker->index);
    cpu_set_t *set = CPU_ALLOC(cpu + 1);
    if (!set)
        return -ENOMEM;
    CPU_ZERO_S(CPU_ALLOC_SIZE(cpu + 1), set);
    CPU_SET_S(cpu, CPU_ALLOC_SIZE(cpu + 1), set);
    int error = pthread_setaffinity_np(pthread_self(), CPU_ALLOC_SIZE(cpu + 1), set);
    CPU_FREE(set);
    if (error)
        cp_log("COPOOL_PIN: cannot run a worker on CPU %zu: %s", cpu, strerror(error));
    return -error;
}

static int open_env(struct cp_worker *worker) {
    int error = cp_monitor_enter(); /* first, so that its thread is not pinned */
    error = error ? error : pin_thread(worker);
    struct cp_env *env = error ? NULL : cp_env_open(&error);
    if (!env)
        return error;
    if (!worker->pool->core_each)
        env->spin_ns = 0;
    cp_poke(&env->owner, worker);
    cp_monitor_ring();
    worker->env_id = env->id;
    atomic_store(&worker->env, env);
    return 0;
}

static void report(struct co_pool *pool, int *count, int error) {
    pthread_mutex_lock(&pool->lock);
    ++*count;
    pool->error = pool->error ? pool->error : error;
    pthread_cond_broadcast(&pool->progress);
    pthread_mutex_unlock(&pool->lock);
}

/* No worker runs the program's code unless all could start. */
static bool await_launch(struct co_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (!pool->launched)
        pthread_cond_wait(&pool->progress, &pool->lock);
    bool go = !pool->error;
    pthread_mutex_unlock(&pool->lock);
    return go;
}

static void work(struct cp_worker *worker, struct cp_env *env) {
    struct co_pool *pool = worker->pool;
    struct cp_runner *runner = cp_runner_attach(env);
    runner->worker = worker;
    runner->retry_at = CO_NEVER; /* on_start may wait, but no task starts before it returns */
    if (pool->opts.on_start)
        pool->opts.on_start(worker->index, pool->opts.arg);
    runner->retry_at = 0;
    report(pool, &pool->ready, 0);

    co_set_deadline(CO_NEVER);
    while (co_sem_wait(&pool->dismissal) != 0) /* a waiting thread runs its loop */
        continue;
    while (pool->inherited && runner->carriers) /* finishing would cancel the task that forked */
        cp_loop_step(env, CO_NEVER);
    cp_env_finish(env);
    if (pool->opts.on_stop && !pool->inherited)
        pool->opts.on_stop(worker->index, pool->opts.arg);
}

void *cp_worker_main(void *arg) {
    struct cp_worker *worker = arg;
    struct co_pool *pool = worker->pool;
    name_thread(worker);
    report(pool, &pool->opened, open_env(worker));
    struct cp_env *env = cp_thread.env;
    if (await_launch(pool))
        work(worker, env);
    if (env) {
        cp_stats_of_env(env, &worker->last);
        atomic_store(&worker->env, NULL);
        cp_env_close(env);
    }
    cp_monitor_leave();
    report(pool, &pool->exited, 0);
    return NULL;
}

/* The thread ends when the task that forked does, and the process with it. */
void cp_worker_dismiss_in_child(struct cp_worker *worker) {
    co_sem_t *dismissal = &worker->pool->dismissal;
    struct cp_coro *main = &cp_thread.main;
    cp_poke(&cp_thread.env->owner, NULL);
    if (main->object == dismissal && cp_wait_claim(main))
        cp_wait_wake(main, 0);
    *dismissal = (co_sem_t){0};
    co_sem_post(dismissal, 1);
}

int co_pool_worker(void) {
    struct cp_worker *worker = cp_thread.env ? cp_peek(&cp_thread.env->owner) : NULL;
    return worker ? worker->index : -ESRCH;
}
