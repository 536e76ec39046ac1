/* Small programs that between them reach the library's calls that can fail. */
#include "tests/faults/faults.h"

#include <fcntl.h>

static atomic_bool trouble;

/* `result` is a success, or else an error that tells of a shortage. */
#define ok(result) succeeded(result, #result, __LINE__)
#define ok_posix(result) succeeded((result) < 0 ? -errno : 0, #result, __LINE__)

static bool succeeded(long result, const char *call, int line) {
    if (result >= 0)
        return true;
    errno = (int)-result;
    if (errno != ENOMEM && errno != EAGAIN && errno != EMFILE && errno != ENOSPC)
        give_up(call, __FILE__, line);
    trouble = true;
    return false;
}

static bool untroubled(void) {
    return !atomic_exchange(&trouble, false);
}

static bool with_pool(void (*fn)(co_pool_t *)) {
    co_pool_t *pool;
    if (ok(co_pool_create(&pool, &(co_pool_opts_t){.name = "faulty", .threads = 2}))) {
        fn(pool);
        co_pool_free(pool);
    }
    return untroubled();
}

static pthread_key_t key;

static void *keep_locals(void *finished) {
    volatile char locals[2000];
    locals[0] = locals[sizeof locals - 1] = 42;
    bool stored = !co_setspecific(key, finished);
    trouble |= !stored;
    require(co_sleep(CO_MS(1)) == 0);
    require(locals[0] == 42 && locals[sizeof locals - 1] == 42);
    require(co_getspecific(key) == (stored ? finished : NULL));
    ++*(int *)finished;
    return NULL;
}

static bool coroutines(void) {
    if (!ok(co_key_create(&key, NULL)))
        return untroubled();
    stShareStack_t *share = co_alloc_sharestack(1, 64 * 1024);
    trouble |= !share;
    stCoRoutine_t *made[4];
    int count = 0, finished = 0;
    for (int i = 0; i < 4; i++) {
        stCoRoutineAttr_t attr = {.stack_size = 64 * 1024, .share_stack = i ? share : NULL};
        if (co_create(&made[count], &attr, keep_locals, &finished) == 0)
            co_resume(made[count++]);
    }
    trouble |= count < 4;
    wait_until(finished == count);
    while (count)
        co_release(made[--count]);
    require(!share || co_free_sharestack(share) == 0);
    return untroubled();
}

static atomic_int runs;

static void *rest(void *arg) {
    ok(co_sleep(CO_MS(1)));
    runs++;
    return arg;
}

static void *travel(void *pool) {
    for (int hop = 0; hop < 4; hop++) {
        if (ok(co_migrate(co_pool_env(pool, hop % 2))))
            require(co_pool_worker() == hop % 2);
    }
    return rest(pool);
}

static void spawn_and_join(co_pool_t *pool) {
    co_group_t group = {0};
    co_task_t *task;
    int accepted = 0;
    runs = 0;
    for (int i = 0; i < 6; i++) {
        co_spawn_opts_t opts = {.pool = pool, .group = &group, .share_stack = i % 3 == 1};
        opts.name = i % 2 ? "a name too long to be kept inside the task's own record" : NULL;
        opts.stack_size = i == 5 ? 1 << 20 : 0;
        accepted += ok(co_spawn(NULL, &opts, rest, NULL));
    }
    if (ok(co_spawn(&task, &(co_spawn_opts_t){.pool = pool}, travel, pool))) {
        require(result_of(task) == as_number(pool));
        accepted++;
    }
    require(co_group_wait(&group) == 0);
    require(runs == accepted);
}

static bool tasks(void) {
    return with_pool(spawn_and_join);
}

/* Sums what it receives, until the channel is closed. */
static void *select_and_sum(void *chan) {
    int item = 0, sum = 0;
    co_case_t cases[40];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cases[i] = (co_case_t){.chan = chan, .item = &item};
    for (;;) {
        int chosen = co_chan_select(cases, COUNT_OF(cases));
        if (chosen < 0)
            ok(chosen);
        else if (cases[chosen].result == -EPIPE)
            return as_pointer(sum);
        else
            sum += item;
    }
}

static void send_to_a_select(co_pool_t *pool) {
    co_chan_t *chan;
    co_task_t *task;
    if (!ok(co_chan_create(&chan, sizeof(int), 0)))
        return;
    co_spawn_opts_t opts = {.pool = pool, .share_stack = true};
    if (ok(co_spawn(&task, &opts, select_and_sum, chan))) {
        int sum = 0;
        for (int item = 1; item <= 8; item++)
            sum += ok(co_chan_send(chan, &item)) ? item : 0;
        co_chan_close(chan);
        require(result_of(task) == sum);
    }
    co_chan_free(chan);
}

static bool channels(void) {
    return with_pool(send_to_a_select);
}

/* After an error it tries again, so no byte may have been lost. */
static char read_byte(int fd) {
    char byte = 0;
    while (co_read(fd, &byte, 1) < 0 && errno != ECONNRESET)
        ok(-errno);
    return byte;
}

static void answer(int fd, void *arg) {
    (void)arg;
    struct pollfd input = {.fd = fd, .events = POLLIN};
    ok_posix(co_poll(co_get_epoll_ct(), &input, 1, 1));
    char byte = read_byte(fd);
    require(co_write(fd, &byte, 1) == 1);
}

static atomic_bool serving;

static void *serve(void *listener) {
    serving = ok(co_net_serve((int)as_number(listener), NULL, answer, NULL));
    return NULL;
}

/* False if the server refuses or resets the connection. */
static bool is_answered(const char *address) {
    int fd;
    while ((fd = co_net_dial(address)) < 0) {
        if (fd == -ECONNREFUSED || fd == -ECONNRESET)
            return false;
        ok(fd);
    }
    require(co_sleep(CO_MS(2)) == 0);
    bool answered = co_write(fd, "x", 1) == 1 && read_byte(fd) == 'x';
    co_close(fd);
    return answered;
}

static void ask_a_server(co_pool_t *pool) {
    int listener = co_net_listen("127.0.0.1:0");
    if (!ok(listener))
        return;
    char address[CO_ADDRESS_MAX];
    require(co_net_address(listener, address, sizeof address) == 0);
    co_task_t *server;
    serving = true;
    if (!ok(co_spawn(&server, &(co_spawn_opts_t){.pool = pool}, serve, as_pointer(listener)))) {
        co_close(listener);
        return;
    }
    for (int client = 0; client < 3; client++) {
        if (!is_answered(address))
            wait_until(!serving); /* a server that has started drops no client */
    }
    co_cancel(server);
    result_of(server);
}

static bool server(void) {
    return with_pool(ask_a_server);
}

static void *same(void *arg) {
    return arg;
}

static void *offload_and_inspect(void *pool) {
    void *result = NULL;
    if (ok(co_blocking(same, pool, &result)))
        require(result == pool);
    int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    ok(co_dump(sink));
    ok(co_pool_metrics(pool, sink));
    co_close(sink);
    return NULL;
}

static void run_services(co_pool_t *pool) {
    co_task_t *task;
    if (ok(co_spawn(&task, &(co_spawn_opts_t){.pool = pool}, offload_and_inspect, pool)))
        result_of(task);
}

static bool services(void) {
    return with_pool(run_services);
}

static bool host_loop(void) {
    if (ok(co_env_fd()))
        ok(co_env_step(0));
    co_env_close();
    return untroubled();
}

const struct scenario scenarios[] = {
    {"coroutines", coroutines},
    {"tasks", tasks},
    {"channels", channels},
    {"server", server},
    {"services", services},
    {"host_loop", host_loop},
    {NULL, NULL},
};
