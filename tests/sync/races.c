/* Wakes against timeouts, and against the freeing of what they come through. */
#include "tests/support/callers.h"

SUITE(races);

static co_sem_t sem;
static co_mutex_t mutex;
static co_cond_t cond;
static atomic_int waiters_left;

static int64_t set_short_deadline(uint64_t *random) {
    int64_t deadline = co_now() + (random_below(random, CO_MS(1)) >> random_below(random, 8));
    co_set_deadline(deadline);
    return deadline;
}

/* Returns how many of its waits the other side won. */
static void *wait_briefly(void *kind) {
    uint64_t random = (uint64_t)as_number(kind);
    intptr_t won = 0;
    for (int i = scaled(400); i > 0; i--) {
        int64_t deadline = set_short_deadline(&random);
        int error = co_sem_wait(&sem);
        require(error == 0 || (error == -ETIMEDOUT && co_now() >= deadline));
        won += error == 0;

        deadline = set_short_deadline(&random);
        co_mutex_lock(&mutex);
        error = co_cond_wait(&cond, &mutex);
        co_mutex_unlock(&mutex);
        require(error == 0 || (error == -ETIMEDOUT && co_now() >= deadline));
    }
    waiters_left--;
    return as_pointer(won);
}

Test(races, short_waits_return_once_and_say_whether_the_wake_or_the_timeout_won) {
    pthread_t waiters[CALLER_KINDS];
    waiters_left = CALLER_KINDS;
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        waiters[kind] = start_caller(kind, wait_briefly, as_pointer(kind));
    intptr_t units = 0;
    for (; waiters_left; units++) {
        co_sem_post(&sem, 1);
        co_cond_signal(&cond);
        co_sleep(50000);
    }
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        units -= join_thread(waiters[kind]);
    while (co_set_deadline(1) && co_sem_wait(&sem) == 0) {
        co_set_deadline(CO_NEVER);
        units--;
    }
    expect_eq(units, 0);
}

enum object {
    CHANNEL,
    CLOSED_CHANNEL,
    SELECTED,
    SEMAPHORE,
    SIGNALLED,
    BROADCAST,
    MUTEX,
    RWLOCK,
    GROUP,
    OBJECTS
};

struct meeting {
    enum object object;
    co_chan_t *chan;
    co_sem_t sem;
    co_cond_t cond;
    co_mutex_t mutex;
    co_rwlock_t rwlock;
    co_group_t group;
};

static co_pool_t *pool;

static bool is_cond(enum object object) {
    return object == SIGNALLED || object == BROADCAST;
}

static void *wake(void *arg) {
    struct meeting *meeting = arg;
    enum object object = meeting->object;
    if (is_cond(object))
        lock_and_unlock(&mutex); /* which the other side holds until it waits */
    if (object == CLOSED_CHANNEL)
        co_chan_close(meeting->chan);
    else if (object == CHANNEL || object == SELECTED)
        send_one(meeting->chan);
    else if (object == SEMAPHORE)
        co_sem_post(&meeting->sem, 1);
    else if (is_cond(object))
        (object == SIGNALLED ? co_cond_signal : co_cond_broadcast)(&meeting->cond);
    return NULL;
}

/* Says that it holds the lock, and lets go at once. */
static void *hold_briefly(void *arg) {
    struct meeting *meeting = arg;
    if (meeting->object == MUTEX) {
        co_mutex_lock(&meeting->mutex);
        co_sem_post(&sem, 1);
        co_mutex_unlock(&meeting->mutex);
    } else {
        co_rwlock_rdlock(&meeting->rwlock);
        co_sem_post(&sem, 1);
        co_rwlock_unlock(&meeting->rwlock);
    }
    return NULL;
}

static void await(struct meeting *meeting) {
    enum object object = meeting->object;
    co_spawn_opts_t opts = {.pool = pool, .group = object == GROUP ? &meeting->group : NULL};
    if (is_cond(object))
        co_mutex_lock(&mutex);
    spawn_detached(opts, object == MUTEX || object == RWLOCK ? hold_briefly : wake, meeting);
    if (object == CHANNEL || object == CLOSED_CHANNEL)
        require(as_number(receive_int(meeting->chan)) == (object == CHANNEL ? 1 : -EPIPE));
    else if (object == SELECTED)
        require(co_chan_select(&(co_case_t){.chan = meeting->chan, .item = &(int){0}}, 1) == 0);
    else if (is_cond(object))
        require(co_cond_wait(&meeting->cond, &mutex) == 0);
    else if (object == GROUP)
        require(co_group_wait(&meeting->group) == 0);
    else
        require(co_sem_wait(object == SEMAPHORE ? &meeting->sem : &sem) == 0);
    if (is_cond(object))
        co_mutex_unlock(&mutex);
    if (object == MUTEX)
        co_mutex_lock(&meeting->mutex);
    if (object == RWLOCK)
        co_rwlock_wrlock(&meeting->rwlock);
}

