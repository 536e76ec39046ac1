/* co_eventloop, and what co_poll has to do with the life cycle. */
#include "tests/support/callers.h"

#include <sys/resource.h>

SUITE(loop);

static int end_when_done(void *call) {
    return ((struct call *)call)->done ? -1 : 0;
}

static void *poll_for_ms(void *ms) {
    return as_pointer(co_poll(co_get_epoll_ct(), NULL, 0, (int)as_number(ms)));
}

static void *loop_until_a_nap_ends(void *arg) {
    struct call nap;
    call_start(&nap, poll_for_ms, as_pointer(3));
    co_eventloop(co_get_epoll_ct(), end_when_done, &nap);
    cr_expect(nap.done);
    expect_eq(call_finish(&nap), 0);
    return arg;
}

Test(loop, can_be_entered_again) {
    loop_until_a_nap_ends(NULL);
    loop_until_a_nap_ends(NULL);
}

Test(loop, can_be_entered_from_a_coroutine_or_a_task) {
    join_thread(start_caller(AS_COROUTINE, loop_until_a_nap_ends, NULL));
    join_thread(start_caller(AS_TASK, loop_until_a_nap_ends, NULL));
}

static int loop_inside(void *arg) {
    loop_until_a_nap_ends(arg);
    return -1;
}

Test(loop, can_be_entered_from_its_own_callback) {
    co_eventloop(co_get_epoll_ct(), loop_inside, NULL);
}

static int next_answer(void *calls) {
    static const int answers[] = {0, 1, -2, INT32_MIN, -1};
    return answers[(*(int *)calls)++];
}

Test(loop, only_minus_one_ends_it) {
    int calls = 0;
    co_eventloop(co_get_epoll_ct(), next_answer, &calls);
    expect_eq(calls, 5);
}

struct beat {
    int calls;
    int64_t last, shortest;
};

static int measure_beat(void *arg) {
    struct beat *beat = arg;
    int64_t now = co_now();
    if (++beat->calls > 2 && now - beat->last < beat->shortest)
        beat->shortest = now - beat->last;
    beat->last = now;
    return beat->calls == 50 ? -1 : 0;
}

Test(loop, an_idle_loop_calls_back_about_every_millisecond) {
    struct beat beat = {.shortest = CO_NEVER};
    int64_t began = co_now();
    co_eventloop(co_get_epoll_ct(), measure_beat, &beat);
    cr_expect_geq(co_now() - began, CO_MS(25));
    cr_expect_lt(beat.shortest, CO_MS(5));
}

static void *yield_for_ever(void *arg) {
    while (strlen(traced()) < 100) {
        trace('y');
        co_yield_ct();
    }
    return arg;
}

static int resume_until_three(void *co) {
    co_resume(co);
    return strlen(traced()) == 3 ? -1 : 0;
}

Test(loop, the_callback_may_resume_coroutines) {
    stCoRoutine_t *co = start_coroutine(yield_for_ever, NULL);
    co_eventloop(co_get_epoll_ct(), resume_until_three, co);
    expect_trace("yyy");
    co_release(co);
}

static void *exit_after_a_quiet_sleep(void *arg) {
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    co_sleep(CO_MS(100));
    getrusage(RUSAGE_THREAD, &after);
    require(after.ru_nvcsw - before.ru_nvcsw < 10);
    (void)fputs("slept quietly\n", stderr);
    _exit(1);
    return arg;
}

static void loop_for_ever(void *arg) {
    start_coroutine(exit_after_a_quiet_sleep, arg);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
}

Test(loop, without_a_callback_it_has_no_tick) {
    SKIP_IN("valgrind", "valgrind's own scheduler sleeps");
    cr_expect(dies_saying("slept quietly", loop_for_ever, NULL));
}

Test(loop, resuming_a_coroutine_in_poll_ends_that_wait_with_zero) {
    struct call call;
    call_start(&call, poll_for_ms, as_pointer(3600000));
    cr_expect_not(call.done);
    co_resume(call.co);
    cr_expect(call.done);
    expect_eq(call_finish(&call), 0);
}

CALLER_TEST(loop, poll_with_no_fds_sleeps_and_is_never_early) {
    for (int ms = 0; ms < 4; ms++) {
        int64_t began = co_now();
        expect_eq(co_poll(co_get_epoll_ct(), NULL, 0, ms), 0);
        cr_expect_geq(co_now() - began, CO_MS(ms));
    }
}

static void *wait_on_cond(void *cond) {
    trace('w');
    co_cond_timedwait(cond, 0);
    trace('W');
    return NULL;
}

Test(loop, resuming_a_woken_coroutine_runs_it_once) {
    co_cond_t cond = {0};
    stCoRoutine_t *co = start_coroutine(wait_on_cond, &cond);
    co_cond_signal(&cond);
    co_resume(co);
    settle();
    expect_trace("wW");
    co_release(co);
}

Test(loop, resuming_a_receiver_invents_no_item) {
    log_capture();
    co_chan_t *chan = int_chan(0);
    struct call call;
    call_start(&call, receive_int, chan);
    co_resume(call.co);
    expect_eq(co_chan_try_send(chan, &(int){7}), 0);
    expect_eq(call_finish(&call), 7);
    co_chan_free(chan);
}
