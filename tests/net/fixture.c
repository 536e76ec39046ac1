#include "tests/net/fixture.h"

#include <fcntl.h>

void server_open(struct server *server) {
    server->listener = co_net_listen("127.0.0.1:0");
    require(co_net_address(server->listener, server->address, sizeof server->address) == 0);
}

static void count_and_handle(int fd, void *arg) {
    struct server *server = arg;
    server->started++;
    (server->handler ? server->handler : echo_requests)(fd, server);
    server->ended++;
}

void *server_run(void *arg) {
    struct server *server = arg;
    server->result = co_net_serve(server->listener, &server->opts, count_and_handle, server);
    expect_eq(server->ended, server->started);
    server->returned = true;
    return NULL;
}

void server_start(struct server *server, int workers) {
    if (!server->opts.spawn.pool)
        server->opts.spawn.pool = pool_of(workers);
    server_open(server);
    server->task = spawn_in(server->opts.spawn.pool, server_run, server);
}

void server_stop(struct server *server) {
    co_cancel(server->task);
    result_of(server->task);
    expect_eq(server->result, 0);
    co_pool_free(server->opts.spawn.pool);
}

void echo_requests(int fd, void *arg) {
    struct server *server = arg;
    char byte;
    int error;
    while (!(error = co_net_wait_request(fd)) && co_read(fd, &byte, 1) == 1)
        co_write(fd, &byte, 1);
    server->last_wait = error;
}

int client_of(const struct server *server) {
    int client = co_net_dial(server->address);
    require(client >= 0);
    return client;
}

int served_client_of(const struct server *server) {
    int client = client_of(server);
    require(echoes(client));
    return client;
}

bool echoes(int client) {
    char byte = 0;
    return co_write(client, "x", 1) == 1 && co_read(client, &byte, 1) == 1 && byte == 'x';
}

bool at_end(int client) {
    char byte;
    return co_read(client, &byte, 1) == 0;
}

bool is_open(int fd) {
    return fcntl(fd, F_GETFD) >= 0;
}
