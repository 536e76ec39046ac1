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

static void sleep_in_a_crowd(co_spawn_opts_t opts, int count, int64_t shortest, unsigned spread) {
    co_group_t group = {0};
    opts.group = &group;
    uint64_t random = 1;
    for (int i = 0; i < count; i++)
        spawn_detached(opts, sleep_and_check, as_pointer(shortest + random_below(&random, spread)));
    expect_eq(co_group_wait(&group), 0);
    co_pool_free(opts.pool);
}

Test(timers, sleepers_with_scattered_times_all_wake_and_none_early) {
    sleep_in_a_crowd((co_spawn_opts_t){.pool = pool_of(2)}, scaled(5000), 0, CO_MS(400));
}

Test(timers, sleepers_that_are_due_together_all_wake_and_none_early) {
    co_spawn_opts_t opts = {.pool = pool_of(1), .share_stack = true};
    sleep_in_a_crowd(opts, scaled(20000), CO_MS(100), CO_MS(20));
}

static void ignore(int signal) {
    (void)signal;
}

static atomic_bool slept;

static void *sleep_through_signals(void *arg) {
    int64_t began = co_now();
    expect_eq(co_sleep(CO_MS(20)), 0);
    expect_eq(co_poll(co_get_epoll_ct(), NULL, 0, 20), 0);
    cr_expect_geq(co_now() - began, CO_MS(40));
    slept = true;
    return arg;
}

Test(timers, a_signal_does_not_end_a_wait) {
    require(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
    for (enum caller kind = AS_COROUTINE; kind < CALLER_KINDS; kind++) {
        slept = false;
        pthread_t sleeper = start_caller(kind, sleep_through_signals, NULL);
        wait_until(pthread_kill(sleeper, SIGUSR1) != 0 || slept);
        join_thread(sleeper);
    }
}
