/* Deadlines, cancellation and shields, for every wait that they end. */
#include "tests/support/callers.h"

SUITE(deadlines);

enum wait { SLEEP, RECEIVE, SEND, SELECT, SEMAPHORE, CONDITION, TASK, READ, POLL, WAITS };

static co_chan_t *empty, *full;
static co_task_t *endless;
static int quiet[2];

static void prepare(void) {
    empty = int_chan(1);
    full = int_chan(1);
    send_one(full);
    endless = spawn_in(NULL, sleep_an_hour, NULL);
    unix_pair(quiet);
}

static int wait_on_cond(void) {
    static co_mutex_t mutex;
    static co_cond_t cond;
    co_mutex_lock(&mutex);
    int error = co_cond_wait(&cond, &mutex);
    co_mutex_unlock(&mutex);
    return error;
}

/* Waits for something that never comes, and returns the negative error. */
static int wait_in_vain(enum wait wait) {
    static co_sem_t sem;
    int item = 0;
    co_case_t cases[] = {{.chan = empty, .item = &item},
                         {.chan = full, .item = &item, .send = true}};
    struct pollfd input = {.fd = quiet[0], .events = POLLIN};
    switch (wait) {
    case SLEEP:
        return co_sleep(AN_HOUR);
    case RECEIVE:
        return co_chan_recv(empty, &item);
    case SEND:
        return co_chan_send(full, &item);
    case SELECT:
        return co_chan_select(cases, 2);
    case SEMAPHORE:
        return co_sem_wait(&sem);
    case CONDITION:
        return wait_on_cond();
    case TASK:
        return co_task_wait(endless);
    case READ:
        return co_read(quiet[0], &item, 1) < 0 ? -errno : 0;
    default:
        return co_poll(co_get_epoll_ct(), &input, 1, -1) < 0 ? -errno : 0;
    }
}

static void expect_every_wait_to_give(int error) {
    for (enum wait wait = 0; wait < WAITS; wait++) {
        int result = wait_in_vain(wait);
        cr_expect_eq(result, error, "wait %d gave %d, not %d", wait, result, error);
    }
}

static void *time_out_of_every_wait(void *arg) {
    for (enum wait wait = 0; wait < WAITS; wait++) {
        int64_t deadline = co_now() + CO_MS(1);
        co_set_deadline(deadline);
        cr_expect_eq(wait_in_vain(wait), -ETIMEDOUT, "wait %d", wait);
        cr_expect_geq(co_now(), deadline, "wait %d", wait);
    }
    expect_every_wait_to_give(-ETIMEDOUT);
    cr_expect_not(co_cancelled());
    return arg;
}

Test(deadlines, a_deadline_ends_every_wait_of_every_caller_and_is_sticky) {
    prepare();
    run_as_every_caller(time_out_of_every_wait, NULL);
}

static void *be_cancelled_in(void *wait) {
    cr_expect_eq(wait_in_vain((enum wait)as_number(wait)), -ECANCELED, "wait %d",
                 (int)as_number(wait));
    cr_expect(co_cancelled());
    expect_every_wait_to_give(-ECANCELED);
    co_set_deadline(1);
    expect_every_wait_to_give(-ECANCELED);
    return NULL;
}

Test(deadlines, cancellation_ends_every_wait_is_sticky_and_wins_over_a_deadline) {
    prepare();
    co_spawn_opts_t opts = {.pool = pool_of(1)};
    for (int i = 0; i < 2 * WAITS; i++) {
        opts.share_stack = i % 2;
        co_task_t *task = spawn_parked(opts, be_cancelled_in, as_pointer(i / 2));
        co_cancel(task);
        result_of(task);
    }
    co_pool_free(opts.pool);
}

CALLER_TEST(deadlines, set_and_limit_return_the_previous_one_and_limit_only_shortens) {
    expect_eq(co_limit_deadline(500), CO_NEVER);
    expect_eq(co_limit_deadline(900), 500);
    expect_eq(co_limit_deadline(CO_NEVER), 500);
    expect_eq(co_limit_deadline(100), 500);
    expect_eq(co_set_deadline(900), 100);
    expect_eq(co_set_deadline(CO_NEVER), 900);
    expect_eq(co_sleep(1000), 0);
}

CALLER_TEST(deadlines, zero_and_negative_deadlines_have_passed) {
    co_set_deadline(0);
    expect_eq(co_sleep(AN_HOUR), -ETIMEDOUT);
    co_set_deadline(INT64_MIN);
    expect_eq(co_sleep(AN_HOUR), -ETIMEDOUT);
}

