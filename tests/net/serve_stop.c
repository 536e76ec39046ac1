#include "tests/net/fixture.h"

SUITE(serve_stop);

static void ignore_the_stop(int fd, void *arg) {
    struct server *server = arg;
    char byte;
    ssize_t size;
    while ((size = co_read(fd, &byte, 1)) == 1)
        co_write(fd, &byte, 1);
    server->last_wait = size < 0 ? -errno : 0;
}

/* Not by dialling: the port may be another process's by now. */
static void wait_for_listener_to_close(struct server *server) {
    wait_until(!is_open(server->listener));
}

Test(serve_stop, idle_handlers_do_not_use_up_the_grace) {
    struct server server = {.opts.grace = AN_HOUR};
    server_start(&server, 2);
    int clients[30];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = served_client_of(&server);
    server_stop(&server);
    expect_eq(server.last_wait, -ESHUTDOWN);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        cr_expect(at_end(clients[i]));
}

Test(serve_stop, the_listener_closes_first_and_busy_handlers_finish) {
    struct server server = {.handler = ignore_the_stop, .opts.grace = CO_NEVER};
    server_start(&server, 2);
    int client = served_client_of(&server);
    co_cancel(server.task);
    wait_for_listener_to_close(&server);
    cr_expect(echoes(client));
    cr_expect_not(server.returned);
    co_close(client);
    server_stop(&server);
    expect_eq(server.last_wait, 0);
}

static void expect_cancelled_after(int64_t grace) {
    struct server server = {.handler = ignore_the_stop, .opts.grace = grace};
    server_start(&server, 2);
    int client = served_client_of(&server);
    int64_t began = co_now();
    server_stop(&server);
    cr_expect_geq(co_now() - began, grace);
    expect_eq(server.last_wait, -ECANCELED);
    cr_expect(at_end(client));
}

Test(serve_stop, handlers_are_cancelled_when_the_grace_ends) {
    expect_cancelled_after(0);
    expect_cancelled_after(CO_MS(40));
}

static co_sem_t go_on;

static void dawdle(int fd, void *server) {
    co_sem_wait(&go_on);
    echo_requests(fd, server);
}

Test(serve_stop, a_request_that_has_arrived_is_still_offered) {
    struct server server = {.handler = dawdle, .opts.grace = AN_HOUR};
    server_start(&server, 1);
    int client = client_of(&server);
    char byte = 0;
    co_write(client, "x", 1);
    wait_until(server.started);
    co_cancel(server.task);
    wait_for_listener_to_close(&server);
    co_sem_post(&go_on, 1);
    expect_eq(co_read(client, &byte, 1), 1);
    server_stop(&server);
    expect_eq(server.last_wait, -ESHUTDOWN);
}

static void *let_others_run(void *arg) {
    co_sched_yield();
    return arg;
}

Test(serve_stop, a_new_connection_gets_a_second_for_its_first_request) {
    struct server server = {.opts.grace = AN_HOUR};
    server_start(&server, 1);
    int64_t began = co_now();
    int client = client_of(&server), silent = client_of(&server);
    wait_until(server.started == 2);
    co_cancel(server.task);
    wait_for_listener_to_close(&server);
    result_of(spawn_on(server.opts.spawn.pool, 0, let_others_run, NULL));
    cr_expect(echoes(client) || co_now() - began >= CO_MS(1000));
    cr_expect(at_end(silent));
    cr_expect_geq(co_now() - began, CO_MS(1000));
    server_stop(&server);
    expect_eq(server.last_wait, -ESHUTDOWN);
}

static void read_and_ask_late(int fd, void *server) {
    char bytes[8];
    expect_eq(co_net_wait_request(fd), 0);
    expect_eq(co_read(fd, bytes, sizeof bytes), 1); /* short, so the socket is known to be empty */
    co_write(fd, bytes, 1);
    co_sem_wait(&go_on);
    echo_requests(fd, server);
}

