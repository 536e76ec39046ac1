/* Timers keep time while the wall clock steps: this program's own steps a day at every look. */
#include "tests/support/helpers.h"

#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

static time_t stepping_time(void) {
    static atomic_int looks;
    return 1000000000 + (looks++ % 3 - 1) * 86400;
}

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE)
        return (int)syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){.tv_sec = stepping_time()};
    return 0;
}

__attribute__((visibility("default"))) int gettimeofday(struct timeval *time, void *zone) {
    (void)zone;
    *time = (struct timeval){.tv_sec = stepping_time()};
    return 0;
}

static void *wait_in_three_ways(void *arg) {
    int64_t began = co_now();
    require(co_sleep(CO_MS(10)) == 0);
    require(co_cond_timedwait(&(co_cond_t){0}, 10) == 0);
    require(co_poll(co_get_epoll_ct(), NULL, 0, 10) == 0);
    require(co_now() - began >= CO_MS(30));
    return arg;
}

int main(void) {
    alarm(60);
    wait_in_three_ways(NULL);
    run_as_task(wait_in_three_ways, NULL);
    return 0;
}
