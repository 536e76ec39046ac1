/* Bad arguments give an error, and change nothing. */
#include "tests/support/callers.h"

SUITE(bad_arguments);

Test(bad_arguments, pools_refuse_them) {
    static const co_pool_opts_t bad[] = {
        {.threads = -1}, {.threads = 1025}, {.stack_size = SIZE_MAX}, {.stack_size = 1U << 31}};
    log_capture();
    int threads = thread_count();
    co_pool_t *pool;
    expect_eq(co_pool_create(NULL, NULL), -EINVAL);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        expect_eq(co_pool_create(&pool, &bad[i]), -EINVAL);
    expect_eq(thread_count(), threads);
}

Test(bad_arguments, spawn_refuses_them_and_leaves_the_group_empty) {
    log_capture();
    co_group_t group = {0};
    co_spawn_opts_t opts = {.pool = pool_of(1), .group = &group};
    co_task_t *task;
    expect_eq(co_go(NULL, NULL), -EINVAL);
    expect_eq(co_spawn(&task, &opts, NULL, NULL), -EINVAL);
    opts.stack_size = SIZE_MAX;
    expect_eq(co_spawn(&task, &opts, return_arg, NULL), -EINVAL);
    opts.stack_size = 0;
    opts.env = UINT64_MAX;
    expect_eq(co_spawn(&task, &opts, return_arg, NULL), -ESRCH);
    expect_eq(co_group_wait(&group), 0);
    expect_eq(co_pool_shutdown(opts.pool, AN_HOUR), 0);
    expect_eq(co_spawn(&task, &opts, return_arg, NULL), -ESHUTDOWN);
    expect_eq(co_group_wait(&group), 0);
    expect_eq(stats_of(opts.pool, -1).live, 0);
    co_pool_free(opts.pool);
}

Test(bad_arguments, waits_refuse_null) {
    co_mutex_t mutex = {0};
    co_cond_t cond = {0};
    expect_eq(co_join(NULL, NULL), -EINVAL);
    expect_eq(co_task_wait(NULL), -EINVAL);
    expect_eq(co_group_wait(NULL), -EINVAL);
    expect_eq(co_sem_wait(NULL), -EINVAL);
    expect_eq(co_cond_wait(NULL, &mutex), -EINVAL);
    expect_eq(co_cond_wait(&cond, NULL), -EINVAL);
    expect_eq(co_cond_signal(NULL), -EINVAL);
    expect_eq(co_cond_broadcast(NULL), -EINVAL);
    expect_eq(co_cond_timedwait(NULL, 1), -EINVAL);
}

Test(bad_arguments, channels_refuse_them) {
    co_chan_t *chan;
    int item = 0;
    expect_eq(co_chan_create(NULL, 1, 1), -EINVAL);
    expect_eq(co_chan_create(&chan, SIZE_MAX, 2), -EINVAL);
    expect_eq(co_chan_create(&chan, 2, SIZE_MAX / 2 + 1), -EINVAL);
    expect_eq(co_chan_create(&chan, 1, SIZE_MAX - 8), -EINVAL);
    expect_eq(co_chan_send(NULL, &item), -EINVAL);
    expect_eq(co_chan_recv(NULL, &item), -EINVAL);
    expect_eq(co_chan_try_send(NULL, &item), -EINVAL);
    expect_eq(co_chan_try_recv(NULL, &item), -EINVAL);
    expect_eq(co_chan_select(NULL, 1), -EINVAL);
    chan = int_chan(1);
    expect_eq(co_chan_send(chan, NULL), -EINVAL);
    expect_eq(co_chan_try_send(chan, NULL), -EINVAL);
    co_case_t no_item = {.chan = chan, .send = true};
    expect_eq(co_chan_select(&no_item, 1), -EINVAL);
    expect_eq(co_chan_select(&no_item, SIZE_MAX), -EINVAL);
    expect_eq(co_chan_try_recv(chan, &item), -EAGAIN);
    co_chan_free(chan);
}

Test(bad_arguments, a_null_result_pointer_discards_the_item) {
    co_chan_t *chan = int_chan(1);
    send_one(chan);
    expect_eq(co_chan_recv(chan, NULL), 0);
    expect_eq(co_chan_try_recv(chan, NULL), -EAGAIN);
    co_chan_free(chan);
}

Test(bad_arguments, coroutines_refuse_them) {
    log_capture();
    stCoRoutine_t *co;
    expect_eq(co_create(NULL, NULL, return_arg, NULL), -EINVAL);
    expect_eq(co_create(&co, NULL, NULL, NULL), 0); /* as in libco, it ends at once */
    co_resume(co);
    co_release(co);
    cr_expect_null(co_alloc_sharestack(0, 1 << 16));
    cr_expect_null(co_alloc_sharestack(-1, 1 << 16));
}

static void pass_null_to_calls_without_a_result(void *arg) {
    co_resume(arg);
    co_reset(arg);
    co_release(arg);
    co_cancel(arg);
    co_detach(arg);
    co_group_cancel(arg);
    co_chan_close(arg);
    co_chan_free(arg);
    co_cond_free(arg);
    co_free_sharestack(arg);
    co_pool_free(arg);
}

Test(bad_arguments, calls_without_a_result_ignore_null) {
    cr_expect(succeeds_in_child(pass_null_to_calls_without_a_result, NULL));
}

static co_task_t *own_handle;

static void *join_self(void *sem) {
    co_sem_wait(sem);
    expect_eq(co_task_wait(own_handle), -EDEADLK);
    return as_pointer(co_join(own_handle, NULL));
}

Test(bad_arguments, a_task_cannot_join_itself) {
    co_sem_t sem = {0};
    co_group_t group = {0};
    own_handle = spawn_with((co_spawn_opts_t){.group = &group}, join_self, &sem);
    co_sem_post(&sem, 1);
    expect_eq(co_group_wait(&group), 0);
    expect_eq(result_of(own_handle), -EDEADLK);
}
