/* POSIX semaphores. The count stays libc's, and a parked coroutine tries again after each post. */
#include "runtime/hook/hook.h"
#include "runtime/hook/time_limit.h"
#include "runtime/io/address_wait.h"
#include "runtime/io/io.h"
#include "runtime/io/offload.h"

#include <semaphore.h>

enum { USE_LIBC = 1 };

/* glibc has no call that tells. Processes share this layout, so it has stood since 2.21: a count as
 * wide as a pointer, then a futex flag that is 0 for a private semaphore. */
static bool is_shared(const sem_t *sem) {
    return *(const int *)(sem->__size + sizeof(void *)) != 0;
}

static size_t value_of(void *sem, void *unused) {
    (void)unused;
    /* libc's load is relaxed, and must follow the waiter's count: see cp_address_enter. */
    atomic_thread_fence(memory_order_seq_cst);
    int value = 0;
    sem_getvalue(sem, &value);
    return (size_t)value;
}

static bool try_wait(sem_t *sem) {
    int saved = errno;
    bool taken = sem_trywait(sem) == 0;
    errno = saved;
    return taken;
}

static int wait_private(sem_t *sem, struct cp_limit limit) {
    static const struct cp_address_kind kind = {{CP_ADDRESS_WAIT("POSIX semaphore")}, value_of};
    struct cp_coro *co = cp_thread.current;
    do {
        if (cp_relay_start() != 0)
            return USE_LIBC;
        if (cp_address_enter(co, &kind, sem, NULL) &&
            cp_wait_park(co, cp_limit_until(limit)) == CP_EXPIRED && cp_limit_passed(limit))
            return try_wait(sem) ? 0 : -ETIMEDOUT;
    } while (!try_wait(sem));
    return 0;
}

/* Another process posts past the hooks, so a thread waits in the coroutine's stead. */
struct stand_in {
    struct cp_job job;
    sem_t *sem;
    struct cp_limit limit;
    int result;
    bool taken;
};

static void stand_in(struct cp_job *job) {
    struct stand_in *wait = (struct stand_in *)job;
    struct timespec end = cp_limit_time(wait->limit);
    do {
        int failed = wait->limit.at == CO_NEVER ? sem_wait(wait->sem)
                                                : sem_clockwait(wait->sem, wait->limit.clock, &end);
        wait->result = failed ? -errno : 0;
    } while (wait->result == -EINTR);
}

static void give_back(struct cp_job *job) {
    const struct stand_in *wait = (struct stand_in *)job;
    if (wait->result == 0 && !wait->taken)
        sem_post(wait->sem);
}

static int wait_shared(sem_t *sem, struct cp_limit limit) {
    static const struct cp_job_type type = {CP_LANE_STAND_IN, CP_STOP_NEVER, stand_in, give_back,
                                            CP_JOB_WAITS("POSIX semaphore")};
    struct stand_in *wait = cp_job_create(&type, sizeof *wait);
    if (!wait)
        return USE_LIBC;
    wait->sem = sem;
    wait->limit = limit;
    int result = USE_LIBC;
    if (cp_job_run(&wait->job) == 0) {
        result = wait->result;
        wait->taken = true;
    }
    cp_job_free(&wait->job);
    return result;
}

static int wait_parked(sem_t *sem, struct cp_limit limit) {
    if (!limit.valid)
        return USE_LIBC;
    cp_wait_tick(cp_thread.current, false);
    if (try_wait(sem))
        return 0;
    return (is_shared(sem) ? wait_shared : wait_private)(sem, limit);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` is a list in its own
#define WAIT(name, parameters, arguments, limit)                                                   \
    CP_HOOK(int, name, parameters) {                                                               \
        int result = cp_hooked() ? wait_parked(sem, limit) : USE_LIBC;                             \
        return result == USE_LIBC ? CP_REAL(name) arguments : (int)cp_posix(result);               \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define TIMED_WAITS(timedwait, clockwait, type)                                                    \
    WAIT(timedwait, (void *sem, const struct type *time), (sem, time),                             \
         CP_LIMIT(CLOCK_REALTIME, time))                                                           \
    WAIT(clockwait, (void *sem, clockid_t clock, const struct type *time), (sem, clock, time),     \
         CP_LIMIT(clock, time))

WAIT(sem_wait, (void *sem), (sem), CP_NO_LIMIT)
TIMED_WAITS(sem_timedwait, sem_clockwait, timespec)
#if CP_TIME64_ALIASES
TIMED_WAITS(__sem_timedwait64, __sem_clockwait64, cp_timespec64)
#endif

/* Signal handlers call this, so it wakes no one itself. libc's write is an atomic release, which
 * the seq_cst load in cp_address_notify cannot pass on any supported CPU. */
CP_HOOK(int, sem_post, (void *sem)) {
    int result = CP_REAL(sem_post)(sem);
    cp_address_notify(sem);
    return result;
}
