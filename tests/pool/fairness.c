/* Nothing that keeps a worker busy starves its timers, its I/O, its inbox or its older tasks.
 * A timer's lateness is measured in the worker's CPU time, which load on the machine leaves alone.
 */
#include "tests/pool/no_unwind.h"
#include "tests/support/callers.h"

#include <sys/syscall.h>

SUITE(fairness);

static atomic_bool stop;
static atomic_int laps;
static co_group_t hogs;

/* The next tick, and the CPU time at which a hog first saw that it was due. */
static int64_t tick_due = CO_NEVER, overdue_since;

static bool goes_on(void) {
    laps = 1;
    if (!overdue_since && co_now() >= tick_due)
        overdue_since = thread_cpu_time();
    return !stop;
}

/* Most ticks, as a virtual machine may charge a thread for time that it never had. */
static void *expect_punctual_ticks(void *arg) {
    enum { TICKS = 9 };
    int64_t allowed = CO_MS(in_mode(SLOW_MODES " coverage") ? 100 : 4);
    int late = 0;
    for (int i = 0; i < TICKS; i++) {
        overdue_since = 0;
        tick_due = co_now() + CO_MS(10);
        expect_eq(co_sleep(CO_MS(10)), 0);
        late += overdue_since && thread_cpu_time() - overdue_since > allowed;
    }
    cr_expect_leq(late, TICKS / 2, "%d of %d ticks were late", late, TICKS);
    return arg;
}

struct hog {
    co_fn_t fn;
};

static void *spawn_older_task_and_hogs(void *arg) {
    co_task_t *older = spawn_in(NULL, return_arg, NULL);
    for (int i = 0; i < 2; i++)
        spawn_detached((co_spawn_opts_t){.group = &hogs}, ((struct hog *)arg)->fn, as_pointer(i));
    return older;
}

static void expect_progress_beside(co_fn_t hog) {
    co_spawn_opts_t opts = {.pool = pool_of(1)};
    int fds[2];
    unix_pair(fds);
    co_task_t *reader = spawn_parked(opts, receive_byte, as_pointer(fds[0]));
    co_task_t *sleeper = spawn_parked(opts, sleep_an_hour, NULL);
    co_task_t *older =
        as_pointer(result_of(spawn_with(opts, spawn_older_task_and_hogs, &(struct hog){hog})));
    wait_until(laps);
    result_of(older);
    result_of(spawn_with(opts, expect_punctual_ticks, NULL));
    expect_eq(write(fds[1], "x", 1), 1);
    expect_eq(result_of(reader), 'x');
    co_cancel(sleeper);
    expect_eq(result_of(sleeper), -ECANCELED);
    stop = true;
    co_group_cancel(&hogs);
    expect_eq(co_group_wait(&hogs), 0);
    co_pool_free(opts.pool);
}

static void *yield_loop(void *arg) {
    while (goes_on())
        co_sched_yield();
    return arg;
}

Test(fairness, a_yield_loop_starves_no_one) {
    expect_progress_beside(yield_loop);
}

static void *zero_sleep_loop(void *side) {
    while (goes_on())
        side ? co_sleep(0) : co_poll(co_get_epoll_ct(), NULL, 0, 0);
    return NULL;
}

Test(fairness, a_loop_of_empty_sleeps_starves_no_one) {
    expect_progress_beside(zero_sleep_loop);
}

static void *cond_ping_pong(void *arg) {
    static co_cond_t cond;
    while (co_cond_signal(&cond) == 0 && goes_on())
        co_cond_timedwait(&cond, 0);
    return arg;
}

Test(fairness, a_cond_ping_pong_starves_no_one) {
    expect_progress_beside(cond_ping_pong);
}

static co_chan_t *chan;

static void *channel_ping_pong(void *side) {
    while (goes_on())
        (side ? send_one : receive_int)(chan);
    return NULL;
}

Test(fairness, a_channel_ping_pong_starves_no_one) {
    chan = int_chan(0);
    expect_progress_beside(channel_ping_pong);
}

