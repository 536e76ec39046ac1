/* pthread and C11 conditions. Threads wait in libc and coroutines beside it, by the condition's
 * address. A signal goes to both, since either may be all that can run. */
#include "runtime/hook/held.h"
#include "runtime/hook/time_limit.h"
#include "runtime/io/address_wait.h"
#include "runtime/io/offload.h"

#include <semaphore.h>
#include <threads.h>

CP_IMPORT(int, pthread_mutex_lock, (pthread_mutex_t *));
CP_IMPORT(int, pthread_mutex_unlock, (pthread_mutex_t *));

enum { USE_LIBC = -1 };

/* glibc has no call that tells a condition's attributes, and updates have moved the bits that hold
 * them. So the library that is running is shown each attribute, to see what it changes. */
static struct attribute {
    size_t word;
    unsigned mask;
} shared, monotonic;

union words {
    pthread_cond_t cond;
    unsigned at[sizeof(pthread_cond_t) / sizeof(unsigned)];
};

static struct attribute locate(int sharing, clockid_t clock) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setpshared(&attributes, sharing);
    pthread_condattr_setclock(&attributes, clock);
    union words sample = {PTHREAD_COND_INITIALIZER}; /* all zeros, as is one with no attributes */
    pthread_cond_init(&sample.cond, &attributes);
    struct attribute found = {0, 0};
    for (size_t word = 0; word < CAA_ARRAY_SIZE(sample.at); word++)
        if (sample.at[word])
            found = (struct attribute){word, sample.at[word]};
    pthread_cond_destroy(&sample.cond);
    return found;
}

__attribute__((constructor(101))) static void locate_attributes(void) {
    shared = locate(PTHREAD_PROCESS_SHARED, CLOCK_REALTIME);
    monotonic = locate(PTHREAD_PROCESS_PRIVATE, CLOCK_MONOTONIC);
}

static bool has(const union words *cond, struct attribute attribute) {
    return __atomic_load_n(&cond->at[attribute.word], __ATOMIC_RELAXED) & attribute.mask;
}

