#include "tests/diag/scene.h"

#include <sys/mman.h>

SUITE(dump_signal);

static volatile sig_atomic_t host_heard;

static void hear(int signal) {
    host_heard = signal;
}

static const char *dump_by_signal(void) {
    int fd = memfd_create("stderr", MFD_CLOEXEC), saved = dup(STDERR_FILENO);
    require(dup2(fd, STDERR_FILENO) >= 0 && kill(getpid(), SIGUSR1) == 0);
    const char *text = NULL;
    wait_until(strstr(text = contents_of(fd), " in all\n"));
    require(dup2(saved, STDERR_FILENO) >= 0);
    close(saved);
    close(fd);
    return text;
}

Test(dump_signal, answers_each_time_though_every_worker_is_stuck) {
    setenv("COPOOL_DUMP_SIGNAL", "usr1", 1);
    setenv("COPOOL_STALL_MS", "0", 1);
    co_pool_t *pool = pool_of(1);
    struct gate gate;
    co_task_t *hog = start_hog(pool, 0, "hog", &gate);
    for (int i = 0; i < 2; i++)
        cr_expect(strstr(dump_by_signal(), "task \"hog\""));
    stop_hog(hog, &gate);
    co_pool_free(pool);
    wait_until(!thread_named("copool-monitor"));
    expect_eq(raise(SIGUSR1), 0); /* and does not end the process afterwards */
}

Test(dump_signal, works_with_no_pool_and_still_reaches_the_hosts_handler) {
    setenv("COPOOL_DUMP_SIGNAL", "USR1", 1);
    (void)signal(SIGUSR1, hear);
    stCoRoutine_t *co = start_coroutine(sleep_an_hour, NULL);
    cr_expect(strstr(dump_by_signal(), "coroutine sleep_an_hour()"));
    co_release(co);
    co_env_close();
    expect_eq(host_heard, SIGUSR1);
    wait_until(!thread_named("copool-monitor"));
}

Test(dump_signal, is_heard_though_the_host_blocks_it) {
    SKIP_IN("tsan", "the tool holds a signal back from a thread in a system call");
    setenv("COPOOL_DUMP_SIGNAL", "USR1", 1);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    co_pool_t *pool = pool_of(1);
    cr_expect(strstr(dump_by_signal(), "0 coroutines"));
    co_pool_free(pool);
}

static void dump_own_coroutine(void *unused) {
    (void)unused;
    require(strstr(dump_by_signal(), "coroutine sleep_an_hour()"));
}

Test(dump_signal, works_in_a_forked_child) {
    SKIP_IN("tsan aarch64", "the tool cannot start a thread after a fork");
    setenv("COPOOL_DUMP_SIGNAL", "USR1", 1);
    stCoRoutine_t *co = start_coroutine(sleep_an_hour, NULL);
    cr_expect(succeeds_in_child(dump_own_coroutine, NULL));
    co_release(co);
}

Test(dump_signal, a_bad_value_fails_the_pool_and_says_why) {
    setenv("COPOOL_DUMP_SIGNAL", "KILL", 1);
    log_capture();
    co_pool_t *pool;
    expect_eq(co_pool_create(&pool, NULL), -EINVAL);
    expect_eq(log_count("COPOOL_DUMP_SIGNAL=\"KILL\""), 1);
}
