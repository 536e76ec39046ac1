/* Moving a coroutine to another thread. */
#include "tests/support/callers.h"

SUITE(migrate);

static co_pool_t *pool;

static void run_on_first_of_two(co_fn_t fn, void *arg) {
    pool = pool_of(2);
    result_of(spawn_on(pool, 0, fn, arg));
    co_pool_free(pool);
}

#define POOL_TEST(name) TEST_THROUGH(run_on_first_of_two, migrate, name)

static int move_to(int worker) {
    return co_migrate(co_pool_env(pool, worker));
}

POOL_TEST(returns_on_the_target_thread) {
    pid_t first = gettid();
    expect_eq(move_to(1), 0);
    expect_eq(co_pool_worker(), 1);
    cr_expect_neq(gettid(), first);
    expect_eq(move_to(0), 0);
    expect_eq(gettid(), first);
}

POOL_TEST(to_the_current_env_it_does_nothing) {
    expect_eq(move_to(0), 0);
    expect_eq(co_pool_worker(), 0);
    expect_eq(stats_of(pool, -1).migrations, 0);
}

POOL_TEST(the_caller_stays_if_the_env_is_gone) {
    co_env_id_t gone = (co_env_id_t)join_thread(start_thread(report_env, NULL));
    expect_eq(co_migrate(gone), -ESRCH);
    expect_eq(co_migrate(0), -ESRCH);
    expect_eq(co_migrate(UINT64_MAX), -ESRCH);
    expect_eq(co_pool_worker(), 0);
}

Test(migrate, a_main_context_cannot_move) {
    pool = pool_of(1);
    expect_eq(move_to(0), -EINVAL);
    co_init_curr_thread_env();
    expect_eq(move_to(0), -EINVAL);
    co_pool_free(pool);
}

static void *move_under_locks(void *arg) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_mutex_lock(&mutex);
    int under_mutex = move_to(1);
    pthread_mutex_unlock(&mutex);
    pthread_rwlock_rdlock(&lock);
    int under_rwlock = move_to(1);
    pthread_rwlock_unlock(&lock);
    expect_eq(under_mutex, -EBUSY);
    expect_eq(under_rwlock, -EBUSY);
    expect_eq(move_to(1), 0);
    return arg;
}

Test(migrate, it_is_refused_while_a_pthread_lock_is_held) {
    SKIP_IN("tsan", "pthread's locks are left to the sanitizer");
    if (!co_hooks_live())
        cr_skip_test("only the hooks see pthread's locks");
    run_on_first_of_two(move_under_locks, NULL);
}

POOL_TEST(a_passed_deadline_does_not_stop_it_and_travels_along) {
    co_set_deadline(1);
    for (int i = 1; i < 300; i++)
        expect_eq(move_to(i % 2), 0);
    expect_eq(co_sleep(AN_HOUR), -ETIMEDOUT);
    expect_eq(co_set_deadline(CO_NEVER), 1);
}

POOL_TEST(the_hook_flag_and_specifics_travel_along) {
    pthread_key_t key;
    require(pthread_key_create(&key, NULL) == 0);
    co_setspecific(key, &key);
    expect_eq(move_to(1), 0);
    cr_expect(co_is_enable_sys_hook());
    cr_expect_eq(co_getspecific(key), &key);
    co_disable_hook_sys();
    expect_eq(move_to(0), 0);
    cr_expect_not(co_is_enable_sys_hook());
}

static void *sleep_on_each_worker(void *arg) {
    for (int worker = 1; worker >= 0; worker--) {
        expect_eq(move_to(worker), 0);
        count_up(arg);
        expect_eq(co_sleep(AN_HOUR), -ECANCELED);
    }
    return NULL;
}

Test(migrate, cancellation_finds_a_task_that_moved_and_travels_along) {
    pool = pool_of(2);
    for (int round = 0; round < 50; round++) {
        atomic_int moves = 0;
        co_task_t *task = spawn_on(pool, 0, sleep_on_each_worker, &moves);
        wait_until(moves >= round % 2);
        co_cancel(task);
        result_of(task);
        expect_eq(moves, 2);
    }
    co_pool_free(pool);
}

POOL_TEST(a_lock_moves_with_its_owner) {
    co_mutex_t mutex = {0};
    co_mutex_lock(&mutex);
    expect_eq(move_to(1), 0);
    cr_expect_not(co_mutex_trylock(&mutex));
    co_mutex_unlock(&mutex);
    cr_expect(co_mutex_trylock(&mutex));
}

static void *make_a_round_trip(void *arg) {
    (void)arg;
    co_env_id_t home = co_env_id();
    expect_eq(move_to(0), 0);
    int worker = co_pool_worker();
    expect_eq(co_migrate(home), 0);
    return as_pointer(worker);
}

Test(migrate, a_libco_coroutine_can_leave_its_resumer_and_come_home) {
    pool = pool_of(1);
    expect_eq(join_thread(start_caller(AS_COROUTINE, make_a_round_trip, NULL)), 0);
    co_pool_free(pool);
}

Test(migrate, a_task_can_visit_another_pool) {
    pool = pool_of(1);
    expect_eq(run_as_task(make_a_round_trip, NULL), 0);
    expect_eq(co_pool_shutdown(pool, AN_HOUR), 0);
    co_pool_free(pool);
}

static void *tour_every_worker(void *arg) {
    for (int worker = 0; worker < co_pool_threads(pool); worker++) {
        errno = EDOM;
        int error = move_to(worker), seen = errno;
        expect_eq(error, 0);
        expect_eq(seen, EDOM);
    }
    return arg;
}

Test(migrate, the_first_move_from_each_of_many_threads_keeps_errno) {
    pool = pool_of(40);
    result_of(spawn_on(pool, 0, tour_every_worker, NULL));
    co_pool_free(pool);
}

enum { TRAVELLERS = 200 };

static void *travel(void *number) {
    intptr_t id = as_number(number), sum = 0, hops = scaled(1000000 / TRAVELLERS);
    volatile intptr_t on_stack = id;
    for (int hop = 1; hop <= hops; hop++) {
        errno = (int)id + hop;
        require(move_to(hop % 2) == 0);
        require(errno == id + hop && on_stack++ == id + hop - 1 && co_pool_worker() == hop % 2);
        sum += hop;
    }
    return as_pointer(sum == hops * (hops + 1) / 2 ? hops : 0);
}

Test(migrate, a_million_moves_keep_locals_and_errno) {
    pool = pool_of(2);
    co_task_t *tasks[TRAVELLERS];
    intptr_t moves = 0;
    for (int i = 0; i < TRAVELLERS; i++)
        tasks[i] = spawn_on(pool, 0, travel, as_pointer(i));
    for (int i = 0; i < TRAVELLERS; i++)
        moves += result_of(tasks[i]);
    expect_eq(moves, TRAVELLERS * scaled(1000000 / TRAVELLERS));
    expect_eq(stats_of(pool, -1).migrations, moves);
    co_pool_free(pool);
}
