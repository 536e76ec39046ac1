/* A server on loopback for the serve suites, and its clients. */
#ifndef TESTS_NET_FIXTURE_H
#define TESTS_NET_FIXTURE_H

#include "tests/support/support.h"

struct server {
    co_serve_opts_t opts;
    void (*handler)(int fd, void *server); /* NULL: echo_requests */
    int listener;
    char address[CO_ADDRESS_MAX];
    co_task_t *task;
    atomic_int started, ended; /* handlers */
    atomic_int last_wait;      /* what ended the latest echo_requests */
    atomic_bool returned;
    int result;
};

/* Opens the listener. */
void server_open(struct server *server);
/* A co_fn_t that serves, and then sets `result` and `returned`. */
void *server_run(void *server);
/* Opens the listener and serves from a task, in a new pool unless `opts` names one. */
void server_start(struct server *server, int workers);
/* Cancels the task, expects it to return 0 with no handler left, and frees the pool. */
void server_stop(struct server *server);

/* Sends each byte back, and waits for the next with co_net_wait_request. */
void echo_requests(int fd, void *server);

int client_of(const struct server *server);
/* A client whose handler has started. */
int served_client_of(const struct server *server);
/* Does a byte come back? */
bool echoes(int client);
bool at_end(int client);
bool is_open(int fd);

#endif