Test(serve_stop, a_wait_that_begins_after_the_stop_ends_at_once) {
    struct server server = {.handler = read_and_ask_late, .opts.grace = AN_HOUR};
    server_start(&server, 1);
    served_client_of(&server);
    co_cancel(server.task);
    wait_for_listener_to_close(&server);
    co_sem_post(&go_on, 1);
    server_stop(&server);
    expect_eq(server.last_wait, -ESHUTDOWN);
}

Test(serve_stop, a_deadline_stops_it_and_is_kept) {
    struct server server = {.opts.spawn.pool = pool_of(1)};
    server_open(&server);
    int64_t deadline = co_now() + CO_MS(20);
    co_set_deadline(deadline);
    server_run(&server);
    expect_eq(server.result, 0);
    cr_expect_geq(co_now(), deadline);
    expect_eq(co_set_deadline(CO_NEVER), deadline);
    cr_expect_not(is_open(server.listener));
    co_pool_free(server.opts.spawn.pool);
}

Test(serve_stop, shutdown_stops_a_serve_inside_the_pool_without_cancelling) {
    struct server server = {.opts.grace = AN_HOUR};
    server_start(&server, 2);
    served_client_of(&server);
    expect_eq(co_pool_shutdown(server.opts.spawn.pool, AN_HOUR), 0);
    cr_expect(server.returned);
    expect_eq(server.last_wait, -ESHUTDOWN);
    server_stop(&server);
}

Test(serve_stop, shutdown_leaves_a_waiting_client_to_whoever_shares_the_listener) {
    struct server server = {.opts.spawn.pool = pool_of(1), .listener = loopback_listener()};
    int kept = dup(server.listener);
    stCoRoutine_t *co = start_coroutine(server_run, &server);
    loopback_connect(kept);
    struct pollfd backlog = {.fd = kept, .events = POLLIN};
    require(poll(&backlog, 1, -1) == 1); /* blocks the thread, so serve does not run */
    expect_eq(co_pool_shutdown(server.opts.spawn.pool, AN_HOUR), 0);
    wait_until(server.returned);
    expect_eq(server.started + poll(&backlog, 1, 0), 1);
    co_release(co);
    co_pool_free(server.opts.spawn.pool);
}

static void do_nothing(int fd, void *server) {
    (void)fd, (void)server;
}

Test(serve_stop, a_shutdown_amid_accepts_loses_no_client) {
    enum { CLIENTS = 40 };
    for (int round = 0; round < scaled(50); round++) {
        struct server server = {.opts = {.spawn.pool = pool_of(1), .grace = AN_HOUR},
                                .handler = do_nothing};
        server_open(&server);
        int kept = dup(server.listener), clients[CLIENTS], left = 0;
        for (int i = 0; i < CLIENTS; i++)
            clients[i] = loopback_connect(kept);
        pthread_t thread = start_thread(server_run, &server);
        while (!server.started)
            sched_yield();
        expect_eq(co_pool_shutdown(server.opts.spawn.pool, AN_HOUR), 0);
        join_thread(thread);
        struct pollfd backlog = {.fd = kept, .events = POLLIN};
        for (; server.started + left < CLIENTS && poll(&backlog, 1, 10000) == 1; left++)
            close(accept(kept, NULL, NULL));
        cr_assert_eq(server.started + left, CLIENTS);
        for (int i = 0; i < CLIENTS; i++)
            close(clients[i]);
        close(kept);
        co_pool_free(server.opts.spawn.pool);
    }
}

static void close_env(stCoRoutine_t *co) {
    (void)co;
    co_env_close();
}

Test(serve_stop, a_caller_that_never_goes_on_leaves_nothing_behind) {
    void (*const endings[])(stCoRoutine_t *) = {co_release, co_reset, close_env};
    for (size_t i = 0; i < 2 * COUNT_OF(endings); i++) {
        int fds = open_fd_count(), handlers = (int)i % 2;
        struct server server = {.opts = {.spawn.pool = pool_of(1), .grace = AN_HOUR},
                                .handler = ignore_the_stop};
        server_open(&server);
        stCoRoutine_t *co = start_coroutine(server_run, &server);
        int client = handlers ? served_client_of(&server) : -1;
        endings[i / 2](co);
        cr_expect_not(is_open(server.listener));
        expect_eq(co_pool_shutdown(server.opts.spawn.pool, AN_HOUR), 0);
        expect_eq(server.ended, handlers);
        if (endings[i / 2] != co_release)
            co_release(co);
        if (handlers)
            close(client);
        co_pool_free(server.opts.spawn.pool);
        co_env_close();
        expect_eq(open_fd_count(), fds);
    }
}

