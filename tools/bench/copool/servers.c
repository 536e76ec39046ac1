/* Servers in blocking style, through libc's hooked names. */
#include "../common/net.h"
#include "tasks.h"

#include <fcntl.h>

static co_fn_t handler;

/* Reads once and answers each request that is now whole. False when the connection is over. */
static bool answer(int fd, int *matched) {
    char data[READ_SIZE];
    ssize_t size = read(fd, data, sizeof data);
    for (int count = count_requests(matched, data, size); count > 0; count--)
        if (write(fd, RESPONSE, RESPONSE_SIZE) != RESPONSE_SIZE)
            return false;
    return size > 0 || (size < 0 && errno == EAGAIN);
}

static void *accept_tasks(void *arg) {
    int listener = open_server(SOCK_STREAM);
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;)
        CHECK(co_go(handler, as_arg(fd)) == 0);
    return arg;
}

static void serve(co_fn_t fn) {
    CHECK(co_hooks_live());
    handler = fn;
    run_tasks(1, accept_tasks);
}

static void *http(void *arg) {
    int fd = (int)(long)arg;
    int matched = 0;
    while (answer(fd, &matched))
        continue;
    close(fd);
    return NULL;
}

WORKLOAD(http) {
    serve(http);
}

static void *http_with_deadline(void *arg) {
    int fd = (int)(long)arg;
    int matched = 0;
    for (bool open = true; open;) {
        int64_t previous = co_set_deadline(co_now() + CO_MS(5000));
        open = answer(fd, &matched);
        co_set_deadline(previous);
    }
    close(fd);
    return NULL;
}

WORKLOAD(http_deadline) {
    serve(http_with_deadline);
}

/* A non-blocking socket, polled with a timeout before each read, as libcurl and libpq do. */
static void poll_then_read(int fd, int (*wait)(struct pollfd *, nfds_t, int)) {
    struct pollfd input = {.fd = fd, .events = POLLIN};
    int matched = 0;
    CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
    while (wait(&input, 1, 5000) == 1 && answer(fd, &matched))
        continue;
    close(fd);
}

static void *http_with_poll(void *arg) {
    poll_then_read((int)(long)arg, poll);
    return NULL;
}

WORKLOAD(http_poll) {
    serve(http_with_poll);
}

static int libco_poll(struct pollfd *fds, nfds_t count, int timeout_ms) {
    return co_poll(co_get_epoll_ct(), fds, count, timeout_ms);
}

static void *http_with_co_poll(void *arg) {
    co_enable_hook_sys();
    poll_then_read((int)(long)arg, libco_poll);
    return NULL;
}

/* The coroutines are not released: this server lives for one run of 100 connections. */
static void *accept_coroutines(void *arg) {
    int listener = open_server(SOCK_STREAM);
    for (int fd; (fd = co_accept(listener, NULL, NULL)) >= 0;) {
        stCoRoutine_t *co;
        CHECK(co_create(&co, NULL, http_with_co_poll, as_arg(fd)) == 0);
        co_resume(co);
    }
    return arg;
}

WORKLOAD(http_libco) {
    stCoRoutine_t *acceptor;
    CHECK(co_create(&acceptor, NULL, accept_coroutines, NULL) == 0);
    co_resume(acceptor);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);
}

static void *echo(void *arg) {
    int fd = (int)(long)arg;
    char data[BLOCK_SIZE];
    ssize_t size;
    while ((size = read(fd, data, sizeof data)) > 0 && write(fd, data, (size_t)size) == size)
        continue;
    close(fd);
    return NULL;
}

WORKLOAD(echo) {
    serve(echo);
}

static void *udp(void *arg) {
    echo_datagrams();
    return arg;
}

WORKLOAD(udp) {
    CHECK(co_hooks_live());
    run_tasks(1, udp);
}
