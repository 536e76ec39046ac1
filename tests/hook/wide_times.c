/* Timed thread waits past 2038. On i386 they have names of their own. */
#define _FILE_OFFSET_BITS 64
#define _TIME_BITS 64

#include "tests/hook/neighbours.h"

#include <semaphore.h>

SUITE(wide_times);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static sem_t sem;

static void *notify(void *unused) {
    co_sched_yield();
    pthread_cond_signal(&cond);
    sem_post(&sem);
    return unused;
}

static void *take(void *unused) {
    sem_wait(&sem);
    return unused;
}

#define expect_woken(call)                                                                         \
    do {                                                                                           \
        stCoRoutine_t *notifier = start_coroutine(notify, NULL);                                   \
        expect_eq(call, 0);                                                                        \
        co_release(notifier);                                                                      \
    } while (0)

static void *wait_far(void *time) {
    expect_woken(sem_timedwait(&sem, time));
    expect_woken(sem_clockwait(&sem, CLOCK_MONOTONIC, time));
    pthread_t thread = start_thread(take, NULL);
    expect_woken(pthread_timedjoin_np(thread, NULL, time));

    expect_eq(pthread_mutex_timedlock(&mutex, time), 0);
    expect_parking(false, usleep(1000));
    expect_woken(pthread_cond_timedwait(&cond, &mutex, time));
    expect_woken(pthread_cond_clockwait(&cond, &mutex, CLOCK_MONOTONIC, time));
    pthread_mutex_unlock(&mutex);
    return NULL;
}

Test(wide_times, a_far_limit_parks_and_does_not_expire) {
    const int64_t limits[] = {INT64_C(1) << 32, INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        sem_init(&sem, 0, 0);
        run_as_task(wait_far, &(struct timespec){.tv_sec = limits[i], .tv_nsec = 999999999});
        sem_destroy(&sem);
    }
}
