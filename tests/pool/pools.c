/* Starting and stopping pools. */
#include "tests/support/callers.h"

SUITE(pools);

static co_pool_t *pool;

Test(pools, a_pool_has_an_env_for_each_worker) {
    pool = pool_of(3);
    expect_eq(co_pool_threads(pool), 3);
    for (int i = 0; i < 3; i++) {
        cr_expect_neq(co_pool_env(pool, i), 0);
        cr_expect_neq(co_pool_env(pool, i), co_pool_env(pool, (i + 1) % 3));
    }
    expect_eq(co_pool_env(pool, -1), 0);
    expect_eq(co_pool_env(pool, 3), 0);
    expect_eq(co_pool_worker(), -ESRCH);
    co_pool_free(pool);
}

static char history[2][8];

static void note(int worker, const char *event) {
    expect_eq(co_pool_worker(), worker);
    history[worker][strlen(history[worker])] = *event;
}

static void note_start(int worker, void *arg) {
    cr_expect_eq(arg, history);
    co_sleep(CO_MS(5));
    note(worker, "<");
}

static void note_stop(int worker, void *arg) {
    cr_expect_eq(arg, history);
    note(worker, ">");
}

static void *note_task(void *arg) {
    note(co_pool_worker(), "t");
    co_sleep(AN_HOUR);
    note(co_pool_worker(), "T");
    return arg;
}

Test(pools, on_start_and_on_stop_run_on_each_worker_around_its_tasks) {
    co_pool_opts_t opts = {
        .threads = 2, .on_start = note_start, .on_stop = note_stop, .arg = history};
    cr_assert_eq(co_pool_create(&pool, &opts), 0);
    for (int i = 0; i < 2; i++)
        co_detach(spawn_on(pool, i, note_task, NULL));
    co_pool_free(pool);
    cr_expect_str_eq(history[0], "<tT>");
    cr_expect_str_eq(history[1], "<tT>");
}

static void *report_blocked_signals(void *arg) {
    (void)arg;
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return as_pointer(sigismember(&mask, SIGUSR1) + 2 * sigismember(&mask, SIGUSR2));
}

Test(pools, workers_inherit_the_signal_mask_of_their_creator) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    expect_eq(run_as_task(report_blocked_signals, NULL), 1);
}

CALLER_TEST(pools, shutdown_lets_tasks_finish_within_the_grace) {
    pool = pool_of(2);
    co_task_t *task = spawn_in(pool, sleep_for_ms, as_pointer(10));
    expect_eq(co_pool_shutdown(pool, CO_NEVER), 0);
    expect_eq(result_of(task), 0);
    expect_eq(co_pool_shutdown(pool, 0), 0);
    co_pool_free(pool);
}

static void *sleep_and_clean_up(void *cleaned) {
    expect_eq(co_sleep(AN_HOUR), -ECANCELED);
    co_shield_begin();
    expect_eq(result_of(spawn_in(NULL, sleep_an_hour, NULL)), -ECANCELED);
    expect_eq(co_sleep(CO_MS(5)), 0);
    return count_up(cleaned);
}

Test(pools, after_the_grace_shutdown_cancels_the_rest_and_waits_for_them) {
    atomic_int cleaned = 0;
    pool = pool_of(2);
    for (int i = 0; i < 10; i++)
        spawn_detached((co_spawn_opts_t){.pool = pool}, sleep_and_clean_up, &cleaned);
    int64_t began = co_now();
    expect_eq(co_pool_shutdown(pool, CO_MS(10)), -ETIMEDOUT);
    cr_expect_geq(co_now() - began, CO_MS(15));
    expect_eq(cleaned, 10);
    co_pool_free(pool);
}

static void *shut_down(void *arg) {
    (void)arg;
    return as_pointer(co_pool_shutdown(pool, AN_HOUR));
}

static void *spawn_after_a_post(void *sem) {
    expect_eq(co_sem_wait(sem), 0);
    return as_pointer(result_of(spawn_in(NULL, report_cancelled, NULL)));
}

Test(pools, shutdown_refuses_spawns_from_outside_but_not_from_inside) {
    co_sem_t sem = {0};
    co_spawn_opts_t opts = {.pool = pool = pool_of(2)};
    co_task_t *insider = spawn_with(opts, spawn_after_a_post, &sem);
    pthread_t stopper = start_thread(shut_down, NULL);
    wait_until(co_spawn(NULL, &opts, return_arg, NULL) == -ESHUTDOWN);
    co_sem_post(&sem, 1);
    expect_eq(result_of(insider), false);
    expect_eq(join_thread(stopper), 0);
    expect_eq(co_spawn(NULL, &opts, return_arg, NULL), -ESHUTDOWN);
    co_pool_free(pool);
}

Test(pools, shutdown_from_inside_gives_edeadlk_and_has_no_effect) {
    pool = pool_of(2);
    expect_eq(result_of(spawn_in(pool, shut_down, NULL)), -EDEADLK);
    expect_eq(result_of(spawn_in(pool, report_cancelled, NULL)), false);
    co_pool_free(pool);
}

