/* Scenarios of waits on fds. */
#include "tests/faults/faults.h"

/* After an error it tries again, so no byte may have been lost. */
static char read_patiently(int fd) {
    char byte = 0;
    while (co_read(fd, &byte, 1) < 0 && errno != ECONNRESET)
        ok(-errno);
    return byte;
}

static void answer(int fd, void *arg) {
    (void)arg;
    struct pollfd input = {.fd = fd, .events = POLLIN};
    ok_posix(co_poll(co_get_epoll_ct(), &input, 1, 1));
    char byte = read_patiently(fd);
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
    bool answered = co_write(fd, "x", 1) == 1 && read_patiently(fd) == 'x';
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

enum { MORE_THAN_FITS = 1 << 20 };

static void *drain(void *fd) {
    static char bytes[1 << 16];
    intptr_t total = 0;
    for (ssize_t got; (got = co_read((int)as_number(fd), bytes, sizeof bytes)) != 0;)
        total += ok_posix(got) ? got : 0;
    return as_pointer(total);
}

/* The fd is registered for input first, so the write has to change its registration. */
static void *read_then_write(void *fd) {
    static const char bytes[MORE_THAN_FITS];
    ok_posix(co_poll(NULL, &(struct pollfd){(int)as_number(fd), POLLIN, 0}, 1, 1));
    require(co_write((int)as_number(fd), bytes, sizeof bytes) == sizeof bytes);
    return NULL;
}

static void fill_a_socket(co_pool_t *pool) {
    int fds[2];
    unix_pair(fds);
    co_spawn_opts_t opts = {.pool = pool, .env = co_pool_env(pool, 0)};
    co_task_t *reader;
    bool reading = ok(co_spawn(&reader, &opts, drain, as_pointer(fds[1])));
    bool written = reading && run_task(opts, read_then_write, as_pointer(fds[0]));
    co_close(fds[0]);
    require(!reading || result_of(reader) == (written ? MORE_THAN_FITS : 0));
    co_close(fds[1]);
}

static bool full_socket(void) {
    return with_pool(fill_a_socket);
}

const struct scenario socket_scenarios[] = {{SCENARIO(server)}, {SCENARIO(full_socket)}, {0}};