/* server_run without its checks, which a child cannot make. */
static void *serve_unchecked(void *arg) {
    struct server *server = arg;
    server->result = co_net_serve(server->listener, &server->opts, echo_requests, server);
    server->returned = true;
    return NULL;
}

static void knock_in_child(void *arg) {
    struct server *server = arg;
    close(loopback_connect(server->listener));
    wait_until(server->returned);
    require(server->result == 0);
}

Test(serve_stop, in_a_forked_child_it_returns_and_leaves_the_clients_to_the_parent) {
    SKIP_IN("tsan aarch64", "the tool cannot follow a fork with threads");
    struct server server = {.opts.spawn.pool = pool_of(1)};
    server_open(&server);
    stCoRoutine_t *co = start_coroutine(serve_unchecked, &server);
    int client = served_client_of(&server);
    cr_assert(succeeds_in_child(knock_in_child, &server));
    co_stats_t stats;
    wait_until(co_pool_stats(server.opts.spawn.pool, -1, &stats) == 0 && stats.finished == 1);
    cr_expect(echoes(client));
    co_pool_free(server.opts.spawn.pool);
    co_release(co);
}

Test(serve_stop, the_pools_shorter_grace_wins) {
    struct server server = {.handler = ignore_the_stop, .opts.grace = AN_HOUR};
    server_start(&server, 2);
    served_client_of(&server);
    expect_eq(co_pool_shutdown(server.opts.spawn.pool, CO_MS(10)), -ETIMEDOUT);
    expect_eq(server.last_wait, -ECANCELED);
    server_stop(&server);
}

Test(serve_stop, on_a_pool_that_has_shut_down_it_ends_at_once) {
    struct server server = {.opts.spawn.pool = pool_of(1)};
    co_pool_shutdown(server.opts.spawn.pool, 0);
    server_open(&server);
    server_run(&server);
    expect_eq(server.result, 0);
    cr_expect_not(is_open(server.listener));
    co_pool_free(server.opts.spawn.pool);
}

Test(serve_stop, shutdown_of_the_pool_that_has_its_env_stops_it) {
    co_pool_t *pool = pool_of(2);
    struct server server = {.opts.spawn.env = co_pool_env(pool, 1)};
    server_open(&server);
    pthread_t thread = start_thread(server_run, &server);
    served_client_of(&server);
    expect_eq(co_pool_shutdown(pool, AN_HOUR), 0);
    join_thread(thread);
    expect_eq(server.result, 0);
    co_pool_free(pool);
}

Test(serve_stop, a_listener_that_is_shut_down_ends_it_with_an_error) {
    struct server server = {0};
    server_start(&server, 1);
    int client = served_client_of(&server);
    shutdown(server.listener, SHUT_RDWR);
    result_of(server.task);
    expect_eq(server.result, -EINVAL);
    cr_expect(at_end(client));
    co_pool_free(server.opts.spawn.pool);
}

Test(serve_stop, stops_that_race_with_clients_leave_nothing_behind) {
    co_pool_free(pool_of(1));
    int fds = open_fd_count();
    for (int round = 0; round < scaled(100); round++) {
        struct server server = {.opts = {.grace = round % 2 ? AN_HOUR : 0, .max_conns = round % 3}};
        server_start(&server, 2);
        int clients[4];
        for (size_t i = 0; i < COUNT_OF(clients); i++)
            co_write(clients[i] = client_of(&server), "x", 1);
        if (round % 4 < 2)
            co_pool_shutdown(server.opts.spawn.pool, AN_HOUR);
        server_stop(&server);
        for (size_t i = 0; i < COUNT_OF(clients); i++)
            co_close(clients[i]);
    }
    expect_eq(open_fd_count(), fds);
}
