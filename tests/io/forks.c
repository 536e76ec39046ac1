/* What a child process does to its fds, and to the waits on them. */
#include "tests/io/calls.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

SUITE(io_forks);

static void close_each(int (*close_one)(int), int first) {
    for (int fd = first; fd < 256; fd++)
        close_one(fd);
}

static void by_close(int first) {
    close_each(close, first);
}

static void by_co_close(int first) {
    close_each(co_close, first);
}

static void (*const ways_to_close_all[])(int first) = {closefrom, by_close, by_co_close};

static void close_all_under_a_pool(void *way) {
    co_pool_t *pool = pool_of(2);
    int fds[2];
    unix_pair(fds);
    co_task_t *reader = spawn_on(pool, 0, receive_byte, as_pointer(fds[0]));
    let_worker_run(pool, 0);
    int own = co_env_fd();
    ways_to_close_all[as_number(way)](3);
    require(fcntl(own, F_GETFD) >= 0);
    require(result_of(reader) == -EBADF && fcntl(fds[1], F_GETFD) < 0);
    unix_pair(fds);
    reader = spawn_on(pool, 0, receive_byte, as_pointer(fds[0]));
    let_worker_run(pool, 0);
    require(write(fds[1], "x", 1) == 1 && result_of(reader) == 'x');
    co_pool_free(pool);
}

Test(io_forks, closing_every_fd_spares_those_of_envs) {
    NEEDS_HOOKS();
    SKIP_IN("tsan aarch64", "no threads in the child of a threaded process");
    for (int way = 0; way < (int)COUNT_OF(ways_to_close_all); way++)
        cr_expect(succeeds_in_child(close_all_under_a_pool, as_pointer(way)), "way %d", way);
}

static void write_to_log(void *log) {
    require(write((int)as_number(log), "x", 1) == 1);
}

static void daemonise(void *unused) {
    (void)unused;
    int own = co_env_fd(), log;
    by_close(3);
    do
        require((log = open("/dev/null", O_WRONLY)) >= 0);
    while (log < own);
    require(succeeds_in_child(write_to_log, as_pointer(log)));
}

Test(io_forks, a_daemon_keeps_what_it_opens_between_its_two_forks) {
    NEEDS_HOOKS();
    SKIP_IN("tsan", "ThreadSanitizer has fds of its own");
    co_init_curr_thread_env();
    cr_expect(succeeds_in_child(daemonise, NULL));
}

/* The envs' fds are the only ones that the program has not made. */
static void dup_onto_every_fd(void *unused) {
    (void)unused;
    enum { LAST = 40 };
    closefrom(3);
    co_pool_t *pool = pool_of(2);
    int file = fcntl(memfd_create("kept", 0), F_DUPFD, 2 * LAST);
    for (int fd = 3; fd <= LAST; fd++)
        require((fd % 2 ? dup2(file, fd) : dup3(file, fd, O_CLOEXEC)) == fd);
    int fds[2];
    unix_pair(fds);
    for (int worker = 0; worker < 2; worker++) {
        require(result_of(spawn_on(pool, worker, sleep_for_ms, as_pointer(2))) == 0);
        co_task_t *reader = spawn_on(pool, worker, receive_byte, as_pointer(fds[0]));
        let_worker_run(pool, worker);
        require(write(fds[1], "x", 1) == 1 && result_of(reader) == 'x');
    }
    co_pool_free(pool);
    for (int fd = 3; fd <= LAST; fd++)
        require(lseek(fd, 0, SEEK_END) == 0);
}

Test(io_forks, dup2_onto_the_fd_of_an_env_harms_neither) {
    NEEDS_HOOKS();
    SKIP_IN("tsan aarch64", "no threads in the child of a threaded process");
    cr_expect(succeeds_in_child(dup_onto_every_fd, NULL));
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

static char *const no_op[] = {"sh", "-c", ":", NULL};

static void by_spawn(void) {
    pid_t child;
    require(!posix_spawn(&child, "/bin/sh", NULL, NULL, no_op, environ) && wait(NULL) == child);
}

static void by_spawnp(void) {
    pid_t child;
    require(!posix_spawnp(&child, "sh", NULL, NULL, no_op, environ) && wait(NULL) == child);
}

static void by_vfork(void) {
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (!child)
        _exit(0);
    require(wait(NULL) == child);
}

static void by_system(void) {
    require(system(":") == 0); // NOLINT(cert-env33-c)
}

static void by_popen(void) {
    FILE *output = popen(":", "r"); // NOLINT(cert-env33-c)
    require(output && pclose(output) == 0);
}

/* The raw call stands for the child, which shares the open file and makes it blocking. */
Test(io_forks, accept_parks_whatever_a_spawned_program_does_to_the_listener) {
    NEEDS_HOOKS();
    SKIP_IN("tsan", "ThreadSanitizer cannot follow a child in its parent's memory");
    void (*const ways[])(void) = {by_spawn, by_spawnp, by_vfork, by_system, by_popen};
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        int listener = loopback_listener();
        co_set_deadline(1);
        expect_eq(co_accept(listener, NULL, NULL), -1);
        ways[way]();
        require(syscall(SYS_fcntl, listener, F_SETFL, 0) == 0);
        loopback_connect(listener);
        co_set_deadline(CO_NEVER);
        cr_expect_geq(co_accept(listener, NULL, NULL), 0);
        cr_expect(syscall(SYS_fcntl, listener, F_GETFL) & O_NONBLOCK, "way %zu", way);
    }
}