/* Sanitizers see a late touch by the free; other builds see a late write by the pattern. */
static void *meet_and_free(void *arg) {
    unsigned char pattern[sizeof(struct meeting)];
    memset(pattern, 0xa5, sizeof pattern);
    for (int i = 0; i < OBJECTS * scaled(150); i++) {
        struct meeting *meeting = calloc(1, sizeof *meeting);
        require(meeting);
        meeting->object = (enum object)(i % OBJECTS);
        meeting->chan = int_chan((size_t)(i / OBJECTS % 2));
        await(meeting);
        co_chan_free(meeting->chan);
        memcpy(meeting, pattern, sizeof pattern);
        co_sched_yield();
        cr_expect(!memcmp((unsigned char *)meeting, pattern, sizeof pattern), "object %d",
                  i % OBJECTS);
        free(meeting);
    }
    return arg;
}

Test(races, the_woken_side_may_free_the_object_at_once) {
    pool = pool_of(1);
    run_as_every_caller(meet_and_free, NULL);
    co_pool_free(pool);
}

static void *wait_and_free(void *libco_cond) {
    co_cond_timedwait(libco_cond, 0);
    return as_pointer(co_cond_free(libco_cond));
}

static void *signal_cond(void *libco_cond) {
    return as_pointer(co_cond_signal(libco_cond));
}

static void *broadcast_cond(void *libco_cond) {
    return as_pointer(co_cond_broadcast(libco_cond));
}

Test(races, the_woken_side_may_free_a_libco_cond_at_once) {
    pool = pool_of(1);
    for (int i = scaled(2000); i > 0; i--) {
        stCoCond_t *libco_cond = co_cond_alloc();
        struct call waiter;
        call_start(&waiter, wait_and_free, libco_cond);
        co_task_t *waker = spawn_in(pool, i % 2 ? signal_cond : broadcast_cond, libco_cond);
        expect_eq(call_finish(&waiter), 0);
        expect_eq(result_of(waker), 0);
    }
    co_pool_free(pool);
}

static void *wait_on_cond(void *arg) {
    co_cond_timedwait(&cond, 0);
    return arg;
}

static void *count_turns(void *turns) {
    while (!co_cancelled()) {
        count_up(turns);
        co_sched_yield();
    }
    return NULL;
}

TASK_TEST(races, calls_that_wake_never_switch) {
    co_group_t group = {0};
    co_spawn_opts_t opts = {.env = co_env_id(), .group = &group};
    co_chan_t *chan = int_chan(1), *closing = int_chan(0);
    atomic_int turns = 0;
    co_mutex_lock(&mutex);
    co_detach(spawn_parked(opts, lock_and_unlock, &mutex));
    co_detach(spawn_parked(opts, wait_on_cond, NULL));
    co_detach(spawn_parked(opts, wait_on_sem, &sem));
    co_detach(spawn_parked(opts, receive_int, closing));
    co_task_t *sleeper = spawn_parked(opts, sleep_an_hour, NULL);
    co_detach(spawn_parked(opts, count_turns, &turns));
    int before = turns;
    co_mutex_unlock(&mutex);
    for (int i = 0; i < 200 + scaled(2000); i++) {
        spawn_detached(opts, count_up, &turns);
        co_cancel(sleeper);
        co_chan_close(closing);
        co_sem_post(&sem, 1);
        co_cond_signal(&cond);
        co_cond_broadcast(&cond);
        require(co_chan_try_send(chan, &i) == 0 && co_chan_try_recv(chan, &i) == 0);
        if (co_mutex_trylock(&mutex))
            co_mutex_unlock(&mutex);
    }
    co_group_cancel(&group);
    expect_eq(turns, before);
    co_detach(sleeper);
    expect_eq(co_group_wait(&group), 0);
    co_chan_free(chan);
    co_chan_free(closing);
}
