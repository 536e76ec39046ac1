#include "tests/diag/scene.h"

#include <sys/mman.h>
#include <sys/wait.h>

SUITE(overflow);

static volatile bool deeper = true;

FRAME static void *recurse(void *yield) {
    volatile char room[64] = {1};
    if (yield)
        co_yield_ct();
    return as_pointer(deeper ? as_number(recurse(yield)) + room[0] : 0);
}

FRAME static void *large_frame(void *unused) {
    char room[40 << 10];
    volatile char *volatile far_end = room; /* or clang keeps only the byte that is used */
    *far_end = 1;
    return *far_end ? unused : NULL;
}

static void ignore(int signal) {
    (void)signal;
}

FRAME static void *recurse_with_signals(void *unused) {
    (void)signal(SIGUSR2, ignore);
    (void)raise(SIGUSR2);
    return as_pointer(deeper ? as_number(recurse_with_signals(unused)) * deeper + 1 : 0);
}

struct plan {
    co_fn_t fn;
    void *arg;
    const char *name;
    int stack_size;
    bool shared;
};

static void as_task(void *arg) {
    const struct plan *plan = arg;
    co_spawn_opts_t opts = {
        .name = plan->name, .stack_size = (size_t)plan->stack_size, .share_stack = plan->shared};
    result_of(spawn_with(opts, plan->fn, plan->arg));
}

static void as_coroutine(void *arg) {
    const struct plan *plan = arg;
    stCoRoutineAttr_t attr = {.stack_size = plan->stack_size};
    attr.share_stack = plan->shared ? co_alloc_sharestack(1, plan->stack_size) : NULL;
    stCoRoutine_t *co;
    require(co_create(&co, &attr, plan->fn, plan->arg) == 0);
    for (int i = 0; i < 10000; i++)
        co_resume(co);
}

/* `message` NULL: it must say nothing of an overflow. */
static void expect_segv(void (*run)(void *), struct plan plan, const char *message) {
    SKIP_IN("asan tsan valgrind", "the tool reports the fault itself");
    if (run == as_task)
        SKIP_IN("aarch64", "no threads in the child of a threaded process");
    struct child child = run_in_child(run, &plan);
    cr_expect(WIFSIGNALED(child.status) && WTERMSIG(child.status) == SIGSEGV, "%#x", child.status);
    cr_expect(message ? !!strstr(child.errors, message) : !strstr(child.errors, "overflow"), "%s",
              child.errors);
}

Test(overflow, by_recursion_names_the_task_its_size_and_the_variable) {
    expect_segv(as_task, (struct plan){recurse, .name = "parser"},
                "stack overflow: task \"parser\" has used up its stack of 128 KiB (131072 bytes). "
                "Raise COPOOL_STACK_SIZE");
}

Test(overflow, by_one_large_frame_is_caught) {
    expect_segv(as_task, (struct plan){large_frame, .stack_size = 16 << 10},
                "task large_frame() has used up its stack of 16 KiB");
    expect_segv(as_coroutine, (struct plan){large_frame, .stack_size = 16 << 10, .shared = true},
                "coroutine large_frame() has used up its share stack of 16 KiB");
}

Test(overflow, of_a_coroutine_names_the_attribute) {
    expect_segv(as_coroutine, (struct plan){recurse, .stack_size = 32 << 10},
                "coroutine recurse() has used up its stack of 32 KiB (32768 bytes). Raise "
                "stack_size in the stCoRoutineAttr_t");
}

Test(overflow, of_a_share_stack_names_what_sizes_it) {
    expect_segv(as_coroutine, (struct plan){recurse, .stack_size = 64 << 10, .shared = true},
                "share stack of 64 KiB (65536 bytes). Raise the stack_size given to "
                "co_alloc_sharestack");
    expect_segv(as_task, (struct plan){recurse, .name = "parser", .shared = true},
                "task \"parser\" has used up its share stack of 128 KiB (131072 bytes). Raise "
                "COPOOL_STACK_SIZE");
}

Test(overflow, inside_a_switch_names_the_coroutine_that_leaves) {
    for (int pages = 4; pages < 8; pages++) /* so that the guard meets each part of a frame */
        expect_segv(as_coroutine, (struct plan){recurse, "yield", .stack_size = pages << 12},
                    "coroutine recurse()");
}

Test(overflow, by_a_signals_frame_is_caught) {
    SKIP_IN("aarch64", "the emulator builds the frame itself");
    expect_segv(as_coroutine, (struct plan){recurse_with_signals, .stack_size = 32 << 10},
                "coroutine recurse_with_signals()");
}

static void *touch_forbidden_page(void *unused) {
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    return unused;
}

static void *raise_segv(void *unused) {
    (void)raise(SIGSEGV);
    return unused;
}

Test(overflow, other_faults_end_the_process_as_ever) {
    expect_segv(as_task, (struct plan){.fn = touch_forbidden_page}, NULL);
    expect_segv(as_task, (struct plan){.fn = raise_segv}, NULL);
}

static void (*segv_handler(void))(int) {
    struct sigaction action;
    require(sigaction(SIGSEGV, NULL, &action) == 0);
    return action.sa_handler;
}

static void *signal_stack(void) {
    stack_t stack;
    require(sigaltstack(NULL, &stack) == 0);
    return stack.ss_flags & SS_DISABLE ? NULL : stack.ss_sp;
}

Test(overflow, handler_and_stack_last_as_long_as_an_env) {
    SKIP_IN("asan tsan", "the tool has its own");
    cr_expect(segv_handler() == SIG_DFL && !signal_stack());
    co_init_curr_thread_env();
    co_pool_free(pool_of(1));
    cr_expect(segv_handler() != SIG_DFL && signal_stack());
    co_env_close();
    cr_expect(segv_handler() == SIG_DFL && !signal_stack());
}

Test(overflow, leaves_the_hosts_handler_alone) {
    void *stack = signal_stack();
    (void)signal(SIGSEGV, ignore);
    co_init_curr_thread_env();
    cr_expect(segv_handler() == ignore && signal_stack() == stack);
    co_env_close();
    cr_expect(segv_handler() == ignore);
}

Test(overflow, leaves_the_hosts_signal_stack_alone) {
    static char stack[64 << 10];
    require(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    co_init_curr_thread_env();
    cr_expect(signal_stack() == stack);
    co_env_close();
    cr_expect(signal_stack() == stack);
}
