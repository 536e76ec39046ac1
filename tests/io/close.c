/* Closing an fd that others wait on, and what becomes of its number. */
#include "tests/io/calls.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

SUITE(io_close);

/* Gives the closed number to a socket that has input. */
static void reuse(int number, int fresh[2]) {
    unix_pair(fresh);
    if (fresh[1] == number) {
        fresh[1] = fresh[0];
    } else if (fresh[0] != number) {
        require(dup2(fresh[0], number) == number);
        close(fresh[0]);
    }
    fresh[0] = number;
    require(write(fresh[1], "new data", 8) == 8);
}

static void expect_untouched(int fresh[2]) {
    char bytes[16];
    expect_eq(recv(fresh[0], bytes, sizeof bytes, MSG_DONTWAIT), 8);
    expect_eq(recv(fresh[1], bytes, sizeof bytes, MSG_DONTWAIT), -1);
    close(fresh[0]);
    close(fresh[1]);
}

static void close_under_every_call(co_pool_t *pool) {
    EACH_CALL(call) {
        struct attempt attempt;
        int fresh[2];
        if (!(call->endings & ENDS_BY_CLOSE))
            continue;
        attempt_prepare(&attempt, call);
        co_task_t *task = pool ? attempt_spawn(&attempt, pool, false) : NULL;
        stCoRoutine_t *co = pool ? NULL : start_coroutine(attempt_run, &attempt);
        expect_eq(close(attempt.fds[0]), 0);
        reuse(attempt.fds[0], fresh);
        wait_until(attempt.done);
        cr_expect(attempt.error == EBADF, "%s gave %d", call->name, attempt.error);
        expect_untouched(fresh);
        if (pool)
            result_of(task);
        else
            co_release(co);
    }
}

Test(io_close, a_close_on_the_same_thread_ends_every_call_with_ebadf) {
    NEEDS_HOOKS();
    close_under_every_call(NULL);
}

Test(io_close, a_close_on_another_thread_ends_every_call_with_ebadf) {
    NEEDS_HOOKS();
    co_pool_t *pool = pool_of(1);
    close_under_every_call(pool);
    co_pool_free(pool);
}

static void by_fclose(int fd) {
    expect_eq(fclose(fdopen(fd, "r")), 0);
}

static void by_dup2(int fd) {
    expect_eq(dup2(STDERR_FILENO, fd), fd);
}

static void by_dup3(int fd) {
    expect_eq(dup3(STDERR_FILENO, fd, O_CLOEXEC), fd);
}

static void by_close_range(int fd) {
    if (close_range((unsigned)fd, (unsigned)fd + 1, 0))
        expect_eq(errno, ENOSYS);
}

static volatile sig_atomic_t doomed_fd;

static void close_doomed_fd(int signal) {
    (void)signal;
    close(doomed_fd);
}

static void by_signal_handler(int fd) {
    doomed_fd = fd;
    require(signal(SIGUSR1, close_doomed_fd) != SIG_ERR && raise(SIGUSR1) == 0);
}

Test(io_close, each_way_to_close_wakes_the_waiter) {
    NEEDS_HOOKS();
    void (*const ways[])(int) = {by_fclose, by_dup2, by_dup3, by_close_range, by_signal_handler};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct attempt attempt;
        attempt_prepare(&attempt, blocking_calls);
        attempt.fds[0] = fcntl(attempt.fds[0], F_DUPFD, 200 + 2 * (int)i);
        stCoRoutine_t *co = start_coroutine(attempt_run, &attempt);
        ways[i](attempt.fds[0]);
        wait_until(attempt.done);
        expect_eq(attempt.error, EBADF);
        co_release(co);
    }
}

Test(io_close, a_dup2_that_fails_disturbs_no_waiter) {
    NEEDS_HOOKS();
    struct attempt attempt;
    attempt_prepare(&attempt, blocking_calls);
    stCoRoutine_t *co = start_coroutine(attempt_run, &attempt);
    expect_eq(dup2(999, attempt.fds[0]), -1);
    expect_eq(dup2(attempt.fds[0], attempt.fds[0]), attempt.fds[0]);
    attempt.call->release(attempt.fds);
    wait_until(attempt.done);
    expect_eq(attempt.error, 0);
    co_release(co);
}

static bool is_polling(pid_t thread) {
    char path[64], where[64] = "";
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(path, "r");
    require(file && fgets(where, sizeof where, file) && fclose(file) == 0);
    return strstr(where, ") S ");
}

static atomic_int reader_id;

static void *announce_and_read(void *fd) {
    reader_id = gettid();
    return receive_byte(fd);
}

