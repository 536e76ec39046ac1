/* Workloads that start, move and wake tasks. */
#include "tasks.h"

#include <stdlib.h>

static co_pool_t *pool;

static long yields;

static void *yielder(void *arg) {
    for (long i = N / K; i > 0; i--) {
        co_sched_yield();
        yields++;
    }
    return arg;
}

static void *start_yielders(void *arg) {
    run_tasks(K, yielder);
    return arg;
}

WORKLOAD(yield) {
    time_tasks(1, start_yielders);
    CHECK(yields == N);
}

static void *spawner(void *arg) {
    spawn_batches(as_arg(N / K));
    return arg;
}

WORKLOAD(spawn) {
    co_stats_t stats;
    time_tasks(1, spawner);
    CHECK(co_pool_stats(NULL, -1, &stats) == 0);
    check_finished(stats.finished);
}

static void *joiner(void *arg) {
    for (long i = 0; i < N; i++) {
        co_task_t *task;
        void *result;
        CHECK(co_spawn(&task, NULL, identity, as_arg(i)) == 0);
        CHECK(co_join(task, &result) == 0 && result == as_arg(i));
    }
    return arg;
}

WORKLOAD(join) {
    time_tasks(1, joiner);
}

struct node {
    long first, size, sum;
};

static void *skynet(void *arg) {
    struct node *node = arg;
    if (node->size == 1) {
        node->sum = node->first;
        return NULL;
    }
    struct node children[10];
    co_group_t group = {0};
    co_spawn_opts_t opts = {.group = &group};
    long size = node->size / 10;
    for (int i = 0; i < 10; i++) {
        children[i] = (struct node){node->first + i * size, size, 0};
        CHECK(co_spawn(NULL, &opts, skynet, &children[i]) == 0);
    }
    CHECK(co_group_wait(&group) == 0);
    for (int i = 0; i < 10; i++)
        node->sum += children[i].sum;
    return NULL;
}

WORKLOAD(skynet) {
    struct node root = {0, N, 0};
    co_task_t *task;
    int64_t start = begin();
    CHECK(co_spawn(&task, NULL, skynet, &root) == 0 && co_join(task, NULL) == 0);
    skynet_end(start, root.sum);
}

static uint64_t *results;

static void *uneven_task(void *arg) {
    long id = (long)arg;
    uint64_t x = (uint64_t)id + 1;
    for (int step = id % 100 ? 500 : 50000; step > 0; step--) {
        x ^= x << 13;
        x ^= x >> 7;
    }
    results[id] = x;
    return NULL;
}

static void *start_uneven(void *arg) {
    run_tasks(N, uneven_task);
    return arg;
}

WORKLOAD(uneven) {
    results = calloc((size_t)N, sizeof *results);
    CHECK(results);
    time_tasks(1, start_uneven);
    for (long i = 0; i < N; i++)
        CHECK(results[i] != 0);
}

static void *call(void *arg) {
    ((void (*)(void))arg)();
    return NULL;
}

static void submit(void (*task)(void)) {
    CHECK(co_spawn(NULL, &(co_spawn_opts_t){.pool = pool}, call, (void *)task) == 0);
}

static void start_worker(void) {
    pool = pinned_pool(1);
    pin(1);
}

SUBMIT_WORKLOADS(start_worker, submit)

static void *commuter(void *arg) {
    co_env_id_t envs[2] = {co_pool_env(pool, 0), co_pool_env(pool, 1)};
    for (long i = 1; i <= 2 * N; i++)
        CHECK(co_migrate(envs[i & 1]) == 0 && co_env_id() == envs[i & 1]);
    return arg;
}

WORKLOAD(migrate) {
    co_task_t *task;
    pool = pinned_pool(2);
    int64_t start = begin();
    CHECK(co_spawn(&task, &(co_spawn_opts_t){.pool = pool}, commuter, NULL) == 0);
    CHECK(co_join(task, NULL) == 0);
    report_per_op(start);
}

static void *offloader(void *arg) {
    for (long i = 0; i < N; i++) {
        void *result;
        CHECK(co_blocking(identity, as_arg(i), &result) == 0 && result == as_arg(i));
    }
    return arg;
}

WORKLOAD(blocking) {
    time_tasks(1, offloader);
}
