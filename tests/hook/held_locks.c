/* While a coroutine holds a lock that belongs to its thread, its hooked calls do not park. */
#include "tests/hook/neighbours.h"

#include <threads.h>

SUITE(held_locks);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

#define expect_sleep_parks(parks) expect_parking(parks, usleep(1000))

#define expect_counted(lock, unlock)                                                               \
    do {                                                                                           \
        expect_eq(lock, 0);                                                                        \
        expect_sleep_parks(false);                                                                 \
        unlock;                                                                                    \
        expect_sleep_parks(true);                                                                  \
    } while (0)

static void hold_each_that_tsan_misses(pthread_rwlock_t *rwlock, const struct timespec *end) {
    const clockid_t clock = CLOCK_REALTIME;
    expect_counted(pthread_mutex_clocklock(&mutex, clock, end), pthread_mutex_unlock(&mutex));
    expect_counted(pthread_rwlock_clockrdlock(rwlock, clock, end), pthread_rwlock_unlock(rwlock));
    expect_counted(pthread_rwlock_clockwrlock(rwlock, clock, end), pthread_rwlock_unlock(rwlock));
}

static void *hold_each(void *unused) {
    struct timespec end = time_in(CLOCK_REALTIME, 100000);
    expect_counted(pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex));
    expect_counted(pthread_mutex_trylock(&mutex), pthread_mutex_unlock(&mutex));
    expect_counted(pthread_mutex_timedlock(&mutex, &end), pthread_mutex_unlock(&mutex));

    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    expect_counted(pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    expect_counted(pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    expect_counted(pthread_rwlock_tryrdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    expect_counted(pthread_rwlock_trywrlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    expect_counted(pthread_rwlock_timedrdlock(&rwlock, &end), pthread_rwlock_unlock(&rwlock));
    expect_counted(pthread_rwlock_timedwrlock(&rwlock, &end), pthread_rwlock_unlock(&rwlock));
    if (!in_mode("tsan"))
        hold_each_that_tsan_misses(&rwlock, &end);

    pthread_spinlock_t spinlock;
    pthread_spin_init(&spinlock, 0);
    expect_counted(pthread_spin_lock(&spinlock), pthread_spin_unlock(&spinlock));
    mtx_t c11;
    mtx_init(&c11, mtx_timed);
    expect_counted(mtx_lock(&c11), mtx_unlock(&c11));
    expect_counted(mtx_timedlock(&c11, &end), mtx_unlock(&c11));
    expect_counted(ftrylockfile(stdin), funlockfile(stdin));
    expect_counted((flockfile(stdin), 0), funlockfile(stdin));
    return unused;
}

Test(held_locks, every_kind_counts_until_it_is_unlocked) {
    run_as_task(hold_each, NULL);
}

static void *nest_and_fail(void *other_env) {
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_lock(&recursive);
    pthread_mutex_lock(&recursive);
    pthread_mutex_unlock(&recursive);
    expect_sleep_parks(false);
    expect_eq(co_migrate(*(co_env_id_t *)other_env), -EBUSY);
    pthread_mutex_unlock(&recursive);
    expect_eq(pthread_mutex_trylock(&mutex), EBUSY);
    expect_sleep_parks(true);
    return NULL;
}

Test(held_locks, they_nest_and_forbid_migration_and_a_failed_try_is_none) {
    co_env_id_t here = co_env_id();
    pthread_mutex_lock(&mutex);
    run_as_task(nest_and_fail, &here);
    pthread_mutex_unlock(&mutex);
}

static int initialised;

static void initialise(void) {
    expect_sleep_parks(false);
    initialised++;
}

static void *initialise_once(void *unused) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static once_flag flag = ONCE_FLAG_INIT;
    for (int i = 0; i < 2; i++) {
        pthread_once(&once, initialise);
        call_once(&flag, initialise);
    }
    expect_sleep_parks(true);
    return unused;
}

Test(held_locks, an_initialiser_counts_while_it_runs) {
    run_as_task(initialise_once, NULL);
    expect_eq(initialised, 2);
}

static void sleep_with_hooks(void *unused) {
    (void)unused;
    bool ran = false;
    start_coroutine(note_turn, &ran);
    usleep(1000);
    require(ran);
}

Test(held_locks, fork_handlers_leave_none_in_the_child) {
    co_init_curr_thread_env();
    co_enable_hook_sys();
    cr_expect(succeeds_in_child(sleep_with_hooks, NULL));
    co_disable_hook_sys();
}

enum { LINE = 1 << 20 };
static int log_socket[2];

static void *log_line(void *letter) {
    char *line = memset(malloc(LINE), (int)as_number(letter), LINE);
    pthread_mutex_lock(&mutex);
    for (size_t half = 0; half < 2; half++)
        expect_eq(write(log_socket[0], line, LINE / 2), LINE / 2);
    pthread_mutex_unlock(&mutex);
    free(line);
    return NULL;
}

Test(held_locks, two_loggers_on_a_full_socket_finish_one_at_a_time) {
    unix_pair(log_socket);
    co_pool_t *pool = pool_of(1);
    co_task_t *first = spawn_in(pool, log_line, as_pointer('a'));
    co_task_t *second = spawn_in(pool, log_line, as_pointer('b'));
    static char lines[2][LINE];
    expect_eq(recv(log_socket[1], lines, sizeof lines, MSG_WAITALL), sizeof lines);
    for (int i = 0; i < 2; i++)
        expect_eq(memcmp(lines[i], lines[i] + 1, LINE - 1), 0);
    expect_eq(lines[0][0] + lines[1][0], 'a' + 'b');
    result_of(first);
    result_of(second);
    co_pool_free(pool);
}
