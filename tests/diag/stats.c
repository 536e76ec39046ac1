#include "tests/diag/scene.h"

SUITE(counters);

Test(counters, follow_tasks_from_the_queue_to_their_end) {
    co_pool_t *pool = pool_of(1);
    struct gate gate;
    co_sem_t sem = {0};
    co_group_t group = {0};
    co_task_t *hog = start_hog(pool, 0, NULL, &gate);
    for (int i = 0; i < 10; i++)
        require(co_spawn(NULL, &(co_spawn_opts_t){.pool = pool, .group = &group}, wait_on_sem,
                         &sem) == 0);
    for (int worker = -1; worker <= 0; worker++) {
        co_stats_t stats = stats_of(pool, worker);
        expect_eq(stats.spawned, 11);
        expect_eq(stats.queued, 10);
        expect_eq(stats.live, 11);
        expect_eq(stats.finished, 0);
    }
    stop_hog(hog, &gate);
    wait_until(stats_of(pool, -1).stacks == 10 && stats_of(pool, -1).queued == 0);
    expect_eq(stats_of(pool, -1).live, 10);
    expect_eq(stats_of(pool, 0).stack_bytes, 10 * (128 << 10));

    co_sem_post(&sem, 10);
    expect_eq(co_group_wait(&group), 0);
    expect_eq(co_pool_shutdown(pool, 0), 0);
    expect_eq(stats_of(pool, -1).finished, 11);
    expect_eq(stats_of(pool, -1).live, 0);
    expect_eq(stats_of(pool, -1).stack_bytes, 0);
    co_pool_free(pool);
}

Test(counters, count_tasks_that_name_a_stuck_worker_as_queued) {
    co_pool_t *pool = pool_of(1);
    struct gate gate;
    co_task_t *hog = start_hog(pool, 0, NULL, &gate);
    co_task_t *task = spawn_on(pool, 0, return_arg, NULL);
    for (int worker = -1; worker <= 0; worker++) {
        expect_eq(stats_of(pool, worker).queued, 1);
        expect_eq(stats_of(pool, worker).live, 2);
    }
    stop_hog(hog, &gate);
    result_of(task);
    expect_eq(stats_of(pool, -1).queued, 0);
    co_pool_free(pool);
}

static void *nap_often(void *arg) {
    while (co_sleep(20000) == 0)
        continue;
    return arg;
}

Test(counters, of_time_never_fall) {
    co_pool_t *pool = pool_of(1);
    co_detach(spawn_in(pool, nap_often, NULL));
    co_stats_t before = {0};
    int falls = 0;
    for (int i = scaled(1000000); i > 0; i--) {
        co_stats_t after = stats_of(pool, 0);
        falls += after.busy_ns < before.busy_ns || after.idle_ns < before.idle_ns;
        before = after;
    }
    expect_eq(falls, 0);
    co_pool_free(pool);
}

Test(counters, split_time_into_busy_and_idle_as_it_passes) {
    int64_t began = co_now();
    co_pool_t *pool = pool_of(2);
    struct gate gate;
    wait_until(stats_of(pool, 0).idle_ns > 0);
    co_task_t *hog = start_hog(pool, 0, NULL, &gate);
    co_stats_t before = stats_of(pool, 0);
    co_sleep(CO_MS(30));
    co_stats_t after = stats_of(pool, 0);
    cr_expect_geq(after.busy_ns - before.busy_ns, CO_MS(30));
    expect_eq(after.idle_ns, before.idle_ns);
    wait_until(stats_of(pool, 1).idle_ns > CO_MS(30));
    co_stats_t whole = stats_of(pool, -1);
    cr_expect_leq(whole.busy_ns + whole.idle_ns, 2 * (uint64_t)(co_now() - began));
    stop_hog(hog, &gate);
    co_pool_free(pool);
}

static void *nap_and_move(void *pool) {
    wait_until(stats_of(pool, 0).wakeups > 0);
    return as_pointer(co_migrate(co_pool_env(pool, 1)));
}

Test(counters, count_a_migration_once_where_it_arrives) {
    co_pool_t *pool = pool_of(2);
    expect_eq(result_of(spawn_on(pool, 0, nap_and_move, pool)), 0);
    expect_eq(stats_of(pool, 0).migrations, 0);
    expect_eq(stats_of(pool, 1).migrations, 1);
    expect_eq(stats_of(pool, -1).migrations, 1);
    co_pool_free(pool);
}

static void *spawn_then_spin(void *gate) {
    require(co_go(return_arg, NULL) == 0);
    return block_at_gate(gate);
}

Test(counters, count_a_steal_on_the_thief) {
    co_pool_t *pool = pool_of(2);
    struct gate gate = {0};
    co_task_t *hog = spawn_on(pool, 0, spawn_then_spin, &gate);
    wait_until(stats_of(pool, 1).finished == 1);
    expect_eq(stats_of(pool, 1).steals, 1);
    expect_eq(stats_of(pool, 0).steals, 0);
    stop_hog(hog, &gate);
    co_pool_free(pool);
}

Test(counters, threads_have_their_pools_name) {
    co_pool_t *pool;
    cr_assert_eq(
        co_pool_create(&pool, &(co_pool_opts_t){.name = "a-rather-long-name", .threads = 2}), 0);
    cr_expect(thread_named("a-rather-long/0") && thread_named("a-rather-long/1"));
    co_pool_free(pool);
}