Test(deadlines, a_deadline_belongs_to_one_coroutine) {
    co_set_deadline(1);
    struct call call;
    call_start(&call, sleep_for_ms, as_pointer(1));
    expect_eq(co_set_deadline(CO_NEVER), 1);
    expect_eq(call_finish(&call), 0);
}

static void pass_items_at_once(void) {
    co_chan_t *chan = int_chan(1);
    for (int i = 0; i < 32; i++) {
        expect_eq(as_number(send_one(chan)), 0);
        expect_eq(as_number(receive_int(chan)), 1);
    }
    co_chan_free(chan);
}

TASK_TEST(deadlines, at_least_64_calls_that_can_finish_at_once_do) {
    for (int head_start = 0; head_start < 200; head_start++) {
        co_sem_t sem = {0};
        co_set_deadline(CO_NEVER);
        co_sem_post(&sem, (unsigned)head_start);
        for (int i = 0; i < head_start; i++)
            expect_eq(co_sem_wait(&sem), 0);
        co_set_deadline(1);
        pass_items_at_once();
    }
}

static void *read_without_end(void *arg) {
    co_chan_t *chan = int_chan(1);
    int error;
    for (int sent = 0, got; !(error = co_chan_send(chan, &sent)); sent++) {
        if ((error = co_chan_recv(chan, &got)))
            break;
        require(got == sent);
    }
    (void)arg;
    co_chan_free(chan);
    return as_pointer(error);
}

CALLER_TEST(deadlines, a_reader_whose_source_never_runs_dry_stops_at_its_deadline) {
    co_set_deadline(co_now() + CO_MS(2));
    expect_eq(as_number(read_without_end(NULL)), -ETIMEDOUT);
}

Test(deadlines, a_reader_whose_source_never_runs_dry_can_be_cancelled) {
    co_task_t *task = spawn_parked((co_spawn_opts_t){0}, read_without_end, NULL);
    co_cancel(task);
    expect_eq(result_of(task), -ECANCELED);
}

TASK_TEST(deadlines, a_wait_that_has_taken_effect_reports_success) {
    co_chan_t *chan = int_chan(0);
    co_task_t *task = spawn_parked((co_spawn_opts_t){.env = co_env_id()}, receive_int, chan);
    expect_eq(co_chan_try_send(chan, &(int){7}), 0);
    co_cancel(task);
    expect_eq(result_of(task), 7);
    co_chan_free(chan);
}

static void *clean_up_under_shields(void *arg) {
    expect_eq(co_sleep(AN_HOUR), -ECANCELED);
    co_set_deadline(5);
    int64_t outer = co_shield_begin();
    expect_eq(outer, 5);
    cr_expect(co_cancelled());
    expect_eq(co_sleep(CO_MS(1)), 0);
    int64_t inner = co_shield_begin();
    expect_eq(inner, CO_NEVER);
    co_shield_end(inner);
    expect_eq(co_sleep(CO_MS(1)), 0);
    co_set_deadline(co_now() + CO_MS(1));
    expect_eq(co_sleep(AN_HOUR), -ETIMEDOUT);
    co_shield_end(outer);
    expect_eq(co_sleep(AN_HOUR), -ECANCELED);
    expect_eq(co_set_deadline(CO_NEVER), 5);
    return arg;
}

Test(deadlines, shields_nest_hold_off_cancellation_and_restore_the_deadline) {
    co_task_t *task = spawn_in(NULL, clean_up_under_shields, NULL);
    co_cancel(task);
    result_of(task);
}

static void *wait_under_a_shield(void *sem) {
    int64_t deadline = co_shield_begin();
    expect_eq(co_sem_wait(sem), 0);
    co_shield_end(deadline);
    return sleep_an_hour(NULL);
}

Test(deadlines, a_cancel_that_arrives_under_a_shield_acts_after_it) {
    co_sem_t sem = {0};
    co_task_t *task = spawn_parked((co_spawn_opts_t){0}, wait_under_a_shield, &sem);
    co_cancel(task);
    co_sleep(CO_MS(3));
    co_sem_post(&sem, 1);
    expect_eq(result_of(task), -ECANCELED);
}

static void *retry_for_50_ms(void *arg) {
    co_set_deadline(1);
    intptr_t tries = 0;
    for (int64_t end = co_now() + CO_MS(50); co_now() < end; tries++)
        require(co_sem_wait(arg) == -ETIMEDOUT);
    return as_pointer(tries);
}

Test(deadlines, waits_that_keep_failing_do_not_burn_a_core) {
    static co_sem_t sem;
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++) {
        intptr_t tries = join_thread(start_caller(kind, retry_for_50_ms, &sem));
        cr_expect_lt(tries, 20000, "caller %d tried %d times", kind, (int)tries);
    }
}
