/* A profiler's signal may come at any instruction of a switch, and unwind from there. */
#include "tests/support/support.h"

#include <execinfo.h>
#include <sys/time.h>

SUITE(profiling);

static atomic_int samples;
static struct itimerval interval;

/* Each sample asks for the next, so the program gets on however slow a backtrace is. */
static void sample(int number) {
    (void)number;
    void *frames[64];
    require(backtrace(frames, COUNT_OF(frames)) > 1);
    samples++;
    setitimer(ITIMER_REAL, &interval, NULL);
}

static void *count_turns(void *total) {
    for (int turns = 1;; turns++) {
        *(int *)total = turns;
        co_yield_ct();
    }
    return NULL;
}

/* One coroutine has a stack of its own, and so have the other two unless `share` is given. */
static void switch_under_signals(stShareStack_t *share, int switches) {
    enum { COUNT = 3 };
    stCoRoutine_t *all[COUNT];
    int turns[COUNT], made = 0;
    for (int i = 0; i < COUNT; i++) {
        stCoRoutineAttr_t attr = {.stack_size = 128 * 1024, .share_stack = i ? share : NULL};
        require(co_create(&all[i], &attr, count_turns, &turns[i]) == 0);
    }
    interval.it_value.tv_usec = in_mode("tsan valgrind") ? 10000 : 30;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = sample, .sa_flags = SA_RESTART}, NULL);
    sample(0); /* the first backtrace loads the unwinder, which a handler must not */
    for (int least = scaled(2000); 2 * COUNT * made < switches || samples < least; made++)
        for (int i = 0; i < COUNT; i++)
            co_resume(all[i]);
    (void)signal(SIGALRM, SIG_IGN);
    for (int i = 0; i < COUNT; i++) {
        expect_eq(turns[i], made);
        co_release(all[i]);
    }
}

Test(profiling, backtraces_from_signals_survive_ten_million_switches) {
    switch_under_signals(NULL, scaled(10000000));
}

Test(profiling, backtraces_from_signals_survive_switches_on_a_share_stack) {
#ifdef __i386__
    if (!getenv("GLIBC_TUNABLES"))
        cr_skip_test("glibc's vector memcpy has wrong unwind data");
#endif
    stShareStack_t *share = co_alloc_sharestack(1, 128 * 1024);
    switch_under_signals(share, scaled(10000000));
    expect_eq(co_free_sharestack(share), 0);
}
