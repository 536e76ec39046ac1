/* Workloads for any number of workers. Each warms the pool up before the counts begin. */
#include "tasks.h"

enum { WARM_UP_SHARE = 10 };

static co_stats_t pool_stats(void) {
    co_stats_t stats;
    CHECK(co_pool_stats(NULL, -1, &stats) == 0);
    return stats;
}

/* Shares the batches out among spawners, each on a worker of its own. */
static void run_spawners(int count, long batches) {
    co_group_t group = {0};
    for (int i = 0; i < count; i++) {
        co_spawn_opts_t opts = {.group = &group, .env = co_pool_env(NULL, i)};
        CHECK(opts.env && co_spawn(NULL, &opts, spawn_batches, as_arg((batches + i) / count)) == 0);
    }
    CHECK(co_group_wait(&group) == 0);
}

static void measure(int spawners) {
    run_spawners(spawners, N / K / WARM_UP_SHARE);
    co_stats_t before = pool_stats();
    int64_t start = begin();
    run_spawners(spawners, N / K);
    report_per_op(start);
    co_stats_t after = pool_stats();
    check_finished(after.finished - before.finished);
    report("wakeups", (double)(after.wakeups - before.wakeups) * 1000 / (double)N);
    report("steals", (double)(after.steals - before.steals) * 1000 / (double)N);
}

WORKLOAD(one_spawner) {
    measure(1);
}

WORKLOAD(all_spawners) {
    measure(co_pool_threads(NULL));
}
