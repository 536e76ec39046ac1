/* Starting tasks. The default pool has a worker for each CPU that the process may use. */
#ifndef BENCH_TASKS_H
#define BENCH_TASKS_H

#include "../common/bench.h"

#include <copool.h>

static inline void *as_arg(long number) {
    return (void *)number;
}

/* Runs fn(0) to fn(count - 1) as tasks and waits for them all. */
static inline void run_tasks(long count, co_fn_t fn) {
    co_group_t group = {0};
    co_spawn_opts_t opts = {.group = &group};
    for (long i = 0; i < count; i++)
        CHECK(co_spawn(NULL, &opts, fn, as_arg(i)) == 0);
    CHECK(co_group_wait(&group) == 0);
}

static inline void time_tasks(long count, co_fn_t fn) {
    int64_t start = begin();
    run_tasks(count, fn);
    report_per_op(start);
}

static inline void *identity(void *arg) {
    return arg;
}

/* Runs `count` batches of K empty tasks. */
static inline void *spawn_batches(void *count) {
    for (long batch = (long)count; batch > 0; batch--)
        run_tasks(K, identity);
    return NULL;
}

/* There should be N, but a worker may still be counting its last task. */
static inline void check_finished(uint64_t finished) {
    CHECK(finished + (uint64_t)co_pool_threads(NULL) > (uint64_t)N);
}

static inline void pin_worker(int worker, void *arg) {
    (void)arg;
    pin(worker);
}

/* A pool whose worker i runs on CPU i. */
static inline co_pool_t *pinned_pool(int threads) {
    co_pool_t *pool;
    CHECK(co_pool_create(&pool, &(co_pool_opts_t){.threads = threads, .on_start = pin_worker}) ==
          0);
    return pool;
}

#endif
