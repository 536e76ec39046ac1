/* co_signal_wait. */
#include "tests/support/support.h"

SUITE(signal_wait);

static sigset_t only(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

static void *await(void *signal) {
    sigset_t set = only((int)as_number(signal));
    return as_pointer(co_signal_wait(&set));
}

static intptr_t try_signal(int signal) {
    co_set_deadline(1);
    intptr_t result = as_number(await(as_pointer(signal)));
    co_set_deadline(CO_NEVER);
    return result;
}

static void *raise_here(void *signal) {
    expect_eq(raise((int)as_number(signal)), 0);
    return NULL;
}

Test(signal_wait, each_waiter_gets_its_own_signal_from_any_thread) {
    expect_eq(try_signal(SIGUSR1), -ETIMEDOUT);
    expect_eq(try_signal(SIGUSR2), -ETIMEDOUT);
    co_pool_t *pool = pool_of(1);
    co_task_t *first = spawn_in(pool, await, as_pointer(SIGUSR1));
    co_task_t *second = spawn_in(pool, await, as_pointer(SIGUSR2));
    join_thread(start_thread(raise_here, as_pointer(SIGUSR2)));
    expect_eq(result_of(second), SIGUSR2);
    result_of(spawn_in(pool, raise_here, as_pointer(SIGUSR1)));
    expect_eq(result_of(first), SIGUSR1);
    co_pool_free(pool);
}

Test(signal_wait, none_is_lost_between_calls) {
    expect_eq(try_signal(SIGTERM), -ETIMEDOUT);
    for (int i = 0; i < 3; i++)
        raise_here(as_pointer(SIGTERM));
    for (int i = 0; i < 3; i++)
        expect_eq(try_signal(SIGTERM), SIGTERM);
    expect_eq(try_signal(SIGTERM), -ETIMEDOUT);
}

Test(signal_wait, a_signal_whose_action_was_replaced_is_caught_again) {
    expect_eq(try_signal(SIGTERM), -ETIMEDOUT);
    (void)signal(SIGTERM, SIG_IGN);
    expect_eq(try_signal(SIGTERM), -ETIMEDOUT);
    raise_here(as_pointer(SIGTERM));
    expect_eq(try_signal(SIGTERM), SIGTERM);
}

static atomic_int received;

static void *receive_all(void *count) {
    while (received < as_number(count) && await(as_pointer(SIGUSR1)) == as_pointer(SIGUSR1))
        received++;
    return NULL;
}

Test(signal_wait, none_is_lost_while_the_waiter_parks) {
    try_signal(SIGUSR1);
    int count = scaled(2000);
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_in(pool, receive_all, as_pointer(count));
    for (int sent = 0; sent < count; sent++) {
        raise_here(as_pointer(SIGUSR1));
        if (sent % 8 == 0)
            wait_until(received > sent);
    }
    result_of(task);
    expect_eq(received, count);
    co_pool_free(pool);
}

static void wait_with_all_threads_blocking(void *unused) {
    (void)unused;
    sigset_t set = only(SIGHUP);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    require(kill(getpid(), SIGHUP) == 0);
    require(co_signal_wait(&set) == SIGHUP);
}

Test(signal_wait, a_signal_that_every_thread_blocks_arrives) {
    SKIP_IN("tsan aarch64", "no threads in the child of a threaded process");
    cr_expect(succeeds_in_child(wait_with_all_threads_blocking, NULL));
}

static void wait_in_child(void *unused) {
    require(try_signal(SIGUSR1) == -ETIMEDOUT);
    wait_with_all_threads_blocking(unused);
}

static void fork_with_one_pending(void *delay) {
    try_signal(SIGUSR1); /* starts a thread of the library */
    require(raise(SIGUSR1) == 0);
    for (int64_t end = co_now() + as_number(delay); co_now() < end;)
        continue;
    require(succeeds_in_child(wait_in_child, NULL));
    require(try_signal(SIGUSR1) == SIGUSR1);
}

Test(signal_wait, a_child_forked_at_any_moment_has_none_pending_and_can_wait) {
    SKIP_IN("tsan aarch64", "no threads in the child of a threaded process");
    for (intptr_t ns = 0; ns < 200000; ns += in_mode("valgrind") ? 100000 : 1000)
        cr_assert(succeeds_in_child(fork_with_one_pending, as_pointer(ns)));
}

Test(signal_wait, cancellation_ends_it) {
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_in(pool, await, as_pointer(SIGUSR1));
    co_cancel(task);
    expect_eq(result_of(task), -ECANCELED);
    co_pool_free(pool);
}

Test(signal_wait, a_set_with_nothing_to_catch_is_refused) {
    sigset_t empty;
    sigemptyset(&empty);
    expect_eq(co_signal_wait(NULL), -EINVAL);
    expect_eq(co_signal_wait(&empty), -EINVAL);
    expect_eq(try_signal(SIGKILL), -EINVAL);
    expect_eq(try_signal(SIGSEGV), -EINVAL);
}
