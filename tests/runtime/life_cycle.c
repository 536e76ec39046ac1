/* Creating, resuming, resetting and releasing libco's coroutines. */
#include "tests/support/callers.h"

SUITE(life_cycle);

static void *yield_twice(void *arg) {
    trace('a');
    co_yield_ct();
    trace('b');
    co_yield_env(co_get_curr_thread_env());
    trace('c');
    return arg;
}

Test(life_cycle, create_does_not_run_the_function) {
    stCoRoutine_t *co;
    expect_eq(co_create(&co, NULL, yield_twice, NULL), 0);
    settle();
    co_free(co);
    expect_trace("");
}

Test(life_cycle, only_resume_continues_a_coroutine_that_yielded) {
    stCoRoutine_t *co = start_coroutine(yield_twice, NULL);
    for (int i = 0; i < 2; i++) {
        settle();
        trace('-');
        co_resume(co);
    }
    expect_trace("a-b-c");
    co_release(co);
}

static void *report_self(void *arg) {
    (void)arg;
    return co_self();
}

Test(life_cycle, self_is_null_until_there_is_an_env_and_then_stable) {
    expect_eq(co_sleep(1), 0);
    cr_expect_null(co_self());
    cr_expect_null(co_get_curr_thread_env());
    co_init_curr_thread_env();
    stCoRoutine_t *main_context = co_self();
    cr_expect_not_null(main_context);
    struct call call;
    call_start(&call, report_self, NULL);
    cr_expect_eq(as_pointer(call.result), call.co);
    call_finish(&call);
    cr_expect_eq(co_self(), main_context);
    cr_expect_eq(GetCurrThreadCo(), main_context);
}

static co_sem_t go_on;

static void *wait_between_traces(void *arg) {
    trace('w');
    expect_eq(co_sem_wait(&go_on), 0);
    trace('W');
    return arg;
}

static void *resume_a_waiter(void *arg) {
    stCoRoutine_t *inner = start_coroutine(wait_between_traces, NULL);
    trace('r');
    (void)arg;
    return inner;
}

Test(life_cycle, a_wait_gives_control_to_the_resumer_and_the_loop_continues_it) {
    struct call outer;
    call_start(&outer, resume_a_waiter, NULL);
    co_sem_post(&go_on, 1);
    trace('m');
    settle();
    expect_trace("wrmW");
    co_release(as_pointer(call_finish(&outer)));
}

TASK_TEST(life_cycle, a_task_may_resume_coroutines) {
    stCoRoutine_t *inner = resume_a_waiter(NULL);
    co_sem_post(&go_on, 1);
    wait_until(strchr(traced(), 'W'));
    expect_trace("wrW");
    co_release(inner);
}

static void *yield_naming(void *other) {
    co_yield(other);
    trace('y');
    return NULL;
}

Test(life_cycle, yield_suspends_the_caller_whatever_it_names) {
    stCoRoutine_t *other = start_coroutine(yield_twice, NULL);
    stCoRoutine_t *co = start_coroutine(yield_naming, other);
    trace('-');
    co_resume(co);
    expect_trace("a-y");
    co_release(co);
    co_release(other);
}

static void *wait_then_yield(void *arg) {
    co_sem_wait(&go_on);
    return yield_twice(arg);
}

Test(life_cycle, a_coroutine_that_the_loop_continued_may_yield) {
    stCoRoutine_t *co = start_coroutine(wait_then_yield, NULL);
    co_sem_post(&go_on, 1);
    settle();
    trace('-');
    co_resume(co);
    expect_trace("a-b");
    co_release(co);
}

static void *nest(void *depth) {
    if (as_number(depth) == 0)
        return NULL;
    struct call inner;
    call_start(&inner, nest, as_pointer(as_number(depth) - 1));
    return as_pointer(call_finish(&inner) + 1);
}

Test(life_cycle, nesting_has_no_limit) {
    int depth = 200 + scaled(2000);
    expect_eq(as_number(nest(as_pointer(depth))), depth);
}

Test(life_cycle, resuming_a_finished_coroutine_has_no_effect) {
    stCoRoutine_t *co = start_coroutine(trace_arg, as_pointer('x'));
    co_resume(co);
    co_resume(co);
    expect_trace("x");
    co_release(co);
}

static void *resume_self_and(void *resumer) {
    co_resume(co_self());
    co_resume(resumer);
    trace('s');
    return NULL;
}

Test(life_cycle, resuming_a_running_coroutine_has_no_effect) {
    log_capture();
    co_init_curr_thread_env();
    co_release(start_coroutine(resume_self_and, co_self()));
    trace('m');
    expect_trace("sm");
}

Test(life_cycle, reset_starts_again_from_the_top) {
    stCoRoutine_t *co = start_coroutine(yield_twice, NULL);
    co_reset(co);
    for (int i = 0; i < 3; i++)
        co_resume(co);
    co_reset(co);
    co_resume(co);
    expect_trace("aabca");
    co_release(co);
}

static void *trace_and_set_state(void *key) {
    trace(co_is_enable_sys_hook() ? 'H' : 'h');
    trace(co_getspecific(*(pthread_key_t *)key) ? 'S' : 's');
    co_enable_hook_sys();
    co_setspecific(*(pthread_key_t *)key, key);
    return NULL;
}

Test(life_cycle, reset_keeps_the_hook_flag_and_specifics) {
    pthread_key_t key;
    require(pthread_key_create(&key, NULL) == 0);
    stCoRoutine_t *co = start_coroutine(trace_and_set_state, &key);
    co_reset(co);
    co_resume(co);
    expect_trace("hsHS");
    co_release(co);
}

static void *report_hooks(void *arg) {
    (void)arg;
    return as_pointer(co_is_enable_sys_hook());
}

Test(life_cycle, the_hook_flag_starts_off_and_is_not_inherited) {
    co_enable_hook_sys();
    co_init_curr_thread_env();
    cr_expect_not(co_is_enable_sys_hook(), "it was enabled before there was an env");
    co_enable_hook_sys();
    struct call call;
    call_start(&call, report_hooks, NULL);
    expect_eq(call_finish(&call), false);
    cr_expect(co_is_enable_sys_hook());
    co_disable_hook_sys();
    cr_expect_not(co_is_enable_sys_hook());
}

static void *resume(void *co) {
    co_resume(co);
    return NULL;
}

Test(life_cycle, resuming_from_another_thread_logs_a_line_and_has_no_effect) {
    log_capture();
    stCoRoutine_t *co = start_coroutine(yield_twice, NULL);
    join_thread(start_caller(AS_THREAD, resume, co));
    expect_eq(log_count(""), 1);
    join_thread(start_caller(AS_COROUTINE, resume, co));
    expect_eq(log_count(""), 2);
    trace('-');
    co_resume(co);
    expect_trace("a-b");
    co_release(co);
}

Test(life_cycle, yielding_from_main_logs_a_line_and_has_no_effect) {
    log_capture();
    co_yield_ct();
    expect_eq(log_count(""), 1);
    co_init_curr_thread_env();
    co_yield_ct();
    expect_eq(log_count(""), 2);
}

static void *release_self(void *arg) {
    co_release(co_self());
    return trace_arg(arg);
}

Test(life_cycle, a_coroutine_may_release_itself_before_it_returns) {
    start_coroutine(release_self, as_pointer('a'));
    start_coroutine(release_self, as_pointer('b'));
    expect_trace("ab");
}

Test(life_cycle, log_err_formats_one_line) {
    log_capture();
    co_log_err("%s is %d", "seven", 7);
    expect_eq(log_count("seven is 7"), 1);
}
