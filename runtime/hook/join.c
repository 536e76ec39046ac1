/* pthread_join. libc can only wait for a thread's end by joining it, which could not be taken back
 * if the coroutine were released. So the coroutine tries again after each nap. */
#include "runtime/hook/hook.h"
#include "runtime/hook/time_limit.h"

enum { USE_LIBC = -1 };

#define FIRST_NAP (20 * CP_US)
#define LONGEST_NAP CO_MS(32)

/* Unlike pthread_tryjoin_np, this refuses a thread that is detached, or is the caller's. */
static int join_by_now(struct cp_coro *co, pthread_t thread, void **value) {
    co->no_park++;
    int result = pthread_timedjoin_np(thread, value, &(struct timespec){0, 0});
    co->no_park--;
    return result == ETIMEDOUT ? EBUSY : result;
}

static int join_parked(pthread_t thread, void **value, struct cp_limit limit) {
    static const struct cp_wait_kind kind = {.name = "pthread_join"};
    if (!limit.valid)
        return USE_LIBC;
    struct cp_coro *co = cp_thread.current;
    int result = join_by_now(co, thread, value);
    for (int64_t nap = FIRST_NAP; result == EBUSY; nap = CP_MIN(nap + nap / 8, LONGEST_NAP)) {
        if (cp_limit_passed(limit))
            return ETIMEDOUT;
        int64_t end = cp_after(nap), until = cp_limit_until(limit);
        cp_wait_begin(co, &kind, NULL);
        cp_wait_park(co, CP_MIN(end, until));
        result = pthread_tryjoin_np(thread, value);
    }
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
