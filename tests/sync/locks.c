/* Mutexes and rwlocks. */
#include "tests/support/callers.h"

SUITE(locks);

static co_mutex_t mutex;
static co_rwlock_t rwlock;

CALLER_TEST(locks, a_zeroed_mutex_is_ready_and_not_recursive) {
    cr_expect(co_mutex_trylock(&mutex));
    cr_expect_not(co_mutex_trylock(&mutex));
    co_mutex_unlock(&mutex);
}

static void *trace_under_mutex(void *letter) {
    co_mutex_lock(&mutex);
    trace_arg(letter);
    co_mutex_unlock(&mutex);
    return NULL;
}

static void *trace_as_reader(void *letter) {
    co_rwlock_rdlock(&rwlock);
    trace_arg(letter);
    co_rwlock_unlock(&rwlock);
    return NULL;
}

static void *trace_as_writer(void *letter) {
    co_rwlock_wrlock(&rwlock);
    trace_arg(letter);
    co_rwlock_unlock(&rwlock);
    return NULL;
}

Test(locks, a_mutex_belongs_to_the_coroutine_and_serves_waiters_in_order) {
    struct call calls[3];
    co_mutex_lock(&mutex);
    for (int i = 0; i < 3; i++)
        call_start(&calls[i], trace_under_mutex, as_pointer('a' + i));
    settle();
    co_mutex_unlock(&mutex);
    trace('-');
    for (int i = 0; i < 3; i++)
        call_finish(&calls[i]);
    expect_trace("-abc");
}

Test(locks, readers_share_and_a_waiting_writer_holds_back_later_readers) {
    struct call calls[3];
    co_rwlock_rdlock(&rwlock);
    call_start(&calls[0], trace_as_reader, as_pointer('r'));
    call_start(&calls[1], trace_as_writer, as_pointer('W'));
    call_start(&calls[2], trace_as_reader, as_pointer('s'));
    settle();
    co_rwlock_unlock(&rwlock);
    trace('-');
    for (int i = 0; i < 3; i++)
        call_finish(&calls[i]);
    expect_trace("r-Ws");
}

Test(locks, neither_cancellation_nor_a_deadline_ends_a_wait_for_a_lock) {
    static const co_fn_t lockers[] = {trace_under_mutex, trace_as_reader, trace_as_writer};
    co_spawn_opts_t opts = {.pool = pool_of(1), .deadline = 1};
    co_task_t *tasks[3];
    co_mutex_lock(&mutex);
    co_rwlock_wrlock(&rwlock);
    for (int i = 0; i < 3; i++) {
        tasks[i] = spawn_parked(opts, lockers[i], as_pointer('x'));
        co_cancel(tasks[i]);
    }
    co_sleep(CO_MS(5));
    trace('-');
    co_mutex_unlock(&mutex);
    co_rwlock_unlock(&rwlock);
    for (int i = 0; i < 3; i++)
        result_of(tasks[i]);
    expect_trace("-xxx");
    co_pool_free(opts.pool);
}

static int under_mutex, under_rwlock[2];

static void *increment_under_locks(void *arg) {
    for (int i = scaled(3000); i > 0; i--) {
        co_mutex_lock(&mutex);
        int seen = under_mutex;
        if (i % 64 == 0)
            co_sched_yield();
        under_mutex = seen + 1;
        co_mutex_unlock(&mutex);

        co_rwlock_wrlock(&rwlock);
        under_rwlock[0]++;
        if (i % 64 == 1)
            co_sched_yield();
        under_rwlock[1]++;
        co_rwlock_unlock(&rwlock);

        co_rwlock_rdlock(&rwlock);
        require(under_rwlock[0] == under_rwlock[1]);
        co_rwlock_unlock(&rwlock);
    }
    return arg;
}

Test(locks, they_exclude_across_every_kind_of_caller) {
    pthread_t callers[CALLER_KINDS];
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        callers[kind] = start_caller(kind, increment_under_locks, NULL);
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        join_thread(callers[kind]);
    expect_eq(under_mutex, CALLER_KINDS * scaled(3000));
    expect_eq(under_rwlock[1], CALLER_KINDS * scaled(3000));
}

static atomic_int laps;

/* Each hog switches only while it holds its lock, so the lock is never seen free. */
static void *hog_mutex(void *arg) {
    for (; !co_cancelled(); laps++) {
        co_mutex_lock(&mutex);
        co_sched_yield();
        co_mutex_unlock(&mutex);
    }
    return arg;
}

static void *hog_rwlock(void *write) {
    for (; !co_cancelled(); laps++) {
        (write ? co_rwlock_wrlock : co_rwlock_rdlock)(&rwlock);
        co_sched_yield();
        co_rwlock_unlock(&rwlock);
    }
    return NULL;
}

static void get_past(co_fn_t hog, void *arg, co_fn_t locker) {
    co_group_t group = {0};
    co_spawn_opts_t opts = {.pool = pool_of(1), .group = &group};
    for (int i = 0; i < 3; i++)
        spawn_detached(opts, hog, arg);
    wait_until(laps > 10);
    result_of(spawn_in(opts.pool, locker, as_pointer('t')));
    locker(as_pointer('m'));
    expect_trace("tm");
    co_pool_free(opts.pool);
}

Test(locks, a_busy_mutex_starves_no_one) {
    get_past(hog_mutex, NULL, trace_under_mutex);
}

Test(locks, readers_do_not_starve_a_writer) {
    get_past(hog_rwlock, NULL, trace_as_writer);
}

Test(locks, writers_do_not_starve_a_reader) {
    get_past(hog_rwlock, &rwlock, trace_as_reader);
}
