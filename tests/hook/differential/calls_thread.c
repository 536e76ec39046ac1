/* Waits on a scenario's one condition, semaphore and extra thread. */
#include "tests/hook/differential/calls.h"

#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static clockid_t cond_clock = CLOCK_REALTIME;
static int tokens;
static sem_t sem;
static pthread_t thread;

/* cond_init CLOCK */
static long set_cond_clock(struct call *call) {
    pthread_condattr_t attributes;
    cond_clock = arg(call, 1);
    REQUIRE(!pthread_condattr_init(&attributes) &&
            !pthread_condattr_setclock(&attributes, cond_clock));
    return pthread_cond_init(&cond, &attributes);
}

/* NAME [MS [CLOCK]]: waits for a token. The unlock shows that the mutex is held again. */
static long wait_on_cond(struct call *call) {
    clockid_t clock = call->word[2] ? arg(call, 2) : cond_clock;
    int64_t start = clock_ms(CLOCK_MONOTONIC);
    struct timespec limit = moment(clock, arg(call, 1));
    int result = pthread_mutex_lock(&mutex);
    while (!result && !tokens)
        result = is(call, "cond_wait") ? pthread_cond_wait(&cond, &mutex)
                 : is(call, "cond_timedwait")
                     ? pthread_cond_timedwait(&cond, &mutex, &limit)
                     : pthread_cond_clockwait(&cond, &mutex, clock, &limit);
    tokens -= !result;
    NOTE(call, "unlock=%d", pthread_mutex_unlock(&mutex));
    if (result == ETIMEDOUT)
        note_if_early(call, start, arg(call, 1));
    return result;
}

/* NAME TOKENS */
static long wake_cond(struct call *call) {
    REQUIRE(!pthread_mutex_lock(&mutex));
    tokens += arg(call, 1);
    REQUIRE(!pthread_mutex_unlock(&mutex));
    return is(call, "cond_signal") ? pthread_cond_signal(&cond) : pthread_cond_broadcast(&cond);
}

/* sem_init VALUE */
static long set_sem(struct call *call) {
    return sem_init(&sem, 0, (unsigned)arg(call, 1));
}

/* NAME [MS [CLOCK]] */
static long use_sem(struct call *call) {
    if (is(call, "sem_post"))
        return sem_post(&sem);
    if (is(call, "sem_trywait"))
        return sem_trywait(&sem);
    if (is(call, "sem_wait"))
        return sem_wait(&sem);
    clockid_t clock = call->word[2] ? arg(call, 2) : CLOCK_REALTIME;
    int64_t start = clock_ms(CLOCK_MONOTONIC);
    struct timespec limit = moment(clock, arg(call, 1));
    int result = is(call, "sem_timedwait") ? sem_timedwait(&sem, &limit)
                                           : sem_clockwait(&sem, clock, &limit);
    if (result && errno == ETIMEDOUT)
        note_if_early(call, start, arg(call, 1));
    return result;
}

static void *run_nested(void *call) {
    static long result;
    result = call_nested(call, 1);
    return &result;
}

/* thread CALL...: makes that call on a plain thread. Only a `release` step may let it end. */
static long start_thread(struct call *call) {
    int saved = errno, result = pthread_create(&thread, NULL, run_nested, call);
    errno = saved;
    return result;
}

static long join_thread(struct call *call) {
    void *value;
    int result = pthread_join(thread, &value);
    if (!result)
        NOTE(call, "value=%ld", *(long *)value);
    return result;
}

const struct verb thread_verbs[] = {
    {"cond_init", set_cond_clock},
    {"cond_wait cond_timedwait cond_clockwait", wait_on_cond},
    {"cond_signal cond_broadcast", wake_cond},
    {"sem_init", set_sem},
    {"sem_post sem_trywait sem_wait sem_timedwait sem_clockwait", use_sem},
    {"thread", start_thread},
    {"pthread_join", join_thread},
    {0},
};
