#include "tests/diag/scene.h"

SUITE(watchdog);

/* The logs of a loaded machine may have other stalls too, so each test counts its own task's. */
static co_pool_t *watched_pool(const char *limit_ms, int workers) {
    setenv("COPOOL_STALL_MS", limit_ms, 1);
    log_capture();
    return pool_of(workers);
}

/* Returns once the watchdog has not stirred for longer than its longest period. */
static void await_dormancy(void) {
    int monitor = thread_named("copool-monitor");
    long sleeps = -1;
    wait_until((sleeps = sleeps_of(monitor), co_sleep(CO_MS(400)), sleeps_of(monitor) == sleeps));
}

Test(watchdog, names_the_task_once_for_each_stall) {
    co_pool_t *pool = watched_pool("20", 2);
    for (int stall = 1; stall <= 2; stall++) {
        struct gate gate;
        co_task_t *hog = start_hog(pool, 1, "hog\n", &gate);
        wait_until(log_count("stall: task \"hog\\n\" has held worker") == stall);
        cr_expect(strstr(dump_text(), ", stalled for "));
        co_sleep(CO_MS(100));
        expect_eq(log_count("stall:"), stall);
        expect_eq(stats_of(pool, 1).stalls, stall);
        expect_eq(stats_of(pool, 0).stalls, 0);
        stop_hog(hog, &gate);
    }
    co_pool_free(pool);
}

Test(watchdog, names_a_nameless_task_by_its_function_and_not_before_the_limit) {
    co_pool_t *pool = watched_pool("150", 1);
    struct gate gate;
    int64_t began = co_now();
    co_task_t *hog = start_hog(pool, 0, NULL, &gate);
    wait_until(log_count("task block_at_gate()"));
    cr_expect_geq(co_now() - began, CO_MS(150));
    stop_hog(hog, &gate);
    co_pool_free(pool);
}

static void *yield_until_open(void *gate) {
    while (!((struct gate *)gate)->open)
        co_sched_yield();
    return NULL;
}

Test(watchdog, reports_each_stuck_worker_but_not_a_busy_one) {
    co_pool_t *pool = watched_pool(in_mode(SLOW_MODES) ? "2000" : "500", 3);
    struct gate gates[3] = {0};
    co_task_t *tasks[] = {spawn_on(pool, 0, yield_until_open, &gates[0]),
                          start_hog(pool, 1, "one", &gates[1]),
                          start_hog(pool, 2, "two", &gates[2])};
    wait_until(log_count("\"one\"") && log_count("\"two\""));
    expect_eq(stats_of(pool, -1).stalls, 2);
    for (int i = 0; i < 3; i++)
        stop_hog(tasks[i], &gates[i]);
    co_pool_free(pool);
}

Test(watchdog, sleeps_while_the_process_is_idle_and_wakes_for_a_stall) {
    co_pool_t *pool = watched_pool("20", 2);
    await_dormancy();
    struct gate gate;
    co_task_t *hog = start_hog(pool, 0, "late", &gate);
    wait_until(log_count("\"late\""));
    stop_hog(hog, &gate);
    co_pool_free(pool);
}

Test(watchdog, is_not_woken_for_each_request) {
    SKIP_IN("valgrind", "the tool's threads sleep to take turns");
    co_pool_t *pool = pool_of(2);
    int monitor = thread_named("copool-monitor");
    long before = sleeps_of(monitor);
    int64_t began = co_now();
    for (int i = 0; i < 200; i++) {
        result_of(spawn_in(pool, return_arg, NULL));
        co_sleep(CO_MS(1));
    }
    cr_expect_leq(sleeps_of(monitor) - before, 20 + (co_now() - began) / CO_MS(50));
    co_pool_free(pool);
}

static atomic_bool dumped;

static void dump_on_stall(const char *line, void *unused) {
    (void)unused;
    if (strstr(line, "stall:") && strstr(dump_text(), "task \"hog\""))
        dumped = true;
}

Test(watchdog, lets_the_log_function_dump) {
    co_pool_t *pool = watched_pool("10", 1);
    co_set_log(dump_on_stall, NULL);
    struct gate gate;
    co_task_t *hog = start_hog(pool, 0, "hog", &gate);
    wait_until(dumped);
    stop_hog(hog, &gate);
    co_pool_free(pool);
}

Test(watchdog, has_one_thread_from_the_first_pool_to_the_last) {
    co_init_curr_thread_env();
    for (int round = 0; round < 2; round++) {
        expect_eq(thread_named("copool-monitor"), 0);
        co_pool_t *first = pool_of(1), *second = pool_of(1);
        int monitor = thread_named("copool-monitor");
        co_pool_free(first);
        cr_expect(monitor && thread_named("copool-monitor") == monitor);
        co_pool_free(second);
        wait_until(!thread_named("copool-monitor"));
    }
}

Test(watchdog, has_no_thread_when_it_is_off) {
    co_pool_t *pool = watched_pool("0", 1);
    expect_eq(thread_named("copool-monitor"), 0);
    co_pool_free(pool);
}

static void stall_a_new_pool(void *unused) {
    (void)unused;
    co_pool_t *pool = pool_of(1);
    struct gate gate;
    co_task_t *hog = start_hog(pool, 0, "child", &gate);
    wait_until(log_count("\"child\""));
    stop_hog(hog, &gate);
    co_pool_free(pool);
    wait_until(thread_count() == 1);
}

Test(watchdog, starts_afresh_in_a_forked_child) {
    SKIP_IN("tsan aarch64", "the tool cannot start a thread after a fork");
    co_pool_t *pool = watched_pool("20", 1);
    cr_expect(succeeds_in_child(stall_a_new_pool, NULL));
    co_pool_free(pool);
}

Test(watchdog, a_bad_limit_fails_the_pool_and_says_why) {
    setenv("COPOOL_STALL_MS", "-5", 1);
    log_capture();
    co_pool_t *pool;
    expect_eq(co_pool_create(&pool, NULL), -EINVAL);
    expect_eq(log_count("COPOOL_STALL_MS=\"-5\""), 1);
}
