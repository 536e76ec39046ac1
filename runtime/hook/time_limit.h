/* The absolute times of pthread and semaphore waits, on either clock and in either width. */
#ifndef CP_RUNTIME_HOOK_TIME_LIMIT_H
#define CP_RUNTIME_HOOK_TIME_LIMIT_H

#include "runtime/hook/times.h"

/* Where time_t has had 32 bits, each timed call has a second name for programs with 64. */
#define CP_TIME64_ALIASES (__TIMESIZE == 32)

/* `at` is in nanoseconds on `clock`; CO_NEVER is no limit. */
struct cp_limit {
    clockid_t clock;
    int64_t at;
    bool valid; /* if not, the call is left to libc, which refuses it */
};

#define CP_NO_LIMIT ((struct cp_limit){CLOCK_MONOTONIC, CO_NEVER, true})

static inline struct cp_limit cp_limit(clockid_t clock, int64_t seconds, long nanoseconds) {
    int64_t at = cp_nanoseconds(CP_MAX(seconds, 0), nanoseconds);
    bool known = clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
    return (struct cp_limit){clock, at, known && at >= 0};
}

/* Of a timespec of either width. */
#define CP_LIMIT(clock, time)                                                                      \
    ((time) ? cp_limit(clock, (time)->tv_sec, (time)->tv_nsec) : CP_NO_LIMIT)

/* How long from now until the limit, which is not CO_NEVER. */
static inline int64_t cp_limit_left(struct cp_limit limit) {
    struct timespec now;
    clock_gettime(limit.clock, &now);
    return limit.at - (now.tv_sec * CP_SECOND + now.tv_nsec);
}

/* The limit as a time for cp_wait_park. */
static inline int64_t cp_limit_until(struct cp_limit limit) {
    bool as_is = limit.at == CO_NEVER || limit.clock == CLOCK_MONOTONIC;
    return as_is ? limit.at : cp_after(cp_limit_left(limit));
}

/* After a wait has expired: the wall clock may have been set back meanwhile. */
static inline bool cp_limit_passed(struct cp_limit limit) {
    return limit.at != CO_NEVER && cp_limit_left(limit) <= 0;
}

/* The limit as libc takes it, on its own clock. */
static inline struct timespec cp_limit_time(struct cp_limit limit) {
    if (sizeof(time_t) < sizeof(int64_t))
        return cp_timespec(limit.at);
    return (struct timespec){(time_t)(limit.at / CP_SECOND), (long)(limit.at % CP_SECOND)};
}

#endif
