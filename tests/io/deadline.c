/* What ends a blocking call, and what must not. */
#include "tests/io/calls.h"

SUITE(io_deadline);

static void expect_error(const struct attempt *attempt, int error) {
    cr_expect(attempt->done && attempt->error == error, "%s gave %d, not %d", attempt->call->name,
              attempt->error, error);
}

static void expect_still_waiting_then_release(struct attempt *attempt, co_task_t *task) {
    cr_expect(!attempt->done, "%s did not wait", attempt->call->name);
    attempt->call->release(attempt->fds);
    result_of(task);
    expect_error(attempt, 0);
}

Test(io_deadline, every_call_parks_until_it_can_finish_on_either_kind_of_stack) {
    NEEDS_HOOKS();
    co_pool_t *pool = pool_of(1);
    for (int shared = 0; shared < 2; shared++) {
        EACH_CALL(call) {
            struct attempt attempt;
            if (!call->release)
                continue;
            attempt_prepare(&attempt, call);
            expect_still_waiting_then_release(&attempt, attempt_spawn(&attempt, pool, shared));
        }
    }
    co_pool_free(pool);
}

/* `error` is ETIMEDOUT or ECANCELED, and says how each call is interrupted. */
static void interrupt_every_call(int error) {
    NEEDS_HOOKS();
    co_pool_t *pool = pool_of(1);
    EACH_CALL(call) {
        struct attempt attempt;
        attempt_prepare(&attempt, call);
        attempt.deadline = error == ETIMEDOUT ? co_now() + CO_MS(3) : 0;
        co_task_t *task = attempt_spawn(&attempt, pool, false);
        if (error == ECANCELED)
            co_cancel(task);
        if (call->endings & ENDS_BY_DEADLINE) {
            result_of(task);
            expect_error(&attempt, error);
            cr_expect(co_now() >= attempt.deadline);
        } else {
            wait_until(co_now() > attempt.deadline);
            let_worker_run(pool, 0);
            expect_still_waiting_then_release(&attempt, task);
        }
    }
    co_pool_free(pool);
}

Test(io_deadline, a_deadline_ends_only_the_calls_whose_callers_can_handle_it) {
    interrupt_every_call(ETIMEDOUT);
}

Test(io_deadline, cancellation_ends_the_same_calls) {
    interrupt_every_call(ECANCELED);
}

Test(io_deadline, a_call_that_can_finish_does_so_after_the_deadline) {
    NEEDS_HOOKS();
    co_pool_t *pool = pool_of(1);
    EACH_CALL(call) {
        struct attempt attempt;
        if (!call->release)
            continue;
        attempt_prepare(&attempt, call);
        call->release(attempt.fds);
        if (call->prepare == tcp_pair || strstr(call->name, "terminal") ||
            strstr(call->name, "accept")) /* these get there a moment later */
            poll(&(struct pollfd){.fd = attempt.fds[0], .events = POLLIN}, 1, -1);
        attempt.deadline = 1;
        result_of(attempt_spawn(&attempt, pool, false));
        expect_error(&attempt, 0);
    }
    co_pool_free(pool);
}

static void *read_late_after_a_short_read(void *arg) {
    int *fds = arg;
    char bytes[8];
    expect_eq(co_poll(NULL, &(struct pollfd){.fd = fds[0], .events = POLLIN}, 1, 1), 0);
    expect_eq(co_write(fds[1], "a", 1), 1);
    expect_eq(co_read(fds[0], bytes, sizeof bytes), 1);
    expect_eq(co_write(fds[1], "bc", 2), 2);
    while (recv(fds[0], bytes, 1, MSG_PEEK | MSG_DONTWAIT) < 0)
        continue;
    co_set_deadline(1);
    expect_eq(co_read(fds[0], bytes, sizeof bytes), 2);
    expect_eq(co_read(fds[0], bytes, sizeof bytes), -1);
    expect_eq(errno, ETIMEDOUT);
    return NULL;
}

Test(io_deadline, a_late_read_gets_data_that_the_loop_has_not_heard_of) {
    int fds[2];
    tcp_pair(fds);
    run_as_task(read_late_after_a_short_read, fds);
}

static void *write_more_than_fits(void *arg) {
    static char bytes[1 << 22];
    co_set_deadline(co_now() + CO_MS(5));
    ssize_t sent = co_write(*(int *)arg, bytes, sizeof bytes);
    cr_expect(sent > 0 && (size_t)sent < sizeof bytes);
    expect_eq(co_write(*(int *)arg, bytes, sizeof bytes), -1);
    expect_eq(errno, ETIMEDOUT);
    return as_pointer(sent);
}

Test(io_deadline, a_write_that_is_cut_short_reports_what_it_sent) {
    int fds[2];
    char block[4096];
    unix_pair(fds);
    intptr_t left = run_as_task(write_more_than_fits, fds);
    co_close(fds[0]);
    for (ssize_t got; (got = co_read(fds[1], block, sizeof block)) > 0;)
        left -= got;
    expect_eq(left, 0);
}

static void *use_a_file_late(void *unused) {
    FILE *file = tmpfile();
    char byte = 0;
    int done = 0;
    co_set_deadline(1);
    for (int i = 0; i < 1000; i++)
        done += co_write(fileno(file), &byte, 1) == 1;
    lseek(fileno(file), 0, SEEK_SET);
    while (co_read(fileno(file), &byte, 1) == 1)
        done++;
    expect_eq(done, 2000);
    expect_eq(fclose(file), 0);
    return unused;
}

Test(io_deadline, no_deadline_ends_a_call_on_a_file) {
    run_as_task(use_a_file_late, NULL);
}

Test(io_deadline, a_plain_thread_keeps_its_deadline_and_costs_no_fd) {
    int fds[2];
    char byte;
    tcp_pair(fds);
    int open = open_fd_count();
    int64_t deadline = co_now() + CO_MS(20);
    co_set_deadline(deadline);
    expect_eq(co_read(fds[0], &byte, 1), -1);
    expect_eq(errno, ETIMEDOUT);
    cr_expect(co_now() >= deadline);
    expect_eq(open_fd_count(), open);
}

Test(io_deadline, a_write_to_a_closed_peer_raises_no_sigpipe) {
    int fds[2];
    unix_pair(fds);
    co_close(fds[1]);
    expect_eq(co_write(fds[0], "a", 1), -1);
    expect_eq(errno, EPIPE);
}
