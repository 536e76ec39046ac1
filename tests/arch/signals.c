/* A profiler's signal may come at any instruction of a switch, and unwind from there. */
#include "tests/support/support.h"

#include <execinfo.h>
#include <sys/time.h>

SUITE(profiling);

static atomic_int samples;

/* Each sample asks for the next, so the program gets on however slow a backtrace is. */
static void sample(int number) {
    (void)number;
    void *frames[64];
    require(backtrace(frames, COUNT_OF(frames)) > 1);
    samples++;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 30}, NULL);
}

static void *count_turns(void *total) {
    for (int turns = 1;; turns++) {
        *(int *)total = turns;
        co_yield_ct();
    }
    return NULL;
}

static void switch_under_signals(stShareStack_t *share, int rounds) {
    SKIP_IN("tsan valgrind", "the tool holds signals back until a safe point");
    stCoRoutine_t *pair[2];
    int turns[2], made = 0;
    for (int i = 0; i < 2; i++) {
        stCoRoutineAttr_t attr = {.stack_size = 128 * 1024, .share_stack = share};
        require(co_create(&pair[i], &attr, count_turns, &turns[i]) == 0);
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = sample, .sa_flags = SA_RESTART}, NULL);
    sample(0); /* the first backtrace loads the unwinder, which a handler must not */
    for (; made < rounds || samples < scaled(2000); made++) {
        co_resume(pair[0]);
        co_resume(pair[1]);
    }
    (void)signal(SIGALRM, SIG_IGN);
    for (int i = 0; i < 2; i++) {
        expect_eq(turns[i], made);
        co_release(pair[i]);
    }
}

Test(profiling, backtraces_from_signals_survive_ten_million_switches) {
    switch_under_signals(NULL, scaled(2500000));
}

Test(profiling, backtraces_from_signals_survive_switches_on_a_share_stack) {
#ifdef __i386__
    if (!getenv("GLIBC_TUNABLES"))
        cr_skip_test("glibc's vector memcpy has wrong unwind data");
#endif
    stShareStack_t *share = co_alloc_sharestack(1, 128 * 1024);
    switch_under_signals(share, scaled(500000));
    expect_eq(co_free_sharestack(share), 0);
}