Test(pools, several_callers_may_shut_down_at_once) {
    pool = pool_of(2);
    co_task_t *task = spawn_in(pool, sleep_for_ms, as_pointer(10));
    pthread_t stoppers[CALLER_KINDS];
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        stoppers[kind] = start_caller(kind, shut_down, NULL);
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        expect_eq(join_thread(stoppers[kind]), 0);
    expect_eq(result_of(task), 0);
    co_pool_free(pool);
}

static atomic_int arrived;

static void *sleep_abroad(void *env) {
    expect_eq(co_migrate(*(co_env_id_t *)env), 0);
    arrived++;
    return sleep_an_hour(NULL);
}

Test(pools, shutdown_reaches_its_tasks_on_other_envs) {
    co_pool_t *other = pool_of(1);
    co_env_id_t envs[] = {co_pool_env(other, 0), co_env_id()};
    pool = pool_of(1);
    co_task_t *tasks[2];
    for (int i = 0; i < 2; i++)
        tasks[i] = spawn_in(pool, sleep_abroad, &envs[i]);
    wait_until(arrived == 2);
    expect_eq(co_pool_shutdown(pool, 0), -ETIMEDOUT);
    co_pool_free(pool);
    for (int i = 0; i < 2; i++)
        expect_eq(result_of(tasks[i]), -ECANCELED);
    co_pool_free(other);
}

static atomic_int ran;

static void *submit_until_refused(void *arg) {
    intptr_t accepted = 0;
    int error;
    while (!(error = co_spawn(NULL, &(co_spawn_opts_t){.pool = arg}, count_up, &ran)))
        if (++accepted % scaled(5000) == 0) /* keeps the backlog bounded */
            wait_until(ran == accepted);
    expect_eq(error, -ESHUTDOWN);
    return as_pointer(accepted);
}

Test(pools, every_task_accepted_in_a_race_with_shutdown_runs) {
    for (int round = 0; round < 20; round++) {
        ran = 0;
        pool = pool_of(2);
        pthread_t submitter = start_thread(submit_until_refused, pool);
        wait_until(ran);
        co_pool_shutdown(pool, round % 2 ? 0 : AN_HOUR);
        int ran_by_then = ran;
        expect_eq(join_thread(submitter), ran_by_then);
        co_pool_free(pool);
    }
}

Test(pools, a_freed_pool_leaves_no_thread_or_fd) {
    run_as_task(sleep_for_ms, as_pointer(10)); /* starts whatever is process-wide */
    int fds = open_fd_count(), threads = thread_count();
    for (int round = 0; round < 10; round++) {
        pool = pool_of(4);
        co_detach(spawn_in(pool, sleep_an_hour, NULL));
        co_pool_free(pool);
    }
    expect_eq(open_fd_count(), fds);
    wait_until(thread_count() <= threads);
}

Test(pools, the_default_pool_can_be_shut_down) {
    co_task_t *task = spawn_in(NULL, sleep_an_hour, NULL);
    expect_eq(co_pool_shutdown(NULL, 0), -ETIMEDOUT);
    expect_eq(result_of(task), -ECANCELED);
    expect_eq(co_go(return_arg, NULL), -ESHUTDOWN);
}

Test(pools, the_default_pool_starts_again_after_it_is_freed) {
    co_env_id_t first = co_pool_env(NULL, 0);
    co_pool_free(NULL);
    cr_expect_gt(co_pool_env(NULL, 0), first);
    expect_eq(result_of(spawn_in(NULL, return_arg, as_pointer(7))), 7);
    co_pool_free(NULL);
}

static atomic_int spawned_by_log;

static void spawn_from_log(const char *line, void *arg) {
    if (strstr(line, "COPOOL_MISSPELT"))
        spawned_by_log = co_go(return_arg, arg);
}

Test(pools, a_log_function_that_needs_the_default_pool_while_it_starts_is_refused) {
    setenv("COPOOL_MISSPELT", "1", 1);
    co_set_log(spawn_from_log, NULL);
    expect_eq(result_of(spawn_in(NULL, return_arg, NULL)), 0);
    expect_eq(spawned_by_log, -EAGAIN);
    co_pool_free(NULL);
}

static _Atomic co_env_id_t starting_env;
static atomic_bool visited, start_returned;
static co_task_t *first_task;

static void *visit_the_starting_worker(void *arg) {
    wait_until(starting_env);
    visited = co_migrate(starting_env) == 0;
    return arg;
}

static void *has_start_returned(void *unused) {
    (void)unused;
    return as_pointer(start_returned);
}

static void await_a_visit(int worker, void *arg) {
    (void)worker;
    first_task = spawn_with((co_spawn_opts_t){.env = co_env_id()}, has_start_returned, arg);
    starting_env = co_env_id();
    wait_until(visited);
    start_returned = true;
}

Test(pools, no_task_takes_over_a_visitors_stack_before_on_start_returns) {
    co_task_t *visitor = spawn_in(NULL, visit_the_starting_worker, NULL);
    require(co_pool_create(&pool, &(co_pool_opts_t){.threads = 1, .on_start = await_a_visit}) == 0);
    cr_expect(result_of(first_task));
    result_of(visitor);
    co_pool_free(pool);
}
