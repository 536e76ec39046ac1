/* An idle pool sleeps, and never misses a wake. */
#include "tests/support/callers.h"

#include <sys/resource.h>

SUITE(idle);

static void wake_repeatedly(int workers, int count) {
    co_pool_t *pool = pool_of(workers);
    uint64_t random = 1;
    for (int i = 0; i < count; i++) {
        /* Arrive at any point of the worker's way to sleep. */
        for (int64_t end = co_now() + random_below(&random, 4000); co_now() < end;)
            continue;
        require(result_of(spawn_in(pool, return_arg, as_pointer(i))) == i);
    }
    expect_eq(stats_of(pool, -1).spawned, count);
    co_pool_free(pool);
}

Test(idle, none_of_100000_wakes_is_lost) {
    require(setenv("COPOOL_SPIN_US", "0", 1) == 0);
    wake_repeatedly(2, scaled(100000));
}

Test(idle, no_wake_is_lost_at_the_end_of_a_spin) {
    require(setenv("COPOOL_SPIN_US", "5", 1) == 0);
    wake_repeatedly(1, scaled(10000));
}

static long sleeps_so_far(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

/* Does a third of a second pass in which only the caller stirs? */
static bool stays_quiet(co_pool_t *pool) {
    uint64_t wakeups = stats_of(pool, -1).wakeups;
    long sleeps = sleeps_so_far();
    int64_t used = cpu_time();
    co_sleep(CO_MS(333));
    return stats_of(pool, -1).wakeups == wakeups &&
           (in_mode(SLOW_MODES) ||
            (sleeps_so_far() - sleeps < 15 && cpu_time() - used < CO_MS(30)));
}

Test(idle, an_idle_pool_has_no_wake_ups) {
    co_spawn_opts_t opts = {.pool = pool_of(4)};
    for (int i = 0; i < 20; i++)
        spawn_detached(opts, i % 2 ? sleep_an_hour : return_arg, NULL);
    wait_until(stays_quiet(opts.pool) && stays_quiet(opts.pool) && stays_quiet(opts.pool));
    expect_eq(stats_of(opts.pool, -1).live, 10);
    co_pool_free(opts.pool);
}
