/* Starting tasks, and their handles. */
#include "tests/support/callers.h"

SUITE(spawn);

CALLER_TEST(spawn, join_gives_the_result) {
    expect_eq(result_of(spawn_in(NULL, return_arg, as_pointer(42))), 42);
    expect_eq(co_join(spawn_in(NULL, return_arg, NULL), NULL), 0);
}

Test(spawn, the_default_pool_starts_on_first_use) {
    int threads = thread_count();
    atomic_int runs = 0;
    expect_eq(co_go(count_up, &runs), 0);
    wait_until(runs);
    cr_expect_geq(thread_count(), threads + co_pool_threads(NULL));
}

TASK_TEST(spawn, a_child_goes_to_the_pool_of_its_spawner) {
    expect_eq(result_of(spawn_in(NULL, report_env, NULL)), co_env_id());
}

static pthread_key_t key;

static void *check_fresh_and_soil(void *arg) {
    cr_expect_not(co_cancelled());
    cr_expect(co_is_enable_sys_hook());
    cr_expect_null(co_getspecific(key));
    expect_eq(co_set_deadline(1), CO_NEVER);
    co_disable_hook_sys();
    co_setspecific(key, &key);
    return arg;
}

static void *spawn_while_soiled(void *children) {
    co_sleep(AN_HOUR);
    co_set_deadline(1);
    co_disable_hook_sys();
    co_setspecific(key, &key);
    for (int i = 0; i < 5; i++)
        spawn_detached((co_spawn_opts_t){.group = children}, check_fresh_and_soil, NULL);
    return NULL;
}

TASK_TEST(spawn, a_task_inherits_nothing_from_its_spawner_or_from_the_one_before) {
    require(pthread_key_create(&key, NULL) == 0);
    co_group_t children = {0};
    co_task_t *parent = spawn_in(NULL, spawn_while_soiled, &children);
    co_cancel(parent);
    result_of(parent);
    expect_eq(co_group_wait(&children), 0);
}

static void *leave_a_shield_up(void *arg) {
    co_shield_begin();
    return arg;
}

TASK_TEST(spawn, a_shield_ends_with_its_task) {
    co_group_t group = {0};
    co_group_cancel(&group);
    for (int i = 0; i < 6; i++)
        spawn_detached((co_spawn_opts_t){.group = &group},
                       i % 2 ? leave_a_shield_up : sleep_an_hour, NULL);
    expect_eq(co_group_wait(&group), 0);
}

Test(spawn, a_task_starts_with_the_deadline_of_its_options) {
    co_spawn_opts_t opts = {.deadline = co_now() + CO_MS(2)};
    expect_eq(result_of(spawn_with(opts, sleep_an_hour, NULL)), -ETIMEDOUT);
    cr_expect_geq(co_now(), opts.deadline);
}

TASK_TEST(spawn, a_task_that_is_cancelled_first_still_runs) {
    co_task_t *task = spawn_in(NULL, report_cancelled, NULL);
    co_cancel(task);
    expect_eq(result_of(task), true);
}

static void *spin_until_cancelled(void *started) {
    count_up(started);
    while (!co_cancelled())
        continue;
    return started;
}

Test(spawn, a_task_that_never_waits_sees_its_cancellation) {
    atomic_int started = 0;
    co_task_t *task = spawn_in(NULL, spin_until_cancelled, &started);
    wait_until(started);
    co_cancel(task);
    cr_expect_eq(as_pointer(result_of(task)), &started);
}

Test(spawn, a_handle_is_good_for_cancel_until_it_is_joined_even_after_the_pool_is_freed) {
    co_pool_t *pool = pool_of(1);
    co_task_t *joined = spawn_in(pool, sleep_an_hour, NULL);
    co_task_t *detached = spawn_in(pool, return_arg, NULL);
    co_cancel(joined);
    co_cancel(joined);
    expect_eq(co_pool_shutdown(pool, AN_HOUR), 0);
    co_cancel(joined);
    co_pool_free(pool);
    co_cancel(joined);
    co_cancel(detached);
    co_detach(detached);
    expect_eq(result_of(joined), -ECANCELED);
}

static void *expect_a_post(void *sem) {
    expect_eq(co_sem_wait(sem), 0);
    return NULL;
}

