/* fork, vfork and exit, while workers are busy. */
#include "tests/support/callers.h"

#include <sys/wait.h>

SUITE(forks);

#define FORK_UNFRIENDLY "tsan aarch64"
#define WHY "the tool cannot start threads after a fork with threads"

static atomic_int laps;

static void *churn(void *pool) {
    co_chan_t *chan = int_chan(0);
    for (int lap = 0; !co_cancelled(); lap++, laps++) {
        co_spawn_opts_t opts = {.stack_size = (size_t)(64 + lap % 8 * 16) << 10};
        co_task_t *sender = spawn_with(opts, send_one, chan);
        receive_int(chan);
        co_join(sender, NULL);
        co_migrate(co_pool_env(pool, lap % co_pool_threads(pool)));
    }
    co_chan_free(chan);
    return NULL;
}

static co_pool_t *load(co_pool_t *pool) {
    for (int i = 0; i < 8; i++)
        spawn_detached((co_spawn_opts_t){.pool = pool}, churn, pool);
    wait_until(laps > 20);
    return pool;
}

static void use_pools_afresh(void *inherited) {
    int before = laps;
    co_spawn_opts_t opts = {.pool = inherited};
    require(co_spawn(NULL, &opts, return_arg, NULL) == -ESHUTDOWN);
    require(co_pool_shutdown(inherited, AN_HOUR) == 0);
    require(result_of(spawn_in(NULL, return_arg, as_pointer(5))) == 5);
    require(run_as_task(return_arg, as_pointer(6)) == 6);
    co_pool_free(inherited);
    require(laps == before);
}

Test(forks, a_child_gets_a_new_default_pool_and_finds_inherited_pools_shut_down) {
    SKIP_IN(FORK_UNFRIENDLY " asan", WHY);
    load(NULL);
    co_pool_t *pool = load(pool_of(2));
    for (int i = 0; i < 15; i++)
        cr_assert(succeeds_in_child(use_pools_afresh, pool));
    int before = laps;
    wait_until(laps > before);
    co_pool_free(pool);
    co_pool_shutdown(NULL, 0);
}

static int fds[2];
static struct call reader, sleeper;

static void finish_inherited_coroutines(void *arg) {
    require(call_finish(&sleeper) == 0);
    require(write(fds[1], "c", 1) == 1);
    require(call_finish(&reader) == 'c');
    co_close(fds[0]);
    co_env_close();
    (void)arg;
}

Test(forks, a_child_keeps_the_coroutines_of_its_thread_and_the_parent_loses_no_event) {
    SKIP_IN("tsan", "the tool ignores locks after a fork with threads");
    unix_pair(fds);
    call_start(&reader, receive_byte, as_pointer(fds[0]));
    call_start(&sleeper, sleep_for_ms, as_pointer(5));
    cr_expect(succeeds_in_child(finish_inherited_coroutines, NULL));
    expect_eq(call_finish(&sleeper), 0);
    expect_eq(write(fds[1], "p", 1), 1);
    expect_eq(call_finish(&reader), 'p');
}

static void *count_laps(void *arg) {
    while (co_sleep(as_number(arg)) == 0 && !co_cancelled())
        laps++;
    return NULL;
}

static void be_the_only_task(void *arg) {
    int before = laps;
    require(co_sleep(CO_MS(10)) == 0);
    co_sched_yield();
    require(result_of(spawn_in(NULL, return_arg, arg)) == 0);
    require(laps == before);
}

static void *fork_among_neighbours(void *arg) {
    for (int i = 0; i < 4; i++) {
        co_spawn_opts_t opts = {.env = co_env_id(), .share_stack = i / 2};
        co_detach(spawn_parked(opts, count_laps, as_pointer(i % 2 * CO_MS(1))));
    }
    require(co_go(count_up, &laps) == 0);
    cr_expect(succeeds_in_child(be_the_only_task, NULL));
    return arg;
}

Test(forks, a_child_has_no_task_but_the_one_that_forked) {
    SKIP_IN(FORK_UNFRIENDLY, WHY);
    run_as_task(fork_among_neighbours, NULL);
}

static void *run_true(void *use_vfork) {
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = use_vfork ? vfork() : fork();
    if (pid == 0) {
        for (int fd = 3; fd < 256; fd++)
            close(fd);
        execl("/bin/true", "true", (char *)NULL);
        _exit(1);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    int status = -1;
    require(pid > 0 && waitpid(pid, &status, 0) == pid);
    return as_pointer(status);
}

Test(forks, a_child_that_closes_every_fd_and_execs_leaves_waiters_undisturbed) {
    SKIP_IN("tsan valgrind", "the tool's own fds would be closed");
    co_spawn_opts_t opts = {.pool = load(pool_of(2))};
    unix_pair(fds);
    for (int i = 0; i < 8; i++) {
        co_task_t *waiter = spawn_parked(opts, receive_byte, as_pointer(fds[0]));
        void *use_vfork = as_pointer(i % 2);
        expect_eq(i < 4 ? result_of(spawn_on(opts.pool, 0, run_true, use_vfork))
                        : as_number(run_true(use_vfork)),
                  0);
        expect_eq(write(fds[1], "x", 1), 1);
        expect_eq(result_of(waiter), 'x');
    }
    co_pool_free(opts.pool);
}

static void close_files(void) {
    close(fds[0]);
    close(fds[1]);
    (void)fputs("files closed\n", stderr);
}

static void *exit_with_3(void *arg) {
    exit(3);
    return arg;
}

static void exit_under_load(void *from_a_task) {
    unix_pair(fds);
    require(atexit(close_files) == 0);
    load(NULL);
    require(co_go(receive_byte, as_pointer(fds[0])) == 0);
    if (from_a_task)
        result_of(spawn_in(NULL, exit_with_3, NULL));
    exit_with_3(NULL);
}

Test(forks, exit_with_busy_workers_neither_crashes_nor_hangs) {
    SKIP_IN(FORK_UNFRIENDLY " asan valgrind", "the tool checks a heap that is still in use");
    for (int i = 0; i < 10; i++) {
        struct child child = run_in_child(exit_under_load, as_pointer(i % 2));
        cr_expect(WIFEXITED(child.status) && WEXITSTATUS(child.status) == 3, "status %#x: %s",
                  child.status, child.errors);
        cr_expect_str_eq(child.errors, "files closed\n");
    }
}
