/* The hooks that sleep. */
#include "runtime/hook/hook.h"
#include "runtime/hook/times.h"

/* Takes what has been slept off *left. Returns 0, -ETIMEDOUT or -ECANCELED. */
static int sleep_for(int64_t *left) {
    int64_t until = cp_after(*left);
    int result = cp_sleep_until(cp_thread.current, until, true);
    int64_t rest = result ? until - cp_now() : 0;
    *left = CP_MAX(rest, 0);
    return result;
}

/* Other clocks can be set, so they are read again every second. */
static int sleep_until(clockid_t clock, int64_t when) {
    if (clock == CLOCK_MONOTONIC)
        return cp_sleep_until(cp_thread.current, when, true);
    for (;;) {
        struct timespec now;
        clock_gettime(clock, &now);
        int64_t left = when - cp_nanoseconds(now.tv_sec, now.tv_nsec);
        int64_t step = CP_MIN(left, CP_SECOND);
        int result = left > 0 ? sleep_for(&step) : 0;
        if (result || left <= 0)
            return result;
    }
}

static bool parks(clockid_t clock) {
    return cp_hooked() && (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME ||
                           clock == CLOCK_BOOTTIME || clock == CLOCK_TAI);
}

CP_HOOK(unsigned, sleep, (unsigned seconds)) {
    if (!cp_hooked())
        return CP_REAL(sleep)(seconds);
    int64_t left = seconds * CP_SECOND;
    cp_posix(sleep_for(&left));
    return (unsigned)((left + CP_SECOND - 1) / CP_SECOND);
}

CP_PARKING_HOOK(int, usleep, (unsigned microseconds), (microseconds),
                sleep_for(&(int64_t){microseconds * CP_US}))

#define TIMED_HOOKS(nanosleep, clock_nanosleep, timespec)                                          \
    CP_HOOK(int, clock_nanosleep,                                                                  \
            (clockid_t clock, int flags, const struct timespec *time, struct timespec *rest)) {    \
        int64_t left = time && parks(clock) ? CP_NANOSECONDS(time) : -1;                           \
        if (left < 0)                                                                              \
            return CP_REAL(clock_nanosleep)(clock, flags, time, rest);                             \
        if (flags & TIMER_ABSTIME)                                                                 \
            return -sleep_until(clock, left);                                                      \
        int result = sleep_for(&left);                                                             \
        if (result)                                                                                \
            CP_STORE_NANOSECONDS(rest, left);                                                      \
        return -result;                                                                            \
    }                                                                                              \
    CP_PARKING_HOOK(int, nanosleep, (const struct timespec *time, struct timespec *rest),          \
                    (time, rest), -cp_hook_##clock_nanosleep(CLOCK_MONOTONIC, 0, time, rest))

TIMED_HOOKS(nanosleep, clock_nanosleep, timespec)
#if __TIMESIZE == 32
TIMED_HOOKS(__nanosleep64, __clock_nanosleep_time64, cp_timespec64)
#endif
