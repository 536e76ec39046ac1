/* An env inside a host's own loop: co_env_fd and co_env_step. */
#include "tests/support/callers.h"

#include <fcntl.h>

SUITE(host_loop);

static bool readable_within(int ms) {
    return poll(&(struct pollfd){.fd = co_env_fd(), .events = POLLIN}, 1, ms) == 1;
}

/* Steps only when the fd says so, and returns how many times that was. */
static int host_until_done(struct call *call) {
    int steps = 0;
    for (; !call->done; steps++) {
        require(readable_within(60000));
        require(co_env_step(0) >= 0);
    }
    return steps;
}

static void *nap_five_times(void *arg) {
    for (int i = 0; i < 5; i++)
        co_sleep(CO_MS(4));
    return arg;
}

Test(host_loop, the_fd_is_stable_close_on_exec_and_quiet_when_idle) {
    int fd = co_env_fd();
    cr_assert_geq(fd, 0);
    expect_eq(co_env_fd(), fd);
    cr_expect(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    stCoRoutine_t *sleeper = start_coroutine(sleep_an_hour, NULL);
    settle();
    cr_expect_not(readable_within(20));
    co_release(sleeper);
}

Test(host_loop, timers_make_the_fd_readable_without_spinning) {
    for (int round = 0; round < 2; round++) { /* armed before the fd exists, and after */
        struct call call;
        call_start(&call, nap_five_times, NULL);
        cr_expect_leq(host_until_done(&call), 20);
        call_finish(&call);
    }
}

Test(host_loop, a_timer_armed_between_steps_makes_the_fd_readable) {
    struct pollfd host = {.fd = co_env_fd(), .events = POLLIN};
    settle();
    struct call call;
    call_start(&call, nap_five_times, NULL);
    expect_eq(poll(&host, 1, 60000), 1);
    call_finish(&call);
}

static void *post(void *sem) {
    co_sem_post(sem, 1);
    return NULL;
}

Test(host_loop, a_wake_from_the_host_or_another_thread_makes_the_fd_readable) {
    struct pollfd host = {.fd = co_env_fd(), .events = POLLIN};
    co_sem_t sem = {0};
    for (int round = 0; round < 20; round++) {
        struct call call;
        call_start(&call, wait_on_sem, &sem);
        settle();
        if (round % 2)
            post(&sem);
        else
            join_thread(start_thread(post, &sem));
        expect_eq(poll(&host, 1, 0), 1);
        host_until_done(&call);
        call_finish(&call);
    }
}

Test(host_loop, input_makes_the_fd_readable) {
    int fds[2];
    tcp_pair(fds);
    struct call call;
    call_start(&call, receive_byte, as_pointer(fds[0]));
    settle();
    expect_eq(write(fds[1], "x", 1), 1);
    host_until_done(&call);
    expect_eq(call_finish(&call), 'x');
}

static void *yield_often(void *arg) {
    for (int i = scaled(100000); i > 0; i--)
        co_sched_yield();
    return arg;
}

Test(host_loop, a_step_returns_while_work_remains_and_the_fd_stays_readable) {
    struct call call;
    call_start(&call, yield_often, NULL);
    cr_expect_gt(host_until_done(&call), 1);
    call_finish(&call);
}

Test(host_loop, an_idle_step_waits_its_time) {
    int64_t began = co_now();
    expect_eq(co_env_step(CO_MS(10)), 0);
    cr_expect_geq(co_now() - began, CO_MS(10));
}

Test(host_loop, a_step_returns_once_it_has_run_something) {
    struct call call;
    call_start(&call, sleep_for_ms, as_pointer(5));
    cr_expect_geq(co_env_step(CO_NEVER), 0);
    cr_expect(call.done);
    call_finish(&call);
}

static co_env_id_t host_env;

static void *visit_host(void *arg) {
    (void)arg;
    co_env_id_t home = co_env_id();
    require(co_migrate(host_env) == 0);
    pid_t thread = gettid();
    trace('v');
    require(co_migrate(home) == 0);
    return as_pointer(thread);
}

Test(host_loop, a_task_can_visit_the_host_thread) {
    host_env = co_env_id();
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_in(pool, visit_host, NULL);
    while (readable_within(60000) && co_env_step(0) >= 0 && !*traced())
        continue;
    expect_trace("v");
    expect_eq(result_of(task), gettid());
    co_pool_free(pool);
}

Test(host_loop, one_step_that_may_wait_serves_a_hundred_ready_fds) {
    enum { READERS = 100 };
    static struct call calls[READERS];
    int fds[READERS][2];
    for (int i = 0; i < READERS; i++) {
        unix_pair(fds[i]);
        call_start(&calls[i], receive_byte, as_pointer(fds[i][0]));
    }
    for (int i = 0; i < READERS; i++)
        expect_eq(write(fds[i][1], "x", 1), 1);
    expect_eq(co_env_step(AN_HOUR), 0);
    for (int i = 0; i < READERS; i++)
        cr_expect(calls[i].done, "reader %d was not served", i);
    for (int i = 0; i < READERS; i++)
        expect_eq(call_finish(&calls[i]), 'x');
}
