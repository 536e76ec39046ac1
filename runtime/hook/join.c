/* pthread_join. Only libc can wait for a thread's end, so another thread does it for the coroutine.
 */
#include "runtime/hook/hook.h"
#include "runtime/hook/time_limit.h"
#include "runtime/io/offload.h"

enum { USE_LIBC = -1 };

struct join {
    struct cp_job job;
    pthread_t thread;
    struct cp_limit limit;
    void *value;
    int result;
};

static void stand_in(struct cp_job *job) {
    struct join *join = (struct join *)job;
    struct timespec end = cp_limit_time(join->limit);
    if (join->limit.at == CO_NEVER)
        join->result = pthread_join(join->thread, &join->value);
    else if (join->limit.clock == CLOCK_REALTIME) /* the timed form that sanitizers know */
        join->result = pthread_timedjoin_np(join->thread, &join->value, &end);
    else
        join->result = pthread_clockjoin_np(join->thread, &join->value, join->limit.clock, &end);
}

static int join_parked(pthread_t thread, void **value, struct cp_limit limit) {
    static const struct cp_job_type type = {CP_LANE_STAND_IN, CP_STOP_NEVER, stand_in,
                                            CP_JOB_WAITS("pthread_join")};
    if (!limit.valid || pthread_equal(thread, pthread_self()))
        return USE_LIBC;
    int result = pthread_tryjoin_np(thread, value);
    if (result != EBUSY)
        return result;
    struct join *join = cp_job_create(&type, sizeof *join);
    if (!join)
        return USE_LIBC;
    join->thread = thread;
    join->limit = limit;
    result = cp_job_run(&join->job) == 0 ? join->result : USE_LIBC;
    if (result == 0 && value)
        *value = join->value;
    cp_job_free(&join->job);
    return result;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` is a list in its own
#define JOIN(name, parameters, arguments, limit)                                                   \
    CP_HOOK(int, name, parameters) {                                                               \
        int result = cp_hooked() ? join_parked(thread, value, limit) : USE_LIBC;                   \
        return result == USE_LIBC ? CP_REAL(name) arguments : result;                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define TIMED_JOINS(timedjoin, clockjoin, type)                                                    \
    JOIN(timedjoin, (pthread_t thread, void **value, const struct type *time),                     \
         (thread, value, time), CP_LIMIT(CLOCK_REALTIME, time))                                    \
    JOIN(clockjoin, (pthread_t thread, void **value, clockid_t clock, const struct type *time),    \
         (thread, value, clock, time), CP_LIMIT(clock, time))

JOIN(pthread_join, (pthread_t thread, void **value), (thread, value), CP_NO_LIMIT)
TIMED_JOINS(pthread_timedjoin_np, pthread_clockjoin_np, timespec)
#if CP_TIME64_ALIASES
TIMED_JOINS(__pthread_timedjoin_np64, __pthread_clockjoin_np64, cp_timespec64)
#endif
