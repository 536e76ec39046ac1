/* pthread conditions among coroutines, threads and processes. */
#include "tests/hook/neighbours.h"

#include <threads.h>

SUITE(pthread_conditions);

/* A pool of connections, as a client library would write it. */
struct stock {
    pthread_mutex_t mutex;
    pthread_cond_t cond;
    int free, uses;
};

static struct stock stock = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0};

static void *take(void *arg) {
    struct stock *from = arg;
    pthread_mutex_lock(&from->mutex);
    while (from->free == 0)
        require(pthread_cond_wait(&from->cond, &from->mutex) == 0);
    from->free--;
    from->uses++;
    pthread_mutex_unlock(&from->mutex);
    return NULL;
}

static void give(void *arg) {
    struct stock *to = arg;
    pthread_mutex_lock(&to->mutex);
    to->free++;
    pthread_mutex_unlock(&to->mutex);
    pthread_cond_signal(&to->cond);
}

static void *use_connections(void *times) {
    for (int i = 0; i < as_number(times); i++) {
        take(&stock);
        if (i % 64 == 0)
            usleep(100);
        else
            co_sched_yield();
        give(&stock);
    }
    return NULL;
}

static void share_two_connections(int workers, int threads) {
    int times = scaled(2000);
    stock.free = 2;
    co_pool_t *pool = pool_of(workers);
    co_task_t *tasks[5];
    pthread_t plain[2];
    for (int i = 0; i < 5; i++)
        tasks[i] = spawn_on(pool, i % workers, use_connections, as_pointer(times));
    for (int i = 0; i < threads; i++)
        plain[i] = start_thread(use_connections, as_pointer(times));
    for (int i = 0; i < 5; i++)
        result_of(tasks[i]);
    for (int i = 0; i < threads; i++)
        join_thread(plain[i]);
    co_pool_free(pool);
    expect_eq(stock.uses, (5 + threads) * times);
    expect_eq(stock.free, 2);
}

Test(pthread_conditions, five_coroutines_of_one_worker_share_two_connections) {
    share_two_connections(1, 0);
}

Test(pthread_conditions, so_do_coroutines_of_two_workers_and_plain_threads) {
    share_two_connections(2, 2);
}

static atomic_int woken;

static void *wait_once(void *cond) {
    co_enable_hook_sys();
    pthread_mutex_lock(&stock.mutex);
    expect_eq(pthread_cond_wait(cond, &stock.mutex), 0);
    pthread_mutex_unlock(&stock.mutex);
    woken++;
    return NULL;
}

Test(pthread_conditions, signal_wakes_one_and_broadcast_all_and_it_can_be_freed_at_once) {
    pthread_cond_t *cond = malloc(sizeof *cond);
    pthread_cond_init(cond, NULL);
    stCoRoutine_t *waiters[4];
    for (int i = 0; i < 4; i++)
        waiters[i] = start_coroutine(wait_once, cond);
    pthread_cond_signal(cond);
    co_sleep(CO_MS(2));
    expect_eq(woken, 1);
    pthread_cond_broadcast(cond);
    pthread_cond_destroy(cond);
    free(cond);
    wait_until(woken == 4);
    for (int i = 0; i < 4; i++)
        co_release(waiters[i]);
}

Test(pthread_conditions, a_released_waiter_passes_its_signal_on) {
    stCoRoutine_t *waiters[3];
    for (int i = 0; i < 3; i++)
        waiters[i] = start_coroutine(wait_once, &stock.cond);
    co_release(waiters[0]);
    pthread_cond_signal(&stock.cond);
    co_release(waiters[1]);
    wait_until(woken == 1);
    co_release(waiters[2]);
}

static void init_stock(struct stock *fresh, clockid_t clock, int shared) {
    pthread_mutexattr_t mutex;
    pthread_mutexattr_init(&mutex);
    pthread_mutexattr_setpshared(&mutex, shared);
    pthread_mutex_init(&fresh->mutex, &mutex);
    pthread_condattr_t cond;
    pthread_condattr_init(&cond);
    pthread_condattr_setclock(&cond, clock);
    pthread_condattr_setpshared(&cond, shared);
    pthread_cond_init(&fresh->cond, &cond);
}

