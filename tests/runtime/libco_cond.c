/* libco's condition variable. */
#include "tests/support/callers.h"

SUITE(libco_cond);

static stCoCond_t *cond;

static void *wait_and_trace(void *letter) {
    expect_eq(co_cond_timedwait(cond, as_number(letter) % 2 ? 0 : -1), 0);
    return trace_arg(letter);
}

static void start_waiters(struct call calls[3]) {
    cond = co_cond_alloc();
    for (int i = 0; i < 3; i++)
        call_start(&calls[i], wait_and_trace, as_pointer('a' + i));
}

Test(libco_cond, signal_wakes_the_oldest_waiter_later_from_the_loop) {
    struct call calls[3];
    start_waiters(calls);
    co_sleep(CO_MS(5));
    for (int i = 0; i < 3; i++) {
        expect_eq(co_cond_signal(cond), 0);
        trace('-');
        settle();
    }
    expect_trace("-a-b-c");
    for (int i = 0; i < 3; i++)
        call_finish(&calls[i]);
    expect_eq(co_cond_free(cond), 0);
}

Test(libco_cond, broadcast_wakes_all_in_order_and_the_cond_may_be_freed_at_once) {
    struct call calls[3];
    start_waiters(calls);
    expect_eq(co_cond_broadcast(cond), 0);
    expect_eq(co_cond_free(cond), 0);
    trace('-');
    for (int i = 0; i < 3; i++)
        call_finish(&calls[i]);
    expect_trace("-abc");
}

CALLER_TEST(libco_cond, a_signal_with_no_waiter_is_lost_and_a_timeout_gives_zero) {
    cond = co_cond_alloc();
    co_cond_signal(cond);
    co_cond_broadcast(cond);
    int64_t began = co_now();
    expect_eq(co_cond_timedwait(cond, 3), 0);
    cr_expect_geq(co_now() - began, CO_MS(3));
    co_cond_free(cond);
}

static void *wait_a_millisecond(void *arg) {
    co_cond_timedwait(cond, 1);
    return arg;
}

Test(libco_cond, a_waiter_that_timed_out_takes_no_signal) {
    cond = co_cond_alloc();
    struct call brief, patient;
    call_start(&brief, wait_a_millisecond, NULL);
    call_start(&patient, wait_and_trace, as_pointer('p'));
    call_finish(&brief);
    co_cond_signal(cond);
    call_finish(&patient);
    expect_trace("p");
    co_cond_free(cond);
}

static void *wait_and_report_thread(void *arg) {
    (void)arg;
    co_cond_timedwait(cond, 0);
    return as_pointer(gettid());
}

static void *signal_cond(void *arg) {
    co_cond_signal(cond);
    return arg;
}

Test(libco_cond, any_thread_may_signal_and_the_waiter_stays_on_its_own) {
    cond = co_cond_alloc();
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++) {
        struct call waiter;
        call_start(&waiter, wait_and_report_thread, NULL);
        pthread_t signaller = start_caller(kind, signal_cond, NULL);
        expect_eq(call_finish(&waiter), gettid());
        join_thread(signaller);
    }
    co_cond_free(cond);
}
