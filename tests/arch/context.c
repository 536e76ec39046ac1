/* The bare switch, with no runtime around it. */
#include "arch/context.h"
#include "tests/support/support.h"

#include <execinfo.h>
#include <fenv.h>
#include <sys/mman.h>
#include <sys/time.h>

static void skip_if_watched(void) {
    SKIP_IN("asan tsan valgrind", "a bare switch is not announced to the tool");
}

TestSuite(context, .timeout = SUITE_TIMEOUT, .init = skip_if_watched);

enum { STACK_SIZE = 64 * 1024, MOST_FRAMES = 32 };

static _Alignas(16) char stack[STACK_SIZE], scratch[STACK_SIZE];
static struct side {
    void *context;
    int result;
} outer, inner;

static int enter(int result) {
    inner.result = result;
    return cp_context_switch(&outer.context, &inner.context);
}

static int leave(int result) {
    outer.result = result;
    return cp_context_switch(&inner.context, &outer.context);
}

static void give_result(void *result) {
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    require(frame - (uintptr_t)scratch < STACK_SIZE);
    outer.result = *(int *)result;
}

static int leave_via_scratch(int result) {
    return cp_context_switch_via(&inner.context, &outer.context, scratch + STACK_SIZE, give_result,
                                 &result);
}

static void start(void (*entry)(void *), void *arg) {
    inner.context = cp_context_make(stack + STACK_SIZE, entry, arg);
}

static void count_up(void *first) {
    for (int n = *(int *)first;;)
        n = leave_via_scratch(leave(n) + 1) + 1;
}

Test(context, passes_its_argument_and_results) {
    start(count_up, &(int){7});
    expect_eq(enter(0), 7);
    expect_eq(enter(-100), -99);
    expect_eq(enter(200), 201);
}

static void report_alignment(void *arg) {
    (void)arg;
    _Alignas(16) char local[16];
    char *volatile address = local;
    leave((int)((uintptr_t)address % 16));
}

Test(context, starts_on_an_aligned_stack) {
    start(report_alignment, NULL);
    expect_eq(enter(0), 0);
}

#define EACH_SLOT(op)                                                                              \
    op(0) op(1) op(2) op(3) op(4) op(5) op(6) op(7) op(8) op(9) op(10) op(11) op(12) op(13)
#define FILL(n) words[n] = seed + (n), reals[n] = seed - (n);
#define HOLD(n)                                                                                    \
    uintptr_t word##n = words[n];                                                                  \
    double real##n = reals[n];
#define COMPARE(n) lost += (word##n != words[n]) + (real##n != reals[n]);

/* Holds more values over a switch than there are callee-saved registers, so the compiler fills them
 * all. Returns how many changed. */
__attribute__((noinline)) static int values_lost(int seed, int (*switch_away)(int)) {
    volatile uintptr_t words[14];
    volatile double reals[14];
    EACH_SLOT(FILL)
    EACH_SLOT(HOLD)
    switch_away(0);
    int lost = 0;
    EACH_SLOT(COMPARE)
    return lost;
}

static void hold_values(void *arg) {
    (void)arg;
    int lost = values_lost(1000, leave);
    lost += values_lost(2000, leave_via_scratch);
    leave(lost);
}

Test(context, keeps_callee_saved_registers) {
    start(hold_values, NULL);
    expect_eq(values_lost(3000, enter), 0);
    expect_eq(values_lost(4000, enter), 0);
    expect_eq(enter(0), 0);
}

/* On x86, fegetround reads the x87 unit alone, so also see what arithmetic does. */
static bool rounds(int mode) {
    volatile double one = 1, tiny = 1e-30;
    volatile double above = one + tiny, below = one - tiny;
    return fegetround() == mode && (above > 1) == (mode == FE_UPWARD) &&
           (below < 1) == (mode == FE_DOWNWARD);
}

static void round_down(void *arg) {
    (void)arg;
    bool inherited = rounds(FE_UPWARD);
    fesetround(FE_DOWNWARD);
    leave(inherited);
    leave_via_scratch(rounds(FE_DOWNWARD));
    cp_context_reset_fp();
    leave(rounds(FE_TONEAREST));
}

Test(context, has_its_own_rounding_mode) {
    fesetround(FE_UPWARD);
    start(round_down, NULL);
    for (int step = 0; step < 3; step++) {
        cr_expect(enter(0), "step %d", step);
        cr_expect(rounds(FE_UPWARD), "step %d", step);
    }
}

struct trace {
    void *frames[MOST_FRAMES];
    int depth;
};

__attribute__((noinline)) static void trace_and_leave(struct trace *trace) {
    trace->depth = backtrace(trace->frames, MOST_FRAMES);
    require(leave(0) == 0);
}

static void park_two_deep(void *trace) {
    trace_and_leave(trace);
    abort();
}

Test(context, unwinds_to_its_first_frame) {
    struct trace running;
    start(park_two_deep, &running);
    enter(0);
    cr_assert(running.depth >= 3 && running.depth <= 4, "%d frames", running.depth);
}

static atomic_int samples, traces;

static void sample(int number) {
    (void)number;
    void *frames[MOST_FRAMES];
    traces += backtrace(frames, MOST_FRAMES) > 0;
    samples++;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 30}, NULL);
}

static void do_nothing(void *arg) {
    (void)arg;
}

static void keep_leaving_via(void *top) {
    for (;;)
        cp_context_switch_via(&inner.context, &outer.context, top, do_nothing, NULL);
}

Test(context, a_signal_unwinds_nothing_above_the_scratch_stack) {
    char *room = mmap(NULL, 2 * STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(room != MAP_FAILED && mprotect(room, STACK_SIZE, PROT_READ | PROT_WRITE) == 0);
    start(keep_leaving_via, room + STACK_SIZE);
    (void)signal(SIGALRM, SIG_IGN); /* binds it now: aarch64's lazy binding cannot be unwound */
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = sample}, NULL);
    sample(0); /* the first backtrace loads the unwinder, which a handler must not */
    while (samples < 5000)
        enter(0);
    (void)signal(SIGALRM, SIG_IGN);
    expect_eq(traces, samples);
}