Test(io_close, a_close_ends_the_wait_of_a_thread_that_has_no_env) {
    SKIP_IN("valgrind tsan aarch64", "the tool's own sleeps look like the wait");
    int fds[2], fresh[2];
    tcp_pair(fds);
    pthread_t reader = start_thread(announce_and_read, as_pointer(fds[0]));
    wait_until(reader_id && is_polling(reader_id));
    expect_eq(co_close(fds[0]), 0);
    reuse(fds[0], fresh);
    expect_eq(join_thread(reader), -EBADF);
    expect_untouched(fresh);
}

/* The reader is being woken by old data while the number changes hands. */
Test(io_close, a_woken_reader_never_reaches_the_next_owner_of_the_number) {
    co_pool_t *pool = pool_of(1);
    uint64_t seed = 1;
    for (int round = 0; round < scaled(400); round++) {
        int fds[2], fresh[2];
        unix_pair(fds);
        co_task_t *reader = spawn_on(pool, 0, receive_byte, as_pointer(fds[0]));
        let_worker_run(pool, 0);
        require(write(fds[1], "o", 1) == 1);
        for (int64_t end = co_now() + random_below(&seed, 60000); co_now() < end;)
            continue;
        co_close(fds[0]);
        reuse(fds[0], fresh);
        intptr_t result = result_of(reader);
        cr_assert(result == 'o' || result == -EBADF, "the reader got %d", (int)result);
        expect_untouched(fresh);
        close(fds[1]);
    }
    co_pool_free(pool);
}

static void expect_parks_then_reads(co_pool_t *pool, int fds[2]) {
    co_task_t *reader = spawn_on(pool, 0, receive_byte, as_pointer(fds[0]));
    let_worker_run(pool, 0);
    require(write(fds[1], "x", 1) == 1);
    expect_eq(result_of(reader), 'x');
}

Test(io_close, a_number_that_was_closed_out_of_sight_inherits_nothing) {
    co_pool_t *pool = pool_of(1);
    int old[2], fds[2];
    unix_pair(old);
    expect_parks_then_reads(pool, old);
    fcntl(old[0], F_SETFL, O_NONBLOCK);
    syscall(SYS_close, old[0]);
    require(pipe(fds) == 0 && fds[0] == old[0]);
    expect_parks_then_reads(pool, fds);
    co_pool_free(pool);
}

Test(io_close, fds_that_come_and_go_out_of_sight_still_park) {
    co_pool_t *pool = pool_of(1);
    for (int round = 0; round < 4; round++) {
        int fds[2];
        require(round % 2 ? !syscall(SYS_pipe2, fds, 0)
                          : !syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, fds));
        expect_parks_then_reads(pool, fds);
        syscall(SYS_close, fds[0]);
        syscall(SYS_close, fds[1]);
    }
    co_pool_free(pool);
}

Test(io_close, the_highest_fd_allowed_works_in_little_memory) {
    struct rlimit limit = {1 << 30, 1 << 30};
    if (setrlimit(RLIMIT_NOFILE, &limit)) {
        require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
        limit.rlim_cur = limit.rlim_max;
        require(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    }
    int64_t at_start = resident_bytes();
    co_pool_t *pool = pool_of(1);
    int fds[2];
    unix_pair(fds);
    expect_parks_then_reads(pool, fds);
    int64_t before = resident_bytes();
    /* The kernel's own table takes 8 bytes a number. fd_limit.c goes on to 2^30 without it. */
    fds[0] = fcntl(fds[0], F_DUPFD, (int)(limit.rlim_cur < 1 << 22 ? limit.rlim_cur : 1 << 22) - 1);
    cr_assert(fds[0] >= 0);
    expect_parks_then_reads(pool, fds);
    expect_eq(result_of(spawn_on(pool, 0, receive_byte, as_pointer(INT32_MAX))), -EBADF);
    expect_eq(result_of(spawn_on(pool, 0, receive_byte, as_pointer(-1))), -EBADF);
    if (!in_mode(SLOW_MODES))
        cr_expect(before - at_start < 16 << 20 && resident_bytes() - before < 1 << 20);
    co_pool_free(pool);
}

static void *poll_two(void *arg) {
    const int *fds = arg;
    struct pollfd both[2] = {{.fd = fds[0], .events = POLLIN}, {.fd = fds[1], .events = POLLPRI}};
    return as_pointer(co_poll(NULL, both, 2, -1));
}

Test(io_close, a_close_that_races_with_the_start_of_a_poll_ends_it) {
    co_pool_t *pool = pool_of(1);
    uint64_t seed = 2;
    for (int round = 0; round < scaled(3000); round++) {
        int fds[2];
        unix_pair(fds);
        co_task_t *poller = spawn_on(pool, 0, poll_two, fds);
        for (int64_t end = co_now() + random_below(&seed, 40000); co_now() < end;)
            continue;
        co_close(fds[1]);
        cr_assert(result_of(poller) >= 1);
        co_close(fds[0]);
    }
    co_pool_free(pool);
}
