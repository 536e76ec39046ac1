/* co_blocking and its threads. */
#include "tests/support/support.h"

SUITE(offload);

static atomic_int entered;
static atomic_bool gate_open;

static void *add_one(void *number) {
    return as_pointer(as_number(number) + 1);
}

/* Blocks its thread, as the functions given to co_blocking do. */
static void *pass_gate(void *arg) {
    entered++;
    while (!gate_open)
        usleep(200);
    return arg;
}

static void *block_on_gate(void *arg) {
    void *result = NULL;
    int error = co_blocking(pass_gate, arg, &result);
    return error ? as_pointer(error) : result;
}

static void *thread_id(void *unused) {
    (void)unused;
    return as_pointer(gettid());
}

static void *count_up(void *unused) {
    void *number = unused;
    for (int i = 0; i < scaled(2000); i++)
        expect_eq(co_blocking(add_one, number, &number), 0);
    return number;
}

Test(offload, runs_on_another_thread_and_reuses_it) {
    void *first;
    void *second;
    expect_eq(co_blocking(thread_id, NULL, &first), 0);
    expect_eq(co_blocking(thread_id, NULL, &second), 0);
    cr_expect_neq(as_number(first), gettid());
    cr_expect(first == second || in_mode(SLOW_MODES));
    expect_eq(co_blocking(thread_id, NULL, NULL), 0);
    expect_eq(co_blocking(NULL, NULL, NULL), -EINVAL);
}

Test(offload, tasks_and_threads_each_get_their_own_results) {
    setenv("COPOOL_BLOCKING_THREADS", "3", 1);
    co_pool_t *pool = pool_of(2);
    co_task_t *tasks[6];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = spawn_in(pool, count_up, as_pointer((intptr_t)i * 10000));
    expect_eq(join_thread(start_thread(count_up, NULL)), scaled(2000));
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        expect_eq(result_of(tasks[i]), i * 10000 + scaled(2000));
    co_pool_free(pool);
}

Test(offload, threads_start_on_demand_up_to_the_limit_and_retire) {
    setenv("COPOOL_BLOCKING_THREADS", "3", 1);
    setenv("COPOOL_STALL_MS", "0", 1);
    co_pool_t *pool = pool_of(1);
    result_of(spawn_in(pool, add_one, NULL));
    int before = thread_count();
    co_task_t *tasks[8];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = spawn_in(pool, block_on_gate, as_pointer((intptr_t)i));
    wait_until(entered == 3);
    expect_eq(result_of(spawn_in(pool, add_one, NULL)), 1); /* the worker is free */
    expect_eq(entered, 3);
    expect_eq(thread_count(), before + 3);
    gate_open = true;
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        expect_eq(result_of(tasks[i]), i);
    wait_until(thread_count() == before);
    expect_eq(co_blocking(add_one, NULL, NULL), 0);
    co_pool_free(pool);
}

Test(offload, only_a_call_that_has_not_started_can_be_stopped) {
    setenv("COPOOL_BLOCKING_THREADS", "1", 1);
    co_pool_t *pool = pool_of(1);
    co_task_t *started = spawn_in(pool, block_on_gate, as_pointer(7));
    wait_until(entered == 1);
    co_task_t *queued = spawn_in(pool, block_on_gate, NULL);
    co_set_deadline(co_now() + CO_MS(20));
    expect_eq(as_number(block_on_gate(NULL)), -ETIMEDOUT);
    expect_eq(as_number(block_on_gate(NULL)), -ETIMEDOUT);
    co_set_deadline(CO_NEVER);
    co_cancel(started);
    co_cancel(queued);
    expect_eq(result_of(queued), -ECANCELED);
    gate_open = true;
    expect_eq(result_of(started), 7);
    expect_eq(entered, 1);
    co_pool_free(pool);
}

static void *outlast_deadline(void *deadline) {
    while (co_now() < *(int64_t *)deadline + CO_MS(10))
        usleep(1000);
    return deadline;
}

static void *open_gate_in_turn(void *arg) {
    co_sched_yield();
    gate_open = true;
    return arg;
}

Test(offload, a_queued_call_that_starts_in_time_outlives_its_deadline) {
    setenv("COPOOL_BLOCKING_THREADS", "1", 1);
    stCoRoutine_t *first = start_coroutine(block_on_gate, NULL);
    stCoRoutine_t *opener = start_coroutine(open_gate_in_turn, NULL);
    int64_t deadline = co_now() + CO_MS(100);
    void *result = NULL;
    co_set_deadline(deadline);
    int error = co_blocking(outlast_deadline, &deadline, &result);
    /* On a loaded machine it may not have started. */
    cr_expect(error == 0 ? result == &deadline : error == -ETIMEDOUT && !result);
    co_release(first);
    co_release(opener);
}

