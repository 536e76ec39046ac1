/* Coroutines that are released, suspended or left by someone other than their usual owner. */
#include "tests/support/callers.h"

SUITE(ownership);

static pthread_key_t key;
static atomic_int destroyed, went_on;
static co_sem_t never_posted;
static _Atomic(stCoRoutine_t *) handle;

static void count_destroyed(void *value) {
    (void)value;
    destroyed++;
}

static void leave_a_mark(void) {
    require(co_key_create(&key, count_destroyed) == 0 && co_setspecific(key, &key) == 0);
}

static void *wait_for_ever(void *arg) {
    leave_a_mark();
    co_sem_wait(&never_posted);
    went_on++;
    return arg;
}

static void *start_a_waiter(void *arg) {
    (void)arg;
    return start_coroutine(wait_for_ever, NULL);
}

Test(ownership, another_thread_can_release_a_waiting_coroutine) {
    co_pool_t *pool = pool_of(1);
    co_release(as_pointer(result_of(spawn_in(pool, start_a_waiter, NULL))));
    wait_until(destroyed == 1);
    co_sem_post(&never_posted, 1);
    expect_eq(co_sem_wait(&never_posted), 0);
    co_pool_free(pool);
    expect_eq(went_on, 0);
}

static void *release_self(void *arg) {
    leave_a_mark();
    co_release(co_self());
    went_on++;
    co_yield_ct();
    went_on++;
    return arg;
}

Test(ownership, a_coroutine_that_releases_itself_is_freed_when_it_yields) {
    start_coroutine(release_self, NULL);
    expect_eq(went_on, 1);
    expect_eq(destroyed, 1);
}

static void *yield_and_report(void *arg) {
    (void)arg;
    handle = co_self();
    co_yield_ct();
    return as_pointer(co_cancelled());
}

static void *misuse_and_resume(void *arg) {
    wait_until(handle);
    co_release(handle);
    co_resume(handle);
    return arg;
}

Test(ownership, a_task_that_yields_goes_on_when_resumed_and_cannot_be_released) {
    co_pool_t *pool = pool_of(1);
    log_capture();
    co_task_t *task = spawn_in(pool, yield_and_report, NULL);
    result_of(spawn_in(pool, misuse_and_resume, NULL));
    expect_eq(result_of(task), false);
    expect_eq(log_count("co_release has no effect"), 1);
    co_pool_free(pool);
}

Test(ownership, a_task_that_yields_goes_on_when_cancelled) {
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_in(pool, yield_and_report, NULL);
    wait_until(handle);
    co_cancel(task);
    expect_eq(result_of(task), true);
    co_pool_free(pool);
}

static void *keep_a_local(void *arg) {
    void *volatile local = arg;
    co_yield_ct();
    went_on += local == arg;
    return NULL;
}

static stCoRoutine_t *start_on(stShareStack_t *stacks, void *arg) {
    stCoRoutine_t *co;
    require(co_create(&co, &(stCoRoutineAttr_t){.share_stack = stacks}, keep_a_local, arg) == 0);
    co_resume(co);
    return co;
}

static void *run_one_on(void *stacks) {
    stCoRoutine_t *co = start_on(stacks, as_pointer(2));
    co_resume(co);
    co_release(co);
    return NULL;
}

Test(ownership, two_threads_may_ask_for_one_share_stack) {
    stShareStack_t *stacks = co_alloc_sharestack(1, 0);
    stCoRoutine_t *co = start_on(stacks, as_pointer(1));
    join_thread(start_thread(run_one_on, stacks));
    co_resume(co);
    co_release(co);
    expect_eq(went_on, 2);
    expect_eq(co_free_sharestack(stacks), 0);
}

static void *end_the_thread(void *arg) {
    handle = co_self();
    pthread_exit(arg);
}

static void *start_an_exit(void *arg) {
    start_coroutine(end_the_thread, arg);
    return NULL;
}

Test(ownership, a_thread_that_exits_inside_a_coroutine_frees_its_env) {
    SKIP_IN("asan tsan valgrind", "the tool cannot follow libc's jump back to the thread's stack");
    int fds = open_fd_count();
    expect_eq(join_thread(start_thread(start_an_exit, as_pointer(7))), 7);
    expect_eq(open_fd_count(), fds);
    co_release(handle);
}

static co_sem_t go_on;

static void wait_to_go_on(void *value) {
    (void)value;
    destroyed++;
    went_on += co_sem_wait(&go_on) == 0;
}

static void *set_key_and_yield(void *arg) {
    require(co_setspecific(key, &key) == 0);
    co_yield_ct();
    return arg;
}

static void *leave_a_coroutine(void *arg) {
    return start_coroutine(set_key_and_yield, arg);
}

/* The release reaches a worker, whose main context is in a wait of its own. */
Test(ownership, a_destructor_may_wait_after_a_release_from_another_thread) {
    require(co_key_create(&key, wait_to_go_on) == 0);
    co_pool_t *pool = pool_of(1);
    co_release(as_pointer(result_of(spawn_in(pool, leave_a_coroutine, NULL))));
    wait_until(destroyed);
    result_of(spawn_in(pool, return_arg, NULL));
    co_sem_post(&go_on, 1);
    wait_until(went_on);
    expect_eq(result_of(spawn_in(pool, return_arg, &key)), as_number(&key));
    co_pool_free(pool);
}

