/* Waiting on several channels. */
#include "tests/support/callers.h"

SUITE(chan_select);

enum { MOST = 70 };

static co_case_t cases[MOST];
static int items[MOST];
static size_t case_count;

static void make_cases(size_t count, size_t capacity) {
    case_count = count;
    for (size_t i = 0; i < count; i++)
        cases[i] = (co_case_t){.chan = int_chan(capacity), .item = &items[i], .result = 1};
}

static int select_now(void) {
    return co_chan_select(cases, case_count);
}

static void *run_select(void *unused) {
    (void)unused;
    return as_pointer(select_now());
}

Test(chan_select, it_sleeps_until_one_case_is_ready_and_withdraws_the_others) {
    make_cases(MOST, 0);
    for (int ready = 0; ready < MOST; ready += 23) {
        struct call call;
        call_start(&call, run_select, NULL);
        settle();
        cr_expect_not(call.done);
        expect_eq(co_chan_try_send(cases[ready].chan, &(int){ready + 100}), 0);
        for (int i = 0; i < MOST; i++)
            expect_eq(co_chan_try_send(cases[i].chan, &i), -EAGAIN);
        expect_eq(call_finish(&call), ready);
        expect_eq(cases[ready].result, 0);
        expect_eq(items[ready], ready + 100);
    }
}

Test(chan_select, a_send_case_happens_when_a_receiver_comes) {
    make_cases(2, 0);
    cases[1].send = true;
    items[1] = 42;
    struct call call;
    call_start(&call, run_select, NULL);
    expect_eq(as_number(receive_int(cases[1].chan)), 42);
    expect_eq(call_finish(&call), 1);
    expect_eq(cases[1].result, 0);
}

Test(chan_select, exactly_one_of_several_ready_cases_happens) {
    make_cases(4, 1);
    for (int i = 0; i < 4; i++)
        cases[i].send = true;
    int chosen = select_now();
    for (int i = 0; i < 4; i++)
        expect_eq(co_chan_try_recv(cases[i].chan, &(int){0}), i == chosen ? 0 : -EAGAIN);
}

Test(chan_select, it_is_fair_among_ready_cases_wherever_they_stand) {
    enum { ROUNDS = 3000 };
    static const int ready[] = {0, 1, 7};
    int chosen[8] = {0};
    make_cases(8, 1);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < COUNT_OF(ready); i++)
            co_chan_try_send(cases[ready[i]].chan, &round);
        int index = select_now();
        cr_assert_geq(index, 0);
        chosen[index]++;
    }
    for (size_t i = 0; i < COUNT_OF(ready); i++)
        cr_expect_gt(chosen[ready[i]], ROUNDS / 4, "case %d: %d times", ready[i], chosen[ready[i]]);
}

Test(chan_select, it_skips_null_channels) {
    make_cases(1, 1);
    cases[2] = cases[0];
    cases[0].chan = NULL;
    case_count = 4;
    send_one(cases[2].chan);
    expect_eq(select_now(), 2);
}

CALLER_TEST(chan_select, with_nothing_to_wait_for_it_waits_for_the_deadline) {
    co_set_deadline(co_now() + CO_MS(1));
    expect_eq(co_chan_select(cases, 3), -ETIMEDOUT);
}

Test(chan_select, a_closed_channel_is_ready_with_epipe) {
    make_cases(3, 0);
    struct call call;
    call_start(&call, run_select, NULL);
    co_chan_close(cases[1].chan);
    expect_eq(call_finish(&call), 1);
    expect_eq(cases[1].result, -EPIPE);
    for (int send = 0; send < 2; send++) {
        cases[1].send = send;
        cases[1].result = 0;
        expect_eq(select_now(), 1);
        expect_eq(cases[1].result, -EPIPE);
    }
}

Test(chan_select, it_never_meets_itself_on_one_channel) {
    make_cases(1, 0);
    cases[2] = cases[1] = cases[0];
    cases[1].send = true;
    case_count = 3;
    struct call call;
    call_start(&call, run_select, NULL);
    cr_expect_not(call.done);
    expect_eq(co_chan_try_recv(cases[0].chan, &(int){0}), 0);
    expect_eq(call_finish(&call), 1);
    expect_eq(co_chan_try_send(cases[0].chan, &(int){0}), -EAGAIN);
}

static void *select_crosswise(void *first) {
    int own = (int)as_number(first), item = 0;
    intptr_t sends = 0;
    co_case_t both[] = {{.chan = cases[own].chan, .item = &item, .send = true},
                        {.chan = cases[!own].chan, .item = &item}};
    for (int i = scaled(5000); i > 0; i--)
        sends += co_chan_select(both, 2) == 0;
    return as_pointer(sends);
}

Test(chan_select, two_selects_in_opposite_order_always_agree) {
    make_cases(2, 0);
    pthread_t first = start_caller(AS_TASK, select_crosswise, as_pointer(0));
    pthread_t second = start_caller(AS_THREAD, select_crosswise, as_pointer(1));
    expect_eq(join_thread(first) + join_thread(second), scaled(5000));
}