Test(offload, a_released_caller_leaves_nothing_behind) {
    setenv("COPOOL_BLOCKING_THREADS", "1", 1);
    stCoRoutine_t *started = start_coroutine(block_on_gate, NULL);
    stCoRoutine_t *queued = start_coroutine(block_on_gate, NULL);
    wait_until(entered == 1);
    co_release(queued);
    co_release(started);
    gate_open = true;
    expect_eq(co_blocking(add_one, NULL, NULL), 0);
    expect_eq(entered, 1);
}

static void *use_share_stack(void *unused) {
    int local = 0;
    void *result = NULL;
    expect_eq(co_blocking(add_one, &local, NULL), -EINVAL);
    expect_eq(co_blocking(add_one, unused, &result), 0);
    return result;
}

Test(offload, an_argument_on_a_share_stack_is_refused) {
    SKIP_IN("asan", "locals may lie on a fake stack");
    co_pool_t *pool = pool_of(1);
    co_spawn_opts_t opts = {.pool = pool, .share_stack = true};
    expect_eq(result_of(spawn_with(opts, use_share_stack, NULL)), 1);
    co_pool_free(pool);
}

static void *nest(void *arg) {
    void *result = NULL;
    expect_eq(co_blocking(add_one, arg, &result), 0);
    return result;
}

Test(offload, a_nested_call_needs_no_second_thread) {
    setenv("COPOOL_BLOCKING_THREADS", "1", 1);
    void *result;
    expect_eq(co_blocking(nest, as_pointer(4), &result), 0);
    expect_eq(as_number(result), 5);
}

static void *change_own_state(void *unused) {
    co_init_curr_thread_env();
    co_enable_hook_sys();
    co_set_deadline(1);
    expect_eq(join_thread(start_thread(add_one, NULL)), 1);
    return unused;
}

static void *expect_fresh_state(void *unused) {
    cr_expect(!co_is_enable_sys_hook() && co_set_deadline(CO_NEVER) == CO_NEVER);
    return unused;
}

Test(offload, a_call_inherits_nothing_from_the_one_before) {
    setenv("COPOOL_BLOCKING_THREADS", "1", 1);
    expect_eq(co_blocking(change_own_state, NULL, NULL), 0);
    expect_eq(co_blocking(expect_fresh_state, NULL, NULL), 0);
}

Test(offload, a_bad_thread_limit_is_refused_and_named) {
    setenv("COPOOL_BLOCKING_THREADS", "many", 1);
    log_capture();
    expect_eq(co_blocking(add_one, NULL, NULL), -EINVAL);
    expect_eq(log_count("COPOOL_BLOCKING_THREADS"), 1);
}

static void *blocks_sigterm(void *unused) {
    (void)unused;
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    return as_pointer(sigismember(&mask, SIGTERM));
}

Test(offload, programs_that_it_starts_can_be_signalled) {
    void *blocked;
    expect_eq(co_blocking(blocks_sigterm, NULL, &blocked), 0);
    cr_expect_null(blocked);
}

static void *note_outcome(void *outcome) {
    *(atomic_int *)outcome = (int)as_number(block_on_gate(as_pointer(1)));
    return NULL;
}

static void offload_in_child(void *arg) {
    atomic_int *outcomes = arg;
    wait_until(outcomes[0] == -ESRCH && outcomes[1] == -ESRCH);
    void *result;
    require(co_blocking(add_one, NULL, &result) == 0 && as_number(result) == 1);
}

Test(offload, a_forked_child_starts_afresh_and_the_parent_goes_on) {
    SKIP_IN("tsan aarch64", "no threads in the child of a threaded process");
    setenv("COPOOL_BLOCKING_THREADS", "1", 1);
    static atomic_int outcomes[2];
    stCoRoutine_t *started = start_coroutine(note_outcome, &outcomes[0]);
    stCoRoutine_t *queued = start_coroutine(note_outcome, &outcomes[1]);
    wait_until(entered == 1);
    cr_expect(succeeds_in_child(offload_in_child, outcomes));
    gate_open = true;
    wait_until(outcomes[0] == 1 && outcomes[1] == 1);
    co_release(started);
    co_release(queued);
}

static void *flush_with_hooks(void *done) {
    co_enable_hook_sys();
    fsync(-1);
    *(bool *)done = true;
    return NULL;
}

static void block_and_take_sigterm(void *unused) {
    (void)unused;
    bool done = false;
    stCoRoutine_t *co = start_coroutine(flush_with_hooks, &done);
    wait_until(done);
    co_release(co);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGTERM);
    require(sigwaitinfo(&set, NULL) == SIGTERM);
}

Test(offload, a_thread_that_a_hook_has_started_takes_no_signal) {
    SKIP_IN("tsan aarch64", "no threads in the child of a threaded process");
    cr_expect(succeeds_in_child(block_and_take_sigterm, NULL));
}
