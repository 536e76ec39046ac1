/* Runs of tasks from a plain thread, which follow each other on one stack. */
#include "tests/support/callers.h"

#include <fenv.h>

SUITE(arrivals);

enum { RUN = 3000 };

static atomic_int started;

static bool has_deadline(intptr_t index) {
    return index % 100 == 99;
}

static void *check_fresh_and_soil(void *arg) {
    require(started++ == as_number(arg));
    require(errno == 0 && fegetround() == FE_TONEAREST && co_is_enable_sys_hook());
    require((co_set_deadline(1) != CO_NEVER) == has_deadline(as_number(arg)));
    fesetround(FE_UPWARD);
    co_disable_hook_sys();
    errno = EIO;
    return arg;
}

static co_pool_t *held_pool(struct gate *gate) {
    co_pool_t *pool = pool_of(1);
    spawn_detached((co_spawn_opts_t){.pool = pool}, block_at_gate, gate);
    wait_until(gate->reached);
    return pool;
}

Test(arrivals, they_start_in_order_each_afresh_and_with_its_own_options) {
    struct gate gate = {0};
    co_pool_t *pool = held_pool(&gate);
    static co_group_t groups[2];
    for (intptr_t i = 0; i < RUN; i++) {
        co_spawn_opts_t opts = {.pool = pool, .group = &groups[i / 70 % 2]};
        opts.deadline = has_deadline(i) ? co_now() + AN_HOUR : 0;
        spawn_detached(opts, check_fresh_and_soil, as_pointer(i));
    }
    gate.open = true;
    expect_eq(co_group_wait(&groups[0]), 0);
    expect_eq(co_group_wait(&groups[1]), 0);
    expect_eq(started, RUN);
    expect_eq(stats_of(pool, -1).finished, RUN + 1);
    co_pool_free(pool);
}

static void *count_started(void *arg) {
    (void)arg;
    return as_pointer(started);
}

static co_task_t *pinned;

static void *pin_one_half_way(void *pool) {
    if (++started == RUN / 2)
        pinned = spawn_on(pool, 0, count_started, NULL);
    return NULL;
}

Test(arrivals, a_pinned_task_does_not_wait_for_the_end_of_a_run) {
    struct gate gate = {0};
    co_pool_t *pool = held_pool(&gate);
    for (int i = 0; i < RUN; i++)
        spawn_detached((co_spawn_opts_t){.pool = pool}, pin_one_half_way, pool);
    gate.open = true;
    wait_until(started == RUN);
    cr_expect_leq(result_of(pinned), RUN / 2 + 1);
    co_pool_free(pool);
}

Test(arrivals, one_that_a_shutdown_refuses_has_no_handle_and_joins_no_group) {
    co_group_t group = {0};
    co_spawn_opts_t opts = {.pool = pool_of(1), .group = &group};
    co_task_t *task = spawn_with(opts, return_arg, NULL);
    result_of(task);
    expect_eq(co_pool_shutdown(opts.pool, AN_HOUR), 0);
    expect_eq(co_spawn(&task, &opts, return_arg, NULL), -ESHUTDOWN);
    cr_expect_null(task);
    expect_eq(co_group_wait(&group), 0);
    co_pool_free(opts.pool);
}
