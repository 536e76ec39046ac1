/* What a switch must keep: errno and the rounding mode. */
#include "tests/support/callers.h"

#include <fenv.h>

SUITE(own_state);

static void switch_in_every_way(int round) {
    if (round % 2)
        co_sched_yield();
    else
        co_sleep(1000);
}

static void *keep_errno(void *value) {
    for (int round = 0; round < 10; round++) {
        errno = (int)as_number(value);
        switch_in_every_way(round);
        int seen = errno;
        expect_eq(seen, as_number(value));
    }
    return NULL;
}

static void run_side_by_side(co_fn_t fn, intptr_t first, intptr_t second, intptr_t own) {
    struct call calls[2];
    call_start(&calls[0], fn, as_pointer(first));
    call_start(&calls[1], fn, as_pointer(second));
    fn(as_pointer(own));
    call_finish(&calls[0]);
    call_finish(&calls[1]);
}

Test(own_state, each_coroutine_sees_its_own_errno_across_a_wait) {
    run_side_by_side(keep_errno, EDOM, ERANGE, EILSEQ);
}

static double third_of(double number) {
    volatile double dividend = number;
    volatile double quotient = dividend / 3;
    return quotient;
}

static void *keep_rounding(void *mode) {
    fesetround((int)as_number(mode));
    double up = third_of(1), down = third_of(-1);
    for (int round = 0; round < 10; round++) {
        switch_in_every_way(round);
        expect_eq(fegetround(), as_number(mode));
        cr_expect(third_of(1) == up && third_of(-1) == down);
    }
    return NULL;
}

Test(own_state, each_coroutine_sees_its_own_rounding_mode) {
    run_side_by_side(keep_rounding, FE_UPWARD, FE_DOWNWARD, FE_TONEAREST);
}

static void *swap_rounding(void *arg) {
    (void)arg;
    int before = fegetround();
    fesetround(FE_UPWARD);
    return as_pointer(before);
}

TASK_TEST(own_state, a_task_does_not_inherit_the_rounding_mode_of_the_one_before) {
    co_task_t *tasks[10];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = spawn_in(NULL, swap_rounding, NULL);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        expect_eq(result_of(tasks[i]), FE_TONEAREST);
}
