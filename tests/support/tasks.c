/* Starting and awaiting tasks, coroutines and threads. */
#include "tests/support/helpers.h"

co_pool_t *pool_of(int workers) {
    co_pool_t *pool;
    require(co_pool_create(&pool, &(co_pool_opts_t){.threads = workers}) == 0);
    return pool;
}

co_task_t *spawn_with(co_spawn_opts_t opts, co_fn_t fn, void *arg) {
    co_task_t *task;
    require(co_spawn(&task, &opts, fn, arg) == 0);
    return task;
}

co_task_t *spawn_in(co_pool_t *pool, co_fn_t fn, void *arg) {
    return spawn_with((co_spawn_opts_t){.pool = pool}, fn, arg);
}

co_task_t *spawn_on(co_pool_t *pool, int worker, co_fn_t fn, void *arg) {
    return spawn_with((co_spawn_opts_t){.pool = pool, .env = co_pool_env(pool, worker)}, fn, arg);
}

intptr_t result_of(co_task_t *task) {
    void *result;
    require(co_join(task, &result) == 0);
    return as_number(result);
}

intptr_t run_as_task(co_fn_t fn, void *arg) {
    co_pool_t *pool = pool_of(1);
    intptr_t result = result_of(spawn_in(pool, fn, arg));
    co_pool_free(pool);
    return result;
}

stCoRoutine_t *start_coroutine(co_fn_t fn, void *arg) {
    stCoRoutine_t *co;
    require(co_create(&co, NULL, fn, arg) == 0);
    co_resume(co);
    return co;
}

pthread_t start_thread(co_fn_t fn, void *arg) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, fn, arg) == 0);
    return thread;
}

intptr_t join_thread(pthread_t thread) {
    void *result;
    require(pthread_join(thread, &result) == 0);
    return as_number(result);
}

void wait_a_moment(int64_t began, const char *what, const char *file, int line) {
    if (co_now() - began > CO_MS(60000))
        give_up(what, file, line);
    int64_t deadline = co_shield_begin();
    co_sleep(CO_MS(1) / 5);
    co_shield_end(deadline);
}

static void *tick(void *arg) {
    struct ticker *ticker = arg;
    while (co_sleep(CO_MS(10)) == 0)
        ticker->ticks++;
    return NULL;
}

void ticker_start(struct ticker *ticker) {
    ticker->ticks = 0;
    ticker->co = start_coroutine(tick, ticker);
}

int ticker_stop(struct ticker *ticker) {
    co_release(ticker->co);
    return ticker->ticks;
}
