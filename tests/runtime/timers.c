/* Sleeps on the real clock. */
#include "tests/support/callers.h"

#include <time.h>

SUITE(timers);

Test(timers, now_is_the_monotonic_clock) {
    struct timespec clock;
    int64_t before = co_now();
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t between = clock.tv_sec * CO_MS(1000) + clock.tv_nsec;
    cr_expect(before <= between && between <= co_now());
}

static void *sleep_and_check(void *duration) {
    int64_t began = co_now();
    expect_eq(co_sleep(as_number(duration)), 0);
    cr_expect_geq(co_now() - began, as_number(duration));
    return NULL;
}

CALLER_TEST(timers, a_sleep_is_never_early) {
    for (intptr_t duration = 1; duration < CO_MS(5); duration *= 3)
        sleep_and_check(as_pointer(duration));
}

CALLER_TEST(timers, a_sleep_of_zero_or_less_returns_at_once) {
    expect_eq(co_sleep(0), 0);
    expect_eq(co_sleep(-1), 0);
    expect_eq(co_sleep(INT64_MIN), 0);
}

CALLER_TEST(timers, the_longest_sleeps_do_not_wrap_round) {
    for (int i = 0; i < 2; i++) {
        co_set_deadline(co_now() + CO_MS(2));
        expect_eq(co_sleep(CO_NEVER - i), -ETIMEDOUT);
    }
}

Test(timers, many_sleepers_all_wake_and_none_early) {
    co_group_t group = {0};
    co_spawn_opts_t opts = {.pool = pool_of(2), .group = &group};
    uint64_t random = 1;
    for (int i = scaled(5000); i > 0; i--)
        spawn_detached(opts, sleep_and_check, as_pointer(random_below(&random, CO_MS(400))));
    expect_eq(co_group_wait(&group), 0);
    co_pool_free(opts.pool);
}

static atomic_int woke_on_time;

static void *sleep_a_while(void *ms) {
    int64_t due = co_now() + CO_MS(as_number(ms));
    woke_on_time += co_sleep(CO_MS(as_number(ms))) == 0 && co_now() >= due;
    return NULL;
}

Test(timers, thousands_of_sleepers_all_wake_and_none_early) {
    co_pool_t *pool = pool_of(1);
    co_group_t group = {0};
    co_spawn_opts_t opts = {.pool = pool, .group = &group, .share_stack = true};
    int count = scaled(20000);
    for (int i = 0; i < count; i++)
        require(co_spawn(NULL, &opts, sleep_a_while, as_pointer(100 + i % 20)) == 0);
    expect_eq(co_group_wait(&group), 0);
    expect_eq(woke_on_time, count);
    co_pool_free(pool);
}