Test(spawn, a_detached_task_runs_on) {
    co_sem_t sem = {0};
    co_spawn_opts_t opts = {.pool = pool_of(1)};
    co_detach(spawn_parked(opts, expect_a_post, &sem));
    expect_eq(stats_of(opts.pool, -1).live, 1);
    co_sem_post(&sem, 1);
    expect_eq(co_pool_shutdown(opts.pool, AN_HOUR), 0);
    co_pool_free(opts.pool);
}

Test(spawn, max_tasks_counts_queued_and_started_tasks) {
    co_sem_t sem = {0};
    co_group_t group = {0};
    co_spawn_opts_t opts = {.group = &group};
    require(co_pool_create(&opts.pool, &(co_pool_opts_t){.threads = 2, .max_tasks = 5}) == 0);
    for (int round = 0; round < scaled(200); round++) {
        for (int i = 0; i < 7; i++)
            expect_eq(co_spawn(NULL, &opts, wait_on_sem, &sem), i < 5 ? 0 : -EAGAIN);
        co_sem_post(&sem, 5);
        expect_eq(co_group_wait(&group), 0);
    }
    co_pool_free(opts.pool);
}

enum { SUBMITTERS = 4 };

static co_spawn_opts_t submit_opts;
static atomic_char *runs;

static void *mark_run(void *slot) {
    ++*(atomic_char *)slot;
    return NULL;
}

static void *submit_share(void *first) {
    int count = scaled(1000000);
    for (intptr_t i = as_number(first); i < count; i += SUBMITTERS)
        spawn_detached(submit_opts, mark_run, &runs[i]);
    return NULL;
}

Test(spawn, a_million_tasks_from_several_plain_threads_each_run_exactly_once) {
    int count = scaled(1000000), once = 0;
    runs = calloc((size_t)count, sizeof *runs);
    submit_opts.pool = pool_of(3);
    pthread_t threads[SUBMITTERS];
    for (int i = 0; i < SUBMITTERS; i++)
        threads[i] = start_thread(submit_share, as_pointer(i));
    for (int i = 0; i < SUBMITTERS; i++)
        join_thread(threads[i]);
    expect_eq(co_pool_shutdown(submit_opts.pool, AN_HOUR), 0);
    for (int i = 0; i < count; i++)
        once += runs[i] == 1;
    expect_eq(once, count);
    expect_eq(stats_of(submit_opts.pool, -1).finished, count);
    co_pool_free(submit_opts.pool);
}

static co_sem_t wake;
static atomic_int started, woken;

static void *wait_for_wake(void *arg) {
    started++;
    woken += co_sem_wait(&wake) == 0;
    return arg;
}

static void *spawn_and_wake_under_a_lock(void *arg) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int count = scaled(50000);
    co_spawn_opts_t opts = {.share_stack = true};
    for (int i = 0; i < count; i++)
        spawn_detached(opts, wait_for_wake, NULL);
    wait_until(started == count);
    pthread_mutex_lock(&lock);
    for (int i = 0; i < 2 * count; i++) {
        spawn_detached(opts, wait_for_wake, NULL);
        co_sem_post(&wake, 1);
    }
    pthread_mutex_unlock(&lock);
    co_sem_post(&wake, (unsigned)count);
    wait_until(woken == 3 * count);
    return arg;
}

Test(spawn, a_worker_can_spawn_and_wake_100000_tasks_while_it_holds_a_lock) {
    co_pool_t *pool = pool_of(2);
    result_of(spawn_in(pool, spawn_and_wake_under_a_lock, NULL));
    expect_eq(co_pool_shutdown(pool, AN_HOUR), 0);
    co_pool_free(pool);
}

static void *count_leaves(void *leaves) {
    intptr_t count = as_number(leaves);
    if (count == 1)
        return leaves;
    co_task_t *left = spawn_in(NULL, count_leaves, as_pointer(count / 2));
    co_task_t *right = spawn_in(NULL, count_leaves, as_pointer(count - count / 2));
    intptr_t sum = result_of(left);
    return as_pointer(sum + result_of(right));
}

Test(spawn, a_fork_join_tree_adds_up_on_few_stacks) {
    co_pool_t *pool = pool_of(2);
    int leaves = scaled(200000);
    expect_eq(result_of(spawn_in(pool, count_leaves, as_pointer(leaves))), leaves);
    cr_expect_lt(stats_of(pool, -1).stacks, 10000);
    co_pool_free(pool);
}
