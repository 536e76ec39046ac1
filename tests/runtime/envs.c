/* Opening and closing envs, and what threads cost. */
#include "tests/support/callers.h"

#include <sys/resource.h>

SUITE(envs);

Test(envs, init_is_idempotent) {
    co_init_curr_thread_env();
    co_env_id_t id = co_env_id();
    int fds = open_fd_count();
    co_init_curr_thread_env();
    cr_expect_neq(id, 0);
    expect_eq(co_env_id(), id);
    expect_eq(open_fd_count(), fds);
}

Test(envs, close_frees_the_fds_and_an_id_is_never_reused) {
    int fds = open_fd_count();
    co_env_id_t ids[20];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        ids[i] = co_env_id();
        cr_expect_geq(co_env_fd(), 0);
        co_env_close();
        co_env_close();
        for (size_t earlier = 0; earlier < i; earlier++)
            cr_expect_neq(ids[earlier], ids[i]);
    }
    cr_expect_null(co_self());
    expect_eq(open_fd_count(), fds);
}

Test(envs, the_id_is_zero_while_no_env_can_be_made) {
    log_capture();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    SKIP_IN("valgrind", "valgrind only emulates the descriptor limit");
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
    co_env_id_t id = co_env_id();
    stCoRoutine_t *co;
    int created = co_create(&co, NULL, return_arg, NULL);
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    expect_eq(id, 0);
    expect_eq(created, -EMFILE);
    cr_expect_neq(co_env_id(), 0);
}

static void start_without_standard_fds(void *unused) {
    (void)unused;
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    require(co_env_id() && co_env_fd() > STDERR_FILENO);
    int fds[2];
    require(pipe(fds) == 0 && fds[0] == STDIN_FILENO && fds[1] == STDOUT_FILENO);
}

Test(envs, its_fds_never_take_the_place_of_standard_ones) {
    cr_expect(succeeds_in_child(start_without_standard_fds, NULL));
}

Test(envs, a_thread_with_no_env_waits_without_an_fd_or_a_thread) {
    int fds = open_fd_count(), threads = thread_count();
    co_chan_t *chan = int_chan(0);
    expect_eq(co_sleep(CO_MS(1)), 0);
    co_set_deadline(co_now() + CO_MS(1));
    expect_eq(as_number(receive_int(chan)), -ETIMEDOUT);
    expect_eq(open_fd_count(), fds);
    expect_eq(thread_count(), threads);
    co_chan_free(chan);
}

static void *nap_and_send(void *chan) {
    co_sleep(CO_MS(2));
    return send_one(chan);
}

Test(envs, a_thread_with_an_env_runs_its_coroutines_while_it_waits) {
    co_chan_t *chan = int_chan(0);
    struct call sender;
    call_start(&sender, nap_and_send, chan);
    expect_eq(as_number(receive_int(chan)), 1);
    call_finish(&sender);
    co_chan_free(chan);
}

static void *use_a_coroutine(void *arg) {
    co_release(start_coroutine(sleep_an_hour, NULL));
    return arg;
}

static void run_short_threads(int count) {
    while (count--)
        join_thread(start_thread(use_a_coroutine, NULL));
}

Test(envs, ten_thousand_short_threads_leave_fds_and_memory_flat) {
    run_short_threads(scaled(200));
    int fds = open_fd_count();
    int64_t resident = resident_bytes();
    run_short_threads(scaled(10000));
    expect_eq(open_fd_count(), fds);
    int64_t growth = resident_bytes() - resident;
    cr_expect(growth < 2 << 20 || in_mode(SLOW_MODES), "grew by %d bytes", (int)growth);
}

static stCoRoutine_t *orphan;

static void *leave_a_receiver(void *chan) {
    orphan = start_coroutine(receive_int, chan);
    return NULL;
}

Test(envs, thread_exit_withdraws_the_waits_of_its_coroutines) {
    co_chan_t *chan = int_chan(0);
    join_thread(start_thread(leave_a_receiver, chan));
    expect_eq(co_chan_try_send(chan, &(int){1}), -EAGAIN);
    co_release(orphan);
    co_chan_free(chan);
}

static co_env_id_t target;
static atomic_int arrived;

static void *sleep_at_target(void *arg) {
    int error = co_migrate(target);
    arrived++;
    return error ? as_pointer(error) : sleep_an_hour(arg);
}

Test(envs, close_cancels_its_tasks_and_runs_them_to_their_end) {
    target = co_env_id();
    co_spawn_opts_t opts = {.pool = pool_of(1)};
    co_task_t *task = spawn_with(opts, sleep_at_target, NULL);
    wait_until(arrived);
    co_env_close();
    expect_eq(result_of(task), -ECANCELED);
    co_pool_free(opts.pool);
}

static void *send_a_visitor(void *pool) {
    return spawn_parked((co_spawn_opts_t){.pool = pool}, sleep_at_target, NULL);
}

Test(envs, close_runs_what_the_inbox_accepted_and_refuses_the_rest) {
    target = co_env_id();
    co_pool_t *pool = pool_of(1);
    co_task_t *accepted = as_pointer(join_thread(start_thread(send_a_visitor, pool)));
    expect_eq(arrived, 0);
    co_env_close();
    expect_eq(arrived, 1);
    expect_eq(result_of(accepted), -ECANCELED);
    expect_eq(result_of(spawn_in(pool, sleep_at_target, NULL)), -ESRCH);
    co_spawn_opts_t opts = {.pool = pool, .env = target};
    expect_eq(co_spawn(NULL, &opts, return_arg, NULL), -ESRCH);
    co_pool_free(pool);
}

static _Atomic co_env_id_t fleeting;
static atomic_bool stop;

static void *host_briefly(void *arg) {
    fleeting = co_env_id();
    co_env_step(CO_MS(1));
    return arg;
}

static void *visit_fleeting_envs(void *visits) {
    co_env_id_t home = co_env_id();
    while (!stop) {
        co_env_id_t to = fleeting;
        int error = to ? co_migrate(to) : -ESRCH;
        require(error == 0 || error == -ESRCH);
        require(co_env_id() == (error ? home : to));
        if (!error)
            count_up(visits);
        require(co_migrate(home) == 0);
        co_sched_yield();
    }
    return NULL;
}

Test(envs, a_thread_may_exit_while_others_send_to_it) {
    co_group_t group = {0};
    co_spawn_opts_t opts = {.pool = pool_of(2), .group = &group};
    atomic_int visits = 0;
    for (int i = 0; i < 8; i++)
        spawn_detached(opts, visit_fleeting_envs, &visits);
    for (int i = scaled(60); i > 0 || !visits; i--)
        join_thread(start_thread(host_briefly, NULL));
    stop = true;
    expect_eq(co_group_wait(&group), 0);
    co_pool_free(opts.pool);
    cr_expect_gt(visits, 0);
}
