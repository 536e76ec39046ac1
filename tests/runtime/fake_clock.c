/* Long waits end on time, and sleep in few stretches. In this program the clock moves only when the
 * library looks at it, or asks the kernel to sleep, which then takes no real time. */
#include "tests/support/helpers.h"
#include "tests/support/intercept.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#define SECOND CO_MS(1000)

enum { EPOLL_PWAIT2 = 441, LOOK = 1000 /* nanoseconds */ };

static int64_t now = SECOND;
static int sleeps;

int clock_gettime(clockid_t clock, struct timespec *time) {
    now += LOOK;
    int64_t shown = clock == CLOCK_REALTIME ? now + 1000000000 * SECOND : now;
    *time = (struct timespec){(time_t)(shown / SECOND), (long)(shown % SECOND)};
    return 0;
}

static long sleep_for(int64_t duration) {
    require(duration >= 0); /* or nothing would ever wake it */
    now += duration;
    sleeps += duration > 0;
    return 0;
}

/* `type` is that of the two fields of the kernel's timespec. */
#define TIME_AT(type, address)                                                                     \
    ((address) ? ((type *)as_pointer(address))[0] * SECOND + ((type *)as_pointer(address))[1] : -1)

long intercept(long number, long arguments[SYSCALL_ARGUMENTS]) {
    if (number == SYS_epoll_pwait)
        return sleep_for(CO_MS((int)arguments[3]));
    if (number == EPOLL_PWAIT2)
        return sleep_for(TIME_AT(int64_t, arguments[3]));
    if (number == SYS_ppoll)
        return sleep_for(TIME_AT(long, arguments[2]));
    if (number != SYS_futex || (int)arguments[1] != FUTEX_WAIT_BITSET_PRIVATE)
        return pass_to_kernel(number, arguments);
    sleep_for(TIME_AT(long, arguments[3]) - now);
    errno = ETIMEDOUT;
    return -1;
}

static int quiet[2];

static void in_sleep(int ms) {
    require(co_sleep(CO_MS(ms)) == 0);
}

static void in_cond(int ms) {
    require(co_cond_timedwait(&(co_cond_t){0}, ms) == 0);
}

static void in_poll(int ms) {
    require(co_poll(NULL, &(struct pollfd){quiet[0], POLLIN, 0}, 1, ms) == 0);
}

static void in_read(int ms) {
    co_set_deadline(co_now() + CO_MS(ms));
    require(co_read(quiet[0], &(char){0}, 1) == -1 && errno == ETIMEDOUT);
    co_set_deadline(CO_NEVER);
}

static void in_hooked_sleep(int ms) {
    require(nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000L}, NULL) == 0);
}

static void in_socket_timeout(int ms) {
    struct timeval limit = {ms / 1000, ms % 1000 * 1000L};
    require(setsockopt(quiet[1], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
    require(read(quiet[1], &(char){0}, 1) == -1 && errno == EAGAIN);
}

static void require_on_time(void (*wait)(int ms), int slack_ms) {
    static const int timeouts_ms[] = {59000, 61000, 3600000, INT_MAX};
    for (size_t i = 0; i < COUNT_OF(timeouts_ms); i++) {
        int64_t due = now + CO_MS(timeouts_ms[i]);
        sleeps = 0;
        wait(timeouts_ms[i]);
        require(now >= due && now < due + CO_MS(slack_ms));
        require(sleeps < 10 + timeouts_ms[i] / 500000);
    }
}

static void *wait_in_a_coroutine(void *done) {
    require_on_time(in_sleep, 1);
    require_on_time(in_cond, 1);
    require_on_time(in_poll, 1);
    require_on_time(in_read, 1);
    co_enable_hook_sys();
    if (co_hooks_live()) {
        require_on_time(in_hooked_sleep, 1);
        require_on_time(in_socket_timeout, 12); /* the kernel rounds the option up to its tick */
    }
    co_sem_post(done, 1);
    return NULL;
}

int main(void) {
    alarm(60);
    unix_pair(quiet);
    require_on_time(in_sleep, 1); /* with no env */
    require_on_time(in_cond, 1);
    co_sem_t done = {0};
    stCoRoutine_t *co = start_coroutine(wait_in_a_coroutine, &done);
    require(co_sem_wait(&done) == 0);
    co_release(co);
    return 0;
}
