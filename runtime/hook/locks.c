/* Mutexes, rwlocks, spinlocks and stdio locks stay libc's. The hooks only count them. */
#include "runtime/hook/held.h"
#include "runtime/hook/time_limit.h"
#include "runtime/specific.h"

#define LOCK(name)                                                                                 \
    CP_HOOK(int, name, (void *lock)) {                                                             \
        return cp_count_lock(CP_REAL(name)(lock));                                                 \
    }

#define TIMED_LOCK(name)                                                                           \
    CP_HOOK(int, name, (void *lock, const void *time)) {                                           \
        return cp_count_lock(CP_REAL(name)(lock, time));                                           \
    }

#define CLOCK_LOCK(name)                                                                           \
    CP_HOOK(int, name, (void *lock, clockid_t clock, const void *time)) {                          \
        return cp_count_lock(CP_REAL(name)(lock, clock, time));                                    \
    }

#define UNLOCK(name)                                                                               \
    CP_HOOK(int, name, (void *lock)) {                                                             \
        return cp_count_unlock(CP_REAL(name)(lock));                                               \
    }

LOCK(pthread_mutex_lock)
LOCK(pthread_mutex_trylock)
TIMED_LOCK(pthread_mutex_timedlock)
CLOCK_LOCK(pthread_mutex_clocklock)
UNLOCK(pthread_mutex_unlock)

LOCK(pthread_rwlock_rdlock)
LOCK(pthread_rwlock_wrlock)
LOCK(pthread_rwlock_tryrdlock)
LOCK(pthread_rwlock_trywrlock)
TIMED_LOCK(pthread_rwlock_timedrdlock)
TIMED_LOCK(pthread_rwlock_timedwrlock)
CLOCK_LOCK(pthread_rwlock_clockrdlock)
CLOCK_LOCK(pthread_rwlock_clockwrlock)
UNLOCK(pthread_rwlock_unlock)

LOCK(pthread_spin_lock)
LOCK(pthread_spin_trylock)
UNLOCK(pthread_spin_unlock)

LOCK(mtx_lock)
LOCK(mtx_trylock)
TIMED_LOCK(mtx_timedlock)
UNLOCK(mtx_unlock)

#if CP_TIME64_ALIASES
TIMED_LOCK(__pthread_mutex_timedlock64)
CLOCK_LOCK(__pthread_mutex_clocklock64)
TIMED_LOCK(__pthread_rwlock_timedrdlock64)
TIMED_LOCK(__pthread_rwlock_timedwrlock64)
CLOCK_LOCK(__pthread_rwlock_clockrdlock64)
CLOCK_LOCK(__pthread_rwlock_clockwrlock64)
TIMED_LOCK(__mtx_timedlock64)
#endif

LOCK(ftrylockfile)

CP_HOOK(void, flockfile, (void *file)) {
    CP_REAL(flockfile)(file);
    cp_lock_taken();
}

CP_HOOK(void, funlockfile, (void *file)) {
    cp_lock_dropped();
    CP_REAL(funlockfile)(file);
}

/* Fork handlers, jemalloc's among them, lock in the parent and initialize anew in the child. */
CP_HOOK(pid_t, fork, (void)) {
    struct cp_coro *co = cp_thread.current;
    uint16_t held = co ? co->no_park : 0;
    pid_t pid = CP_REAL(fork)();
    if (co)
        co->no_park = held;
    return pid;
}

CP_HOOK(int, pthread_key_delete, (pthread_key_t key)) {
    cp_key_forget(key);
    return CP_REAL(pthread_key_delete)(key);
}
