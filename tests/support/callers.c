#include "tests/support/callers.h"

#include <sched.h>

struct launch {
    enum caller kind;
    co_fn_t fn;
    void *arg;
    atomic_bool started;
};

static void *run_call(void *arg) {
    struct call *call = arg;
    call->result = as_number(call->fn(call->arg));
    call->done = true;
    return NULL;
}

static void call_start_on(struct call *call, stShareStack_t *stacks, co_fn_t fn, void *arg) {
    *call = (struct call){.fn = fn, .arg = arg};
    require(co_create(&call->co, &(stCoRoutineAttr_t){.share_stack = stacks}, run_call, call) == 0);
    co_resume(call->co);
}

void call_start(struct call *call, co_fn_t fn, void *arg) {
    call_start_on(call, NULL, fn, arg);
}

intptr_t call_finish(struct call *call) {
    while (!call->done)
        require(co_env_step(CO_MS(100)) >= 0);
    co_release(call->co);
    return call->result;
}

static intptr_t launch_task(const struct launch *launch, bool share_stack) {
    co_spawn_opts_t opts = {.pool = pool_of(1), .share_stack = share_stack};
    intptr_t result = result_of(spawn_with(opts, launch->fn, launch->arg));
    co_pool_free(opts.pool);
    return result;
}

static intptr_t launch_coroutine(const struct launch *launch, bool share_stack) {
    stShareStack_t *stacks = share_stack ? co_alloc_sharestack(1, 256 << 10) : NULL;
    struct call call;
    call_start_on(&call, stacks, launch->fn, launch->arg);
    intptr_t result = call_finish(&call);
    require(!stacks || co_free_sharestack(stacks) == 0);
    return result;
}

static void *run_launch(void *arg) {
    struct launch launch = *(struct launch *)arg;
    free(arg);
    if (launch.kind == AS_TASK || launch.kind == AS_SHARE_TASK)
        return as_pointer(launch_task(&launch, launch.kind == AS_SHARE_TASK));
    if (launch.kind == AS_COROUTINE || launch.kind == AS_SHARE_COROUTINE)
        return as_pointer(launch_coroutine(&launch, launch.kind == AS_SHARE_COROUTINE));
    if (launch.kind == AS_THREAD_WITH_ENV)
        co_init_curr_thread_env();
    return launch.fn(launch.arg);
}

pthread_t start_caller(enum caller kind, co_fn_t fn, void *arg) {
    struct launch *launch = malloc(sizeof *launch);
    require(launch);
    *launch = (struct launch){.kind = kind, .fn = fn, .arg = arg};
    return start_thread(run_launch, launch);
}

void run_as_every_caller(co_fn_t fn, void *arg) {
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        join_thread(start_caller(kind, fn, arg));
}

static void *announce_and_run(void *arg) {
    struct launch *launch = arg;
    co_fn_t fn = launch->fn;
    void *fn_arg = launch->arg;
    launch->started = true;
    return fn(fn_arg);
}

void expect_numbers_pass(co_chan_t *chan, co_fn_t send, co_fn_t sum, int count) {
    pthread_t senders[CALLER_KINDS], receivers[CALLER_KINDS];
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++) {
        senders[kind] = start_caller(kind, send, as_pointer(kind));
        receivers[kind] = start_caller(kind, sum, NULL);
    }
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        join_thread(senders[kind]);
    co_chan_close(chan);
    int64_t total = 0, items = (int64_t)count * CALLER_KINDS;
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        total += join_thread(receivers[kind]);
    expect_eq(total, items * (items - 1) / 2);
}

co_task_t *spawn_parked(co_spawn_opts_t opts, co_fn_t fn, void *arg) {
    struct launch launch = {.fn = fn, .arg = arg};
    if (!opts.env)
        opts.env = co_pool_env(opts.pool, 0);
    co_task_t *task = spawn_with(opts, announce_and_run, &launch);
    wait_until(launch.started);
    /* The worker comes to a second task only once the first has stopped. */
    result_of(spawn_with((co_spawn_opts_t){.pool = opts.pool, .env = opts.env}, return_arg, NULL));
    return task;
}

void spawn_detached(co_spawn_opts_t opts, co_fn_t fn, void *arg) {
    require(co_spawn(NULL, &opts, fn, arg) == 0);
}

void settle(void) {
    for (int turn = 0; turn < 10; turn++)
        require(co_env_step(0) >= 0);
}

co_chan_t *int_chan(size_t capacity) {
    co_chan_t *chan;
    require(co_chan_create(&chan, sizeof(int), capacity) == 0);
    return chan;
}

co_stats_t stats_of(co_pool_t *pool, int worker) {
    co_stats_t stats;
    require(co_pool_stats(pool, worker, &stats) == 0);
    return stats;
}

static char events[256];

void trace(int event) {
    size_t length = strlen(events);
    require(length + 1 < sizeof events);
    events[length] = (char)event;
}

const char *traced(void) {
    return events;
}

void *block_at_gate(void *gate) {
    struct gate *at = gate;
    at->reached = true;
    while (!at->open)
        sched_yield();
    return NULL;
}

void *return_arg(void *arg) {
    return arg;
}

void *trace_arg(void *letter) {
    trace((int)as_number(letter));
    return NULL;
}

void *count_up(void *atomic_counter) {
    atomic_fetch_add((atomic_int *)atomic_counter, 1);
    return NULL;
}

void *sleep_an_hour(void *unused) {
    (void)unused;
    return as_pointer(co_sleep(AN_HOUR));
}

void *sleep_for_ms(void *ms) {
    return as_pointer(co_sleep(CO_MS(as_number(ms))));
}

void *wait_on_sem(void *sem) {
    return as_pointer(co_sem_wait(sem));
}

void *send_one(void *chan) {
    return as_pointer(co_chan_send(chan, &(int){1}));
}

void *receive_int(void *chan) {
    int item;
    int error = co_chan_recv(chan, &item);
    return as_pointer(error ? error : item);
}

void *receive_byte(void *fd) {
    char byte = 0;
    return as_pointer(co_read((int)as_number(fd), &byte, 1) < 0 ? -errno : byte);
}

void *lock_and_unlock(void *mutex) {
    co_mutex_lock(mutex);
    co_mutex_unlock(mutex);
    return NULL;
}

void *report_cancelled(void *unused) {
    (void)unused;
    return as_pointer(co_cancelled());
}

void *report_env(void *unused) {
    (void)unused;
    return as_pointer((intptr_t)co_env_id());
}