static clockid_t clock_of(const void *cond) {
    return has(cond, monotonic) ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

static int unlock(pthread_mutex_t *mutex) {
    return cp_count_unlock(CP_REAL(pthread_mutex_unlock)(mutex));
}

static int relock(pthread_mutex_t *mutex, int result) {
    int error = cp_count_lock(CP_REAL(pthread_mutex_lock)(mutex));
    return error ? error : result;
}

static int wait_private(pthread_cond_t *cond, pthread_mutex_t *mutex, struct cp_limit limit) {
    static const struct cp_address_kind kind = {{CP_ADDRESS_WAIT("pthread condition")}, NULL};
    struct cp_coro *co = cp_thread.current;
    cp_address_enter(co, &kind, cond, NULL);
    int error = unlock(mutex);
    int result = cp_wait_park(co, error ? 0 : cp_limit_until(limit));
    if (!error)
        return relock(mutex, result == CP_EXPIRED && cp_limit_passed(limit) ? ETIMEDOUT : 0);
    if (result == 0)
        cp_address_wake(cond, 1);
    return error;
}

/* Another process signals past the hooks, so a thread waits in the coroutine's stead. It does so
 * under a mutex of its own, which glibc allows. */
struct stand_in {
    struct cp_job job;
    pthread_cond_t *cond;
    struct cp_limit limit;
    pthread_mutex_t mutex;
    sem_t locked;
    int result;
    bool taken;
};

static void stand_in(struct cp_job *job) {
    struct stand_in *wait = (struct stand_in *)job;
    struct timespec end = cp_limit_time(wait->limit);
    pthread_mutex_lock(&wait->mutex);
    sem_post(&wait->locked);
    wait->result = pthread_cond_clockwait(wait->cond, &wait->mutex, wait->limit.clock, &end);
    pthread_mutex_unlock(&wait->mutex);
}

static void pass_on(struct cp_job *job) {
    const struct stand_in *wait = (struct stand_in *)job;
    if (wait->result == 0 && !wait->taken)
        pthread_cond_signal(wait->cond);
}

/* The stand-in lets go of its mutex once it is a waiter, and no signal can be missed any more. */
static void block_until_waiting(struct stand_in *wait) {
    int saved = errno;
    while (sem_wait(&wait->locked) != 0)
        continue;
    errno = saved;
    pthread_mutex_lock(&wait->mutex);
    pthread_mutex_unlock(&wait->mutex);
}

static int wait_shared(pthread_cond_t *cond, pthread_mutex_t *mutex, struct cp_limit limit) {
    static const struct cp_job_type type = {CP_LANE_STAND_IN, CP_STOP_NEVER, stand_in, pass_on,
                                            CP_JOB_WAITS("pthread condition")};
    struct stand_in *wait = cp_job_create(&type, sizeof *wait);
    if (!wait)
        return USE_LIBC;
    wait->cond = cond;
    wait->limit = limit;
    pthread_mutex_init(&wait->mutex, NULL);
    sem_init(&wait->locked, 0, 0);
    int result = USE_LIBC;
    if (cp_job_start(&wait->job) == 0) {
        block_until_waiting(wait);
        result = unlock(mutex);
    }
    if (result == 0) {
        wait->taken = cp_job_wait(&wait->job) == 0;
        result = relock(mutex, wait->taken ? wait->result : 0);
    }
    cp_job_free(&wait->job);
    return result;
}

/* It parks if the condition's mutex is the only lock that the coroutine holds. */
static bool may_park(void) {
    const struct cp_coro *co = cp_thread.current;
    return co && (co->flags & CP_HOOKS) && co->no_park == 1;
}

static int wait_parked(void *cond, void *mutex, struct cp_limit limit) {
    if (!limit.valid)
        return USE_LIBC;
    return (has(cond, shared) ? wait_shared : wait_private)(cond, mutex, limit);
}

static int as_pthread(int error) {
    return error;
}

static int as_c11(int error) {
    return error == 0 ? thrd_success : error == ETIMEDOUT ? thrd_timedout : thrd_error;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` is a list in its own
#define WAIT(name, parameters, arguments, limit, convert)                                          \
    CP_HOOK(int, name, parameters) {                                                               \
        int result = may_park() ? wait_parked(cond, mutex, limit) : USE_LIBC;                      \
        return result == USE_LIBC ? CP_REAL(name) arguments : convert(result);                     \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define TIMED_WAITS(timedwait, clockwait, c11_timedwait, type)                                     \
    WAIT(timedwait, (void *cond, void *mutex, const struct type *time), (cond, mutex, time),       \
         CP_LIMIT(clock_of(cond), time), as_pthread)                                               \
    WAIT(clockwait, (void *cond, void *mutex, clockid_t clock, const struct type *time),           \
         (cond, mutex, clock, time), CP_LIMIT(clock, time), as_pthread)                            \
    WAIT(c11_timedwait, (void *cond, void *mutex, const struct type *time), (cond, mutex, time),   \
         CP_LIMIT(CLOCK_REALTIME, time), as_c11)

WAIT(pthread_cond_wait, (void *cond, void *mutex), (cond, mutex), CP_NO_LIMIT, as_pthread)
WAIT(cnd_wait, (void *cond, void *mutex), (cond, mutex), CP_NO_LIMIT, as_c11)
TIMED_WAITS(pthread_cond_timedwait, pthread_cond_clockwait, cnd_timedwait, timespec)
#if CP_TIME64_ALIASES
TIMED_WAITS(__pthread_cond_timedwait64, __pthread_cond_clockwait64, __cnd_timedwait64,
            cp_timespec64)
#endif

/* libc first: a coroutine that has been woken may destroy the condition at once. */
#define WAKE(name, most)                                                                           \
    CP_HOOK(int, name, (void *cond)) {                                                             \
        int result = CP_REAL(name)(cond);                                                          \
        cp_address_wake(cond, most);                                                               \
        return result;                                                                             \
    }

WAKE(pthread_cond_signal, 1)
WAKE(pthread_cond_broadcast, SIZE_MAX)
WAKE(cnd_signal, 1)
WAKE(cnd_broadcast, SIZE_MAX)
