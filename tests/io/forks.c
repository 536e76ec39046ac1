/* What a child process does to its fds, and to the waits on them. */
#include "tests/io/calls.h"

#include <fcntl.h>
#include <sys/wait.h>

SUITE(io_forks);

static void close_all_under_a_pool(void *unused) {
    (void)unused;
    co_pool_t *pool = pool_of(2);
    int fds[2];
    unix_pair(fds);
    co_task_t *reader = spawn_on(pool, 0, receive_byte, as_pointer(fds[0]));
    let_worker_run(pool, 0);
    closefrom(3);
    require(result_of(reader) == -EBADF && fcntl(fds[1], F_GETFD) < 0);
    unix_pair(fds);
    reader = spawn_on(pool, 0, receive_byte, as_pointer(fds[0]));
    let_worker_run(pool, 0);
    require(write(fds[1], "x", 1) == 1 && result_of(reader) == 'x');
    co_pool_free(pool);
}

Test(io_forks, closefrom_spares_the_fds_of_envs) {
    NEEDS_HOOKS();
    SKIP_IN("tsan aarch64", "no threads in the child of a threaded process");
    cr_expect(succeeds_in_child(close_all_under_a_pool, NULL));
}

static void *spawn_with_vfork(void *unused) {
    (void)unused;
    int status = -1;
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t child = vfork();
    if (!child) {
        usleep(1000); /* must not switch to the parent's coroutines */
        for (int fd = 3; fd < 64; fd++)
            close(fd);
        closefrom(3);
        socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
        _exit(0);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    require(waitpid(child, &status, 0) == child);
    return as_pointer(status);
}

Test(io_forks, a_vfork_child_that_closes_every_fd_disturbs_no_waiter) {
    NEEDS_HOOKS();
    SKIP_IN("tsan", "ThreadSanitizer cannot follow a child in its parent's memory");
    co_pool_t *pool = pool_of(1);
    struct attempt attempt;
    attempt_prepare(&attempt, blocking_calls);
    co_task_t *task = attempt_spawn(&attempt, pool, false);
    expect_eq(result_of(spawn_on(pool, 0, spawn_with_vfork, NULL)), 0);
    expect_eq(as_number(spawn_with_vfork(NULL)), 0);
    let_worker_run(pool, 0);
    cr_expect(!attempt.done);
    attempt.call->release(attempt.fds);
    result_of(task);
    expect_eq(attempt.error, 0);
    co_pool_free(pool);
}

static void finish_in_child(void *arg) {
    struct attempt *attempt = arg;
    attempt->call->release(attempt->fds);
    wait_until(attempt->done);
    require(attempt->error == 0);
}

Test(io_forks, a_wait_goes_on_in_both_a_forked_child_and_its_parent) {
    NEEDS_HOOKS();
    SKIP_IN("tsan", "ThreadSanitizer ignores synchronization in the child of a threaded process");
    EACH_CALL(call) {
        struct attempt attempt;
        if (call->prepare != tcp_pair)
            continue;
        attempt_prepare(&attempt, call);
        stCoRoutine_t *co = start_coroutine(attempt_run, &attempt);
        cr_expect(succeeds_in_child(finish_in_child, &attempt), "%s", call->name);
        finish_in_child(&attempt);
        co_release(co);
    }
}