static void *ready_call_loop(void *side) {
    static co_sem_t sem;
    while (goes_on()) {
        co_sem_post(&sem, 1);
        if (side)
            co_sem_wait(&sem);
        else
            receive_int(chan);
    }
    return NULL;
}

Test(fairness, calls_that_never_have_to_wait_starve_no_one) {
    chan = int_chan(0);
    co_chan_close(chan);
    expect_progress_beside(ready_call_loop);
}

static void *failing_loop(void *arg) {
    co_set_deadline(1);
    while (goes_on())
        co_sleep(AN_HOUR);
    return arg;
}

Test(fairness, waits_that_keep_failing_starve_no_one) {
    expect_progress_beside(failing_loop);
}

static void *respawn(void *arg) {
    if (goes_on())
        spawn_detached((co_spawn_opts_t){.group = &hogs}, respawn, arg);
    return NULL;
}

Test(fairness, a_chain_of_spawns_starves_no_one) {
    expect_progress_beside(respawn);
}

static void *spawn_and_join_loop(void *arg) {
    while (goes_on())
        co_join(spawn_in(NULL, return_arg, NULL), NULL);
    return arg;
}

Test(fairness, a_spawn_and_join_loop_starves_no_one) {
    expect_progress_beside(spawn_and_join_loop);
}

static void *flood_own_socket(void *side) {
    int fds[2];
    char byte = 0;
    unix_pair(fds);
    co_write(fds[0], &byte, 1);
    while (goes_on()) {
        if (side)
            co_poll(co_get_epoll_ct(), &(struct pollfd){.fd = fds[1], .events = POLLIN}, 1, -1);
        else if (co_write(fds[0], &byte, 1) == 1)
            co_read(fds[1], &byte, 1);
    }
    return NULL;
}

Test(fairness, a_socket_that_is_always_ready_starves_no_one) {
    expect_progress_beside(flood_own_socket);
}

static int notices[2];
static atomic_int delivered;
static atomic_bool neighbour_ran;

static void send_notice(int signal) {
    (void)signal;
    delivered += write(notices[0], "x", 1) == 1;
}

static void block_the_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void *flood_with_a_caught_signal_blocked(void *side) {
    block_the_signal();
    return flood_own_socket(side);
}

Test(fairness, a_blocked_signal_is_not_taken_for_a_handler_that_runs) {
    SKIP_IN("tsan", "its handlers leave no signal frame to tell them by");
    (void)signal(SIGUSR1, send_notice);
    expect_progress_beside(flood_with_a_caught_signal_blocked);
}

static void *loop_late_without_unwind_tables(void *unused) {
    (void)unused;
    block_the_signal();
    co_set_deadline(1);
    return as_pointer(ready_calls_without_unwind_tables(10000));
}

Test(fairness, a_deadline_ends_a_loop_whose_stack_cannot_be_unwound) {
    SKIP_IN("tsan", "its handlers leave no signal frame to tell them by");
    (void)signal(SIGUSR1, send_notice);
    expect_eq(run_as_task(loop_late_without_unwind_tables, NULL), -ETIMEDOUT);
}

static void *note_run(void *arg) {
    neighbour_ran = true;
    return arg;
}

static void *take_signals_while_late(void *count) {
    char byte;
    co_task_t *neighbour = spawn_in(NULL, note_run, NULL);
    co_set_deadline(1);
    for (int i = 0; i < as_number(count); i++) {
        require(raise(SIGUSR1) == 0);
        (void)syscall(SYS_recvfrom, notices[1], &byte, 1, MSG_DONTWAIT, NULL, NULL);
    }
    cr_expect_not(neighbour_ran);
    co_detach(neighbour);
    return NULL;
}

Test(fairness, a_signal_handler_neither_switches_nor_meets_the_deadline_of_its_task) {
    enum { COUNT = 1000 };
    NEEDS_HOOKS();
    unix_pair(notices);
    (void)signal(SIGUSR1, send_notice);
    run_as_task(take_signals_while_late, as_pointer(COUNT));
    expect_eq(delivered, COUNT);
}
