/* waitpid, pthread_join and fsync: waits that nothing cuts short. */
#include "tests/hook/neighbours.h"

#include <sys/wait.h>

SUITE(children);

/* A child that exits with `code` once *gate is closed. */
static pid_t start_child(int *gate, int code) {
    int fds[2];
    require(pipe(fds) == 0);
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
        co_disable_hook_sys();
        char byte;
        close(fds[1]);
        _exit(read(fds[0], &byte, 1) == 0 ? code : 99);
    }
    close(fds[0]);
    *gate = fds[1];
    return pid;
}

static void *status_of(void *pid) {
    int status = 0;
    co_set_deadline(1);
    cr_expect_gt(waitpid((pid_t)as_number(pid), &status, WUNTRACED), 0);
    return as_pointer(status);
}

Test(children, waitpid_parks_for_one_child_or_a_group_or_any) {
    setenv("COPOOL_BLOCKING_THREADS", "1", 1);
    co_pool_t *pool = pool_of(1);
    for (int form = 0; form < 4; form++) {
        int gate;
        pid_t pid = start_child(&gate, 10 + form);
        if (form == 3)
            setpgid(pid, pid);
        pid_t asked[] = {pid, -1, 0, -pid};
        co_task_t *task = spawn_and_settle(pool, status_of, as_pointer(asked[form]));
        expect_eq(co_blocking(return_arg, NULL, NULL), 0); /* it has not taken the one thread */
        close(gate);
        expect_eq(result_of(task), W_EXITCODE(10 + form, 0));
    }
    co_pool_free(pool);
}

Test(children, waitpid_reports_a_stop) {
    int gate;
    pid_t pid = start_child(&gate, 0);
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_and_settle(pool, status_of, as_pointer(pid));
    kill(pid, SIGSTOP);
    expect_eq(result_of(task), W_STOPCODE(SIGSTOP));
    kill(pid, SIGKILL);
    expect_eq(result_of(spawn_in(pool, status_of, as_pointer(pid))), SIGKILL);
    close(gate);
    co_pool_free(pool);
}

static void *wait_with_hooks(void *unused) {
    co_enable_hook_sys();
    expect_eq(waitpid(-1, NULL, WNOHANG), 0);
    cr_expect(waitpid(getpid(), NULL, 0) == -1 && errno == ECHILD);
    wait(NULL);
    return unused;
}

Test(children, a_released_waiter_reaps_nothing) {
    int gate;
    pid_t pid = start_child(&gate, 0);
    co_release(start_coroutine(wait_with_hooks, NULL));
    close(gate);
    expect_eq(waitpid(pid, NULL, 0), pid);
}

static co_sem_t may_end;

static void *end_when_told(void *value) {
    co_sem_wait(&may_end);
    return value;
}

static void *tell_to_end(void *unused) {
    co_sched_yield();
    co_sem_post(&may_end, 1);
    return unused;
}

static void *join_threads(void *unused) {
    co_set_deadline(1);
    pthread_t thread = start_thread(end_when_told, as_pointer(42));
    struct timespec end = time_in(CLOCK_REALTIME, 5);
    expect_eq(pthread_timedjoin_np(thread, NULL, &end), ETIMEDOUT);
    cr_expect(has_come(CLOCK_REALTIME, end));
    end = time_in(CLOCK_MONOTONIC, 5);
    expect_eq(pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &end), ETIMEDOUT);
    cr_expect(has_come(CLOCK_MONOTONIC, end));
    if (!in_mode("tsan")) /* which forgets a thread that a join has failed on */
        expect_eq(pthread_join(pthread_self(), NULL), EDEADLK);
    stCoRoutine_t *neighbour = start_coroutine(tell_to_end, NULL);
    expect_eq(join_thread(thread), 42);
    co_release(neighbour);
    return unused;
}

Test(children, pthread_join_parks) {
    run_as_task(join_threads, NULL);
}

static void *join_with_hooks(void *thread) {
    co_enable_hook_sys();
    return as_pointer(join_thread(*(pthread_t *)thread));
}

Test(children, a_released_joiner_leaves_the_thread_to_be_joined) {
    pthread_t thread = start_thread(end_when_told, as_pointer(42));
    stCoRoutine_t *co = start_coroutine(join_with_hooks, &thread);
    co_sleep(CO_MS(20));
    co_release(co);
    co_sem_post(&may_end, 1);
    struct timespec end = time_in(CLOCK_REALTIME, 30000);
    void *value = NULL;
    expect_eq(pthread_timedjoin_np(thread, &value, &end), 0);
    expect_eq(as_number(value), 42);
}

static void *occupy_thread(void *unused) {
    expect_eq(co_blocking(end_when_told, NULL, NULL), 0);
    return unused;
}

static void *flush(void *file) {
    int fds[2];
    require(pipe(fds) == 0);
    co_set_deadline(1);
    expect_eq(fsync(fileno(file)), 0);
    expect_eq(fdatasync(fileno(file)), 0);
    cr_expect(fsync(fds[0]) == -1 && errno == EINVAL);
    cr_expect(fdatasync(-1) == -1 && errno == EBADF);
    close(fds[0]);
    close(fds[1]);
    return NULL;
}

Test(children, fsync_waits_for_an_offload_thread_past_any_deadline) {
    setenv("COPOOL_BLOCKING_THREADS", "1", 1);
    FILE *file = tmpfile();
    co_pool_t *pool = pool_of(1);
    co_task_t *occupier = spawn_and_settle(pool, occupy_thread, NULL);
    co_task_t *task = spawn_and_settle(pool, flush, file);
    co_cancel(task);
    co_set_deadline(co_now() + CO_MS(20));
    expect_eq(co_task_wait(task), -ETIMEDOUT);
    co_set_deadline(CO_NEVER);
    co_sem_post(&may_end, 1);
    result_of(task);
    result_of(occupier);
    co_pool_free(pool);
    (void)fclose(file);
}
