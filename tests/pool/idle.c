/* An idle pool sleeps, and never misses a wake. */
#include "tests/support/callers.h"

#include <glob.h>
#include <sys/resource.h>
#include <sys/syscall.h>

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

static char *read_line(const char *thread, const char *name, char line[256]) {
    (void)snprintf(line, 256, "%s/%s", thread, name);
    FILE *file = fopen(line, "re");
    require(file && fgets(line, 256, file) && fclose(file) == 0);
    return line;
}

/* The line is "running", or a system call's number and arguments, of which the timeout is the
 * fourth. */
static bool sleeps_with_no_timeout(const char *thread) {
    char line[256], *rest;
    long number = strtol(read_line(thread, "syscall", line), &rest, 10);
    unsigned long long timeout = 0;
    for (int i = 0; i < 4; i++)
        timeout = strtoull(rest, &rest, 16);
    return (number == SYS_epoll_pwait && (int)timeout == -1) || (number == SYS_futex && !timeout);
}

static bool library_sleeps_with_no_timeout(int least_threads) {
    glob_t threads;
    require(glob("/proc/self/task/*", 0, NULL, &threads) == 0);
    int found = 0, asleep = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char name[256];
        if (strncmp(read_line(threads.gl_pathv[i], "comm", name), "copool", 6) == 0) {
            found++;
            asleep += sleeps_with_no_timeout(threads.gl_pathv[i]);
        }
    }
    globfree(&threads);
    require(found >= least_threads);
    return asleep == found;
}

/* So it has no tick, however slow. */
Test(idle, with_no_timer_armed_every_thread_sleeps_for_good) {
    SKIP_IN("valgrind aarch64", "the kernel sees the emulator's calls");
    co_spawn_opts_t opts = {.pool = pool_of(4)};
    co_sem_t never_posted = {0};
    int fds[2];
    unix_pair(fds);
    for (int i = 0; i < 12; i++) {
        spawn_detached(opts, wait_on_sem, &never_posted);
        spawn_detached(opts, receive_byte, as_pointer(fds[0]));
        result_of(spawn_with(opts, sleep_for_ms, as_pointer(1)));
    }
    wait_until(library_sleeps_with_no_timeout(4));
    co_pool_free(opts.pool);
}
