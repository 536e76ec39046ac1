#include "service.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

struct service {
    int listener;
    void (*handler)(int fd, void *arg);
    void *arg;
};

static const char *explain(int error) {
    if (error == -EINVAL)
        return "an address is HOST:PORT, [IPV6]:PORT or unix:PATH";
    return error == -ENXIO ? "there is no such host" : strerror(-error);
}

static void check(int result, const char *what, const char *address) {
    if (result < 0)
        errx(1, "cannot %s %s: %s", what, address, strerror(-result));
}

static void *serve(void *arg) {
    const struct service *service = arg;
    co_serve_opts_t opts = {.spawn.name = "connection", .grace = CO_MS(5000)};
    check(co_net_serve(service->listener, &opts, service->handler, service->arg), "serve",
          "clients");
    return NULL;
}

/* The usual soft limit of 1024 fds is there for programs that use select(). */
static void allow_many_connections(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

void run_service(const char *address, void (*handler)(int fd, void *arg), void *arg) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    /* A wait that gives up at once: from here on, these signals are kept for the real one. */
    co_set_deadline(co_now());
    bool stopped = co_signal_wait(&stops) > 0;
    co_set_deadline(CO_NEVER);
    signal(SIGPIPE, SIG_IGN); /* for libraries that call write() on their sockets */
    allow_many_connections();

    char bound[CO_ADDRESS_MAX];
    struct service service = {co_net_listen(address), handler, arg};
    if (service.listener < 0)
        errx(1, "cannot listen on %s: %s", address, explain(service.listener));
    check(co_net_address(service.listener, bound, sizeof bound), "name", address);
    co_task_t *server;
    check(co_spawn(&server, &(co_spawn_opts_t){.name = "serve"}, serve, &service), "serve", bound);
    printf("listening on %s\n", bound);
    fflush(stdout);

    if (!stopped)
        co_signal_wait(&stops);
    co_cancel(server);
    co_join(server, NULL);
}

int dial(const char *address) {
    int fd = co_net_dial(address);
    if (fd < 0)
        warnx("cannot reach %s: %s", address, explain(fd));
    return fd;
}

int64_t parse_milliseconds(const char *text) {
    char *rest;
    long long count = strtoll(text, &rest, 10);
    if (*rest || count < 1 || count > INT32_MAX)
        errx(2, "\"%s\" is not a whole number of milliseconds from 1 to %d", text, INT32_MAX);
    return CO_MS(count);
}