static void time_out_on(clockid_t clock, int shared) {
    init_stock(&stock, clock, shared);
    pthread_cond_t *cond = &stock.cond;
    pthread_mutex_t *mutex = &stock.mutex;
    pthread_mutex_lock(mutex);
    struct timespec end = time_in(clock, 10);
    expect_eq(pthread_cond_timedwait(cond, mutex, &end), ETIMEDOUT);
    cr_expect(has_come(clock, end));
    clockid_t other = clock == CLOCK_REALTIME ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    end = time_in(other, 10);
    expect_eq(pthread_cond_clockwait(cond, mutex, other, &end), ETIMEDOUT);
    cr_expect(has_come(other, end));
    expect_eq(pthread_cond_timedwait(cond, mutex, &(struct timespec){-1, 0}), ETIMEDOUT);
    expect_eq(pthread_cond_timedwait(cond, mutex, &(struct timespec){0, -1}), EINVAL);
    expect_eq(pthread_cond_clockwait(cond, mutex, CLOCK_BOOTTIME, &end), EINVAL);
    expect_eq(pthread_mutex_trylock(mutex), EBUSY);
    pthread_mutex_unlock(mutex);
    pthread_cond_destroy(cond);
    pthread_mutex_destroy(mutex);
}

static void *time_out_in_every_way(void *unused) {
    co_set_deadline(1); /* which pthread waits ignore */
    expect_parking(true, time_out_on(CLOCK_REALTIME, PTHREAD_PROCESS_PRIVATE));
    expect_parking(true, time_out_on(CLOCK_MONOTONIC, PTHREAD_PROCESS_PRIVATE));
    time_out_on(CLOCK_REALTIME, PTHREAD_PROCESS_SHARED);
    time_out_on(CLOCK_MONOTONIC, PTHREAD_PROCESS_SHARED);
    return unused;
}

Test(pthread_conditions, a_timed_wait_follows_its_clock) {
    run_as_task(time_out_in_every_way, NULL);
}

static void *wait_under_another_lock(void *unused) {
    static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
    struct timespec end = time_in(CLOCK_REALTIME, 5);
    pthread_mutex_lock(&outer);
    pthread_mutex_lock(&stock.mutex);
    expect_parking(false, pthread_cond_timedwait(&stock.cond, &stock.mutex, &end));
    pthread_mutex_unlock(&stock.mutex);
    pthread_mutex_unlock(&outer);
    return unused;
}

Test(pthread_conditions, a_wait_under_another_lock_blocks_the_thread) {
    run_as_task(wait_under_another_lock, NULL);
}

Test(pthread_conditions, another_process_can_signal) {
    struct stock *shared = shared_memory(sizeof *shared);
    init_stock(shared, CLOCK_REALTIME, PTHREAD_PROCESS_SHARED);
    co_pool_t *pool = pool_of(1);
    co_task_t *tasks[] = {spawn_and_settle(pool, take, shared),
                          spawn_and_settle(pool, take, shared)};
    cr_expect(succeeds_in_child(give, shared));
    cr_expect(succeeds_in_child(give, shared));
    result_of(tasks[0]);
    result_of(tasks[1]);
    expect_eq(shared->uses, 2);
    co_pool_free(pool);
}

static void *take_with_hooks(void *arg) {
    co_enable_hook_sys();
    take(arg);
    woken++;
    return NULL;
}

static void give_and_see_it_taken(void *arg) {
    co_sleep(CO_MS(1));
    give(arg);
    wait_until(woken == 1);
}

Test(pthread_conditions, a_forked_child_signals_only_its_own_waiters) {
    SKIP_IN("tsan", "its runtime can deadlock in the child of a threaded process");
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_and_settle(pool, take, &stock);
    stCoRoutine_t *co = start_coroutine(take_with_hooks, &stock);
    cr_expect(succeeds_in_child(give_and_see_it_taken, &stock));
    co_release(co);
    give(&stock);
    result_of(task);
    co_pool_free(pool);
}

static mtx_t c11_mutex;
static cnd_t c11_cond;

static void *wait_c11(void *unused) {
    struct timespec end = time_in(CLOCK_REALTIME, 1);
    mtx_lock(&c11_mutex);
    expect_eq(cnd_timedwait(&c11_cond, &c11_mutex, &end), thrd_timedout);
    woken = 1;
    expect_eq(cnd_wait(&c11_cond, &c11_mutex), thrd_success);
    mtx_unlock(&c11_mutex);
    return unused;
}

Test(pthread_conditions, c11_conditions_park_too) {
    SKIP_IN("tsan", "it does not follow <threads.h>");
    mtx_init(&c11_mutex, mtx_plain);
    cnd_init(&c11_cond);
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_in(pool, wait_c11, NULL);
    wait_until(woken == 1);
    result_of(spawn_in(pool, return_arg, NULL));
    cnd_signal(&c11_cond);
    result_of(task);
    co_pool_free(pool);
}
