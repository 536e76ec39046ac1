/* POSIX semaphores among coroutines, threads, signal handlers and processes. */
#include "tests/hook/neighbours.h"

#include <fcntl.h>
#include <semaphore.h>

SUITE(posix_semaphores);

static sem_t ping, pong;
static atomic_int taken;

static void *take(void *sem) {
    co_enable_hook_sys();
    expect_eq(sem_wait(sem), 0);
    taken++;
    return NULL;
}

static void post(void *sem) {
    require(sem_post(sem) == 0);
}

static void *answer(void *times) {
    for (int i = 0; i < as_number(times); i++) {
        require(sem_wait(&ping) == 0);
        taken++;
        post(&pong);
    }
    return NULL;
}

static void *call(void *times) {
    for (int i = 0; i < as_number(times); i++) {
        post(&ping);
        require(sem_wait(&pong) == 0);
    }
    return NULL;
}

Test(posix_semaphores, no_post_is_lost_among_coroutines_and_threads) {
    void *times = as_pointer(scaled(1000));
    sem_init(&ping, 0, 0);
    sem_init(&pong, 0, 0);
    co_pool_t *pool = pool_of(2);
    co_task_t *tasks[8];
    for (int i = 0; i < 8; i++)
        tasks[i] = spawn_on(pool, i % 2, i < 4 ? answer : call, times);
    pthread_t thread = start_thread(answer, times);
    call(times);
    join_thread(thread);
    for (int i = 0; i < 8; i++)
        result_of(tasks[i]);
    expect_eq(taken, 5 * as_number(times));
    co_pool_free(pool);
}

Test(posix_semaphores, many_waiters_cost_no_threads_and_each_post_frees_one) {
    sem_init(&ping, 0, 0);
    stCoRoutine_t *waiters[100] = {start_coroutine(take, &ping)};
    int threads = thread_count();
    for (int i = 1; i < 100; i++)
        waiters[i] = start_coroutine(take, &ping);
    expect_eq(thread_count(), threads);
    co_release(waiters[0]);
    for (int i = 0; i < 98; i++)
        post(&ping);
    wait_until(taken == 98);
    post(&ping);
    wait_until(taken == 99);
    expect_eq(sem_trywait(&ping), -1);
    for (int i = 1; i < 100; i++)
        co_release(waiters[i]);
}

static void post_ping(int signal) {
    (void)signal;
    sem_post(&ping);
}

static void *name_thread_and_answer(void *thread) {
    *(_Atomic pthread_t *)thread = pthread_self();
    return answer(as_pointer(scaled(1000)));
}

Test(posix_semaphores, a_signal_handler_on_the_waiters_own_thread_may_post) {
    SKIP_IN("tsan", "it holds signals back from a thread that is in a raw system call");
    sem_init(&ping, 0, 0);
    sem_init(&pong, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = post_ping}, NULL);
    static _Atomic pthread_t worker;
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_and_settle(pool, name_thread_and_answer, (void *)&worker);
    for (int i = 0; i < scaled(1000); i++) {
        pthread_kill(worker, SIGUSR1);
        expect_eq(sem_wait(&pong), 0);
    }
    result_of(task);
    co_pool_free(pool);
}

static void time_out(sem_t *sem) {
    struct timespec end = time_in(CLOCK_REALTIME, 10);
    cr_expect(sem_timedwait(sem, &end) == -1 && errno == ETIMEDOUT);
    cr_expect(has_come(CLOCK_REALTIME, end));
    end = time_in(CLOCK_MONOTONIC, 10);
    cr_expect(sem_clockwait(sem, CLOCK_MONOTONIC, &end) == -1 && errno == ETIMEDOUT);
    cr_expect(has_come(CLOCK_MONOTONIC, end));
    cr_expect(sem_timedwait(sem, &(struct timespec){0, -1}) == -1 && errno == EINVAL);
    post(sem);
    expect_eq(sem_timedwait(sem, &(struct timespec){0, 0}), 0);
}

static void *time_out_both_kinds(void *unused) {
    co_set_deadline(1); /* which these waits ignore */
    sem_init(&ping, 0, 0);
    sem_init(&pong, 1, 0);
    expect_parking(true, time_out(&ping));
    time_out(&pong);
    return unused;
}

Test(posix_semaphores, a_timed_wait_follows_its_clock) {
    run_as_task(time_out_both_kinds, NULL);
}

static void take_from_child(sem_t *sem) {
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_and_settle(pool, take, sem);
    cr_expect(succeeds_in_child(post, sem));
    result_of(task);
    co_pool_free(pool);
}

Test(posix_semaphores, another_process_can_post) {
    sem_t *sem = shared_memory(sizeof *sem);
    sem_init(sem, 1, 0);
    take_from_child(sem);

    char name[32];
    (void)snprintf(name, sizeof name, "/copool-test-%d", (int)getpid());
    sem = sem_open(name, O_CREAT | O_EXCL, 0600, 0);
    cr_assert_neq(sem, SEM_FAILED);
    sem_unlink(name);
    take_from_child(sem);
    sem_close(sem);
}

Test(posix_semaphores, a_released_waiter_takes_nothing_from_a_shared_one) {
    sem_init(&ping, 1, 0);
    co_release(start_coroutine(take, &ping));
    post(&ping);
    stCoRoutine_t *co = start_coroutine(take, &ping);
    wait_until(taken == 1);
    co_release(co);
}

Test(posix_semaphores, nor_does_one_that_is_reset) {
    sem_init(&ping, 1, 0);
    stCoRoutine_t *reset = start_coroutine(take, &ping);
    int threads = thread_count();
    co_reset(reset);
    post(&ping);
    wait_until(in_mode(SLOW_MODES) || thread_count() < threads); /* its stand-in has retired */
    stCoRoutine_t *co = start_coroutine(take, &ping);
    wait_until(taken == 1);
    co_release(co);
    co_release(reset);
}