static atomic_int cut_short;

static void wait_until_cut_short(void *value) {
    (void)value;
    destroyed++;
    cut_short += co_sem_wait(&never_posted) == -ECANCELED;
}

Test(ownership, a_closing_env_ends_the_destructor_of_a_release_from_another_thread) {
    require(co_key_create(&key, wait_until_cut_short) == 0);
    co_pool_t *pool = pool_of(1);
    co_release(as_pointer(result_of(spawn_in(pool, leave_a_coroutine, NULL))));
    wait_until(destroyed);
    co_pool_free(pool);
    expect_eq(cut_short, 1);
}

static void *set_key_and_release_self(void *yields) {
    require(co_setspecific(key, &key) == 0);
    co_release(co_self());
    if (yields)
        co_yield_ct();
    return NULL;
}

Test(ownership, a_closing_env_ends_the_destructors_of_coroutines_that_released_themselves) {
    require(co_key_create(&key, wait_until_cut_short) == 0);
    start_coroutine(set_key_and_release_self, as_pointer(false));
    start_coroutine(set_key_and_release_self, as_pointer(true));
    expect_eq(destroyed, 2);
    co_env_close();
    expect_eq(cut_short, 2);
}

static void *release_self_and_wait(void *arg) {
    set_key_and_release_self(NULL);
    return wait_on_sem(arg);
}

Test(ownership, a_closing_env_frees_a_waiting_coroutine_that_released_itself) {
    require(co_key_create(&key, count_destroyed) == 0);
    for (int i = 0; i < 3; i++)
        start_coroutine(release_self_and_wait, &never_posted);
    expect_eq(destroyed, 0);
    co_env_close();
    expect_eq(destroyed, 3);
}

static void open_an_env(void *value) {
    count_destroyed(value);
    co_init_curr_thread_env();
}

static void *leave_one_that_released_itself(void *arg) {
    start_coroutine(release_self_and_wait, &never_posted);
    return arg;
}

Test(ownership, a_thread_s_exit_closes_an_env_that_a_destructor_opens) {
    require(co_key_create(&key, open_an_env) == 0);
    int fds = open_fd_count();
    join_thread(start_thread(leave_one_that_released_itself, NULL));
    expect_eq(destroyed, 1);
    expect_eq(open_fd_count(), fds);
}

static void *release_it(void *co) {
    co_release(co);
    return NULL;
}

static void *set_two_keys_and_yield(void *second) {
    require(co_setspecific(*(pthread_key_t *)second, second) == 0);
    return set_key_and_yield(NULL);
}

/* Returns a coroutine that is inside co_release, in the first of two destructors. */
static stCoRoutine_t *stop_inside_a_release(pthread_key_t *second, bool orphaned) {
    stCoRoutine_t *co = start_coroutine(set_two_keys_and_yield, second);
    if (orphaned)
        co_env_close();
    return start_coroutine(release_it, co);
}

Test(ownership, a_release_that_never_returns_is_finished_with_its_caller) {
    pthread_key_t second;
    require(co_key_create(&key, wait_until_cut_short) == 0);
    require(co_key_create(&second, count_destroyed) == 0);
    for (int way = 0; way < 4; way++) {
        destroyed = 0;
        stCoRoutine_t *caller = stop_inside_a_release(&second, way & 1);
        if (way & 2)
            co_env_close();
        expect_eq(destroyed, 1);
        co_release(caller);
        expect_eq(destroyed, 2);
    }
}

static co_env_id_t elsewhere;

static void move_and_wait(void *value) {
    require(co_migrate(elsewhere) == 0);
    wait_to_go_on(value);
}

static void *release_own_coroutine(void *arg) {
    co_release(leave_a_coroutine(arg));
    return as_pointer(co_env_id() == elsewhere);
}

static void *start_a_release_and_exit(void *arg) {
    co_task_t *task = spawn_with((co_spawn_opts_t){.env = co_env_id()}, release_own_coroutine, arg);
    wait_until(destroyed);
    return task;
}

Test(ownership, a_release_outlives_its_env_if_a_destructor_migrates) {
    require(co_key_create(&key, move_and_wait) == 0);
    co_pool_t *pool = pool_of(1);
    elsewhere = co_pool_env(pool, 0);
    co_task_t *task = as_pointer(join_thread(start_thread(start_a_release_and_exit, NULL)));
    co_sem_post(&go_on, 1);
    expect_eq(result_of(task), true);
    expect_eq(went_on, 1);
    co_pool_free(pool);
}

Test(ownership, a_closing_env_cancels_the_destructors_that_it_starts_itself) {
    require(co_key_create(&key, wait_until_cut_short) == 0);
    start_coroutine(release_self_and_wait, &never_posted);
    join_thread(start_thread(release_it, leave_a_coroutine(NULL)));
    expect_eq(destroyed, 0);
    co_env_close();
    expect_eq(cut_short, 2);
    cr_expect_not(co_cancelled());
}
