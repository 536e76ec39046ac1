/* libuv: callbacks, no coroutines. */
#include "../common/net.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <uv.h>

struct connection {
    uv_tcp_t tcp;
    int matched;
};

static void on_close(uv_handle_t *handle) {
    free(handle);
}

static void on_alloc(uv_handle_t *handle, size_t hint, uv_buf_t *buffer) {
    static char data[READ_SIZE];
    (void)handle;
    (void)hint;
    *buffer = uv_buf_init(data, sizeof data);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    static char response[] = RESPONSE;
    uv_buf_t out = uv_buf_init(response, RESPONSE_SIZE);
    int *matched = &((struct connection *)stream)->matched;
    for (int count = count_requests(matched, buffer->base, size); count > 0; count--)
        if (uv_try_write(stream, &out, 1) != RESPONSE_SIZE)
            size = -1;
    if (size < 0)
        uv_close((uv_handle_t *)stream, on_close);
}

static void on_connection(uv_stream_t *server, int status) {
    struct connection *connection = calloc(1, sizeof *connection);
    CHECK(status == 0 && connection);
    uv_tcp_init(server->loop, &connection->tcp);
    CHECK(uv_accept(server, (uv_stream_t *)connection) == 0);
    uv_read_start((uv_stream_t *)connection, on_alloc, on_read);
}

WORKLOAD(http) {
    static uv_tcp_t server;
    uv_tcp_init(uv_default_loop(), &server);
    CHECK(uv_tcp_open(&server, open_server(SOCK_STREAM | SOCK_NONBLOCK)) == 0);
    CHECK(uv_listen((uv_stream_t *)&server, BACKLOG, on_connection) == 0);
    uv_run(server.loop, UV_RUN_DEFAULT);
}

struct sleeper {
    uv_timer_t timer;
    int64_t due;
    int slept;
};

static void on_timer(uv_timer_t *timer);

static void arm(struct sleeper *sleeper) {
    int ms = timers_next_ms(&sleeper->due);
    uv_update_time(sleeper->timer.loop);
    uv_timer_start(&sleeper->timer, on_timer, (uint64_t)ms, 0);
}

static void on_timer(uv_timer_t *timer) {
    struct sleeper *sleeper = (struct sleeper *)timer;
    timers_record(sleeper->due);
    if (++sleeper->slept < SLEEPS)
        arm(sleeper);
}

WORKLOAD(timers) {
    struct sleeper *sleepers = calloc((size_t)N, sizeof *sleepers);
    CHECK(sleepers);
    for (long i = 0; i < N; i++)
        uv_timer_init(uv_default_loop(), &sleepers[i].timer);
    timers_begin();
    for (long i = 0; i < N; i++)
        arm(&sleepers[i]);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    free(sleepers);
}

/* libuv has no queue between threads: this is a lock-free stack and uv_async_send. */
struct task {
    struct task *next;
    void (*run)(void);
};
static _Alignas(128) struct task *_Atomic inbox;
static _Alignas(128) uv_async_t async;

static void post(void (*run)(void)) {
    struct task *task = malloc(sizeof *task);
    CHECK(task);
    task->run = run;
    task->next = atomic_load_explicit(&inbox, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&inbox, &task->next, task))
        continue;
    uv_async_send(&async);
}

static void on_async(uv_async_t *handle) {
    struct task *oldest = NULL;
    struct task *next;
    (void)handle;
    for (struct task *task = atomic_exchange(&inbox, NULL); task; task = next) {
        next = task->next;
        task->next = oldest;
        oldest = task;
    }
    for (struct task *task = oldest; task; task = next) {
        next = task->next;
        task->run();
        free(task);
    }
}

static void run_loop(void *loop) {
    pin(0);
    uv_run(loop, UV_RUN_DEFAULT);
}

static void start_worker(void) {
    uv_thread_t thread;
    CHECK(uv_async_init(uv_default_loop(), &async, on_async) == 0);
    CHECK(uv_thread_create(&thread, run_loop, async.loop) == 0);
    pin(1);
}

SUBMIT_WORKLOADS(start_worker, post)
