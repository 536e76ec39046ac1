/* Where tasks run: named envs, stealing and spreading. */
#include "tests/support/callers.h"

SUITE(placement);

enum { WORKERS = 4 };

static co_pool_t *pool;

Test(placement, a_task_that_names_an_env_starts_there) {
    pool = pool_of(WORKERS);
    for (int i = 0; i < 10 * WORKERS; i++)
        expect_eq(result_of(spawn_on(pool, i % WORKERS, report_env, NULL)),
                  co_pool_env(pool, i % WORKERS));
    co_spawn_opts_t here = {.pool = pool, .env = co_env_id()};
    expect_eq(result_of(spawn_with(here, report_env, NULL)), here.env);
    co_pool_free(pool);
}

Test(placement, a_task_that_names_an_env_is_never_stolen) {
    pool = pool_of(2);
    struct gate gate = {0};
    co_task_t *blocker = spawn_on(pool, 0, block_at_gate, &gate);
    wait_until(gate.reached);
    co_task_t *pinned = spawn_on(pool, 0, report_env, NULL);
    co_set_deadline(co_now() + CO_MS(50));
    expect_eq(co_task_wait(pinned), -ETIMEDOUT);
    co_set_deadline(CO_NEVER);
    gate.open = true;
    expect_eq(result_of(pinned), co_pool_env(pool, 0));
    result_of(blocker);
    co_pool_free(pool);
}

static atomic_int runs;
static int children;

static void *spawn_and_get_stuck(void *gate) {
    for (int i = 0; i < children; i++)
        require(co_go(count_up, &runs) == 0);
    return block_at_gate(gate);
}

Test(placement, an_idle_worker_takes_the_tasks_behind_a_stuck_one) {
    pool = pool_of(2);
    for (children = 0; children < scaled(5000); children = children * 8 + 1) {
        struct gate gate = {0};
        runs = 0;
        co_sleep(CO_MS(children % 2 * 15)); /* both workers are asleep, or have just been busy */
        co_task_t *stuck = spawn_on(pool, children % 3 % 2, spawn_and_get_stuck, &gate);
        wait_until(gate.reached && runs == children);
        for (int i = 0; i < 20; i++)
            result_of(spawn_in(pool, return_arg, NULL));
        gate.open = true;
        result_of(stuck);
    }
    cr_expect_gt(stats_of(pool, -1).steals, 0);
    co_pool_free(pool);
}

static void *step_and_get_stuck(void *gate) {
    require(co_env_step(CO_MS(2)) == 0);
    return block_at_gate(gate);
}

Test(placement, a_worker_that_was_idle_in_a_loop_of_its_task_still_counts_as_stuck) {
    pool = pool_of(2);
    for (int worker = 0; worker < 2; worker++) {
        struct gate gate = {0};
        co_task_t *stuck = spawn_on(pool, worker, step_and_get_stuck, &gate);
        wait_until(gate.reached);
        for (int i = 0; i < 600; i++) /* enough to come round to each worker */
            result_of(spawn_in(pool, return_arg, NULL));
        gate.open = true;
        result_of(stuck);
    }
    co_pool_free(pool);
}

Test(placement, tasks_that_block_their_workers_get_one_each) {
    pool = pool_of(WORKERS);
    for (int round = 0; round < 5; round++) {
        struct gate gates[WORKERS] = {{0}};
        co_group_t group = {0};
        for (int i = 0; i < WORKERS; i++)
            spawn_detached((co_spawn_opts_t){.pool = pool, .group = &group}, block_at_gate,
                           &gates[i]);
        for (int i = 0; i < WORKERS; i++)
            wait_until(gates[i].reached);
        for (int i = 0; i < WORKERS; i++)
            gates[i].open = true;
        expect_eq(co_group_wait(&group), 0);
    }
    co_pool_free(pool);
}

static void *stay_put(void *arg) {
    pid_t thread = gettid();
    for (int i = 0; i < 100; i++) {
        if (i % 10)
            co_sched_yield();
        else
            co_sleep(10000);
        expect_eq(gettid(), thread);
    }
    return arg;
}

Test(placement, a_task_that_has_started_stays_on_its_thread) {
    co_group_t group = {0};
    co_spawn_opts_t opts = {.pool = pool_of(WORKERS), .group = &group};
    for (int i = 0; i < 100; i++)
        spawn_detached(opts, stay_put, NULL);
    expect_eq(co_group_wait(&group), 0);
    co_pool_free(opts.pool);
}

enum { CONNECTIONS = 200 };

static atomic_int hosted[WORKERS];

static void *serve(void *fd) {
    char byte;
    hosted[co_pool_worker()]++;
    runs++;
    co_read((int)as_number(fd), &byte, 1);
    co_close((int)as_number(fd));
    return NULL;
}

static void *accept_loop(void *listener) {
    for (int i = 0; i < CONNECTIONS; i++) {
        int fd = co_accept(*(int *)listener, NULL, NULL);
        require(fd >= 0 && co_go(serve, as_pointer(fd)) == 0);
    }
    return NULL;
}

Test(placement, a_plain_accept_loop_spreads_its_connections) {
    pool = pool_of(WORKERS);
    int listener = loopback_listener();
    co_task_t *acceptor = spawn_in(pool, accept_loop, &listener);
    for (int i = 1; i <= CONNECTIONS; i++) {
        loopback_connect(listener);
        wait_until(runs == i);
    }
    result_of(acceptor);
    for (int i = 0; i < WORKERS; i++)
        cr_expect_geq(hosted[i], CONNECTIONS / WORKERS / 2, "worker %d has %d", i, hosted[i]);
    co_pool_free(pool);
}
