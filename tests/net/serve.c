#include "tests/net/fixture.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

SUITE(serve);

static void echo_once(int fd, void *arg) {
    (void)arg;
    char byte;
    if (co_read(fd, &byte, 1) == 1)
        co_write(fd, &byte, 1);
}

Test(serve, each_connection_is_closed_when_its_handler_returns) {
    struct server server = {.handler = echo_once};
    server_start(&server, 2);
    co_close(served_client_of(&server));
    int count = scaled(500);
    for (int i = 0; i < count; i++) {
        int client = served_client_of(&server);
        cr_assert(at_end(client));
        co_close(client);
    }
    server_stop(&server);
    expect_eq(server.started, count + 1);
}

/* Closes `fd`, and opens a file under its number. */
static void close_and_reuse(int fd) {
    int file = open("/dev/null", O_RDONLY);
    co_close(fd);
    require(fcntl(file, F_DUPFD, fd) == fd);
    co_close(file);
}

static atomic_int reused;

static void close_own_fd(int fd, void *server) {
    echo_once(fd, server);
    close_and_reuse(fd);
    reused = fd;
}

Test(serve, a_connection_that_has_been_closed_is_not_closed_again) {
    struct server server = {.handler = close_own_fd};
    server_start(&server, 1);
    served_client_of(&server);
    wait_until(server.ended);
    server_stop(&server);
    cr_expect(is_open(reused));
}

static void close_the_listener(int fd, void *arg) {
    struct server *server = arg;
    close_and_reuse(server->listener);
    echo_once(fd, server);
}

Test(serve, a_listener_that_is_closed_during_a_pause_is_not_used_again) {
    for (int cancelled = 0; cancelled < 2; cancelled++) {
        struct server server = {.handler = close_the_listener, .opts.max_conns = 1};
        server_start(&server, 1);
        int client = client_of(&server);
        wait_until(server.started);
        if (cancelled)
            co_cancel(server.task);
        else
            cr_expect(echoes(client));
        result_of(server.task);
        expect_eq(server.result, cancelled ? 0 : -EBADF);
        cr_expect(is_open(server.listener));
        co_pool_free(server.opts.spawn.pool);
    }
}

static void expect_works_until_shutdown(struct server *server) {
    int client = served_client_of(server);
    expect_eq(co_pool_shutdown(server->opts.spawn.pool, AN_HOUR), 0);
    wait_until(server->returned);
    expect_eq(server->result, 0);
    cr_expect(at_end(client));
    co_pool_free(server->opts.spawn.pool);
}

Test(serve, works_from_a_plain_thread) {
    struct server server = {.opts.spawn.pool = pool_of(2)};
    server_open(&server);
    pthread_t thread = start_thread(server_run, &server);
    expect_works_until_shutdown(&server);
    join_thread(thread);
}

static void *serve_and_count_sleeps(void *server) {
    struct rusage before, after;
    int fds = open_fd_count();
    co_set_deadline(co_now() + CO_MS(400));
    getrusage(RUSAGE_THREAD, &before);
    server_run(server);
    getrusage(RUSAGE_THREAD, &after);
    expect_eq(open_fd_count(), fds - 1);
    return as_pointer(after.ru_nvcsw - before.ru_nvcsw);
}

Test(serve, an_idle_plain_thread_sleeps_through_and_keeps_no_fd) {
    struct server server = {.opts.spawn.pool = pool_of(1)};
    server_open(&server);
    intptr_t sleeps = join_thread(start_thread(serve_and_count_sleeps, &server));
    if (!in_mode(SLOW_MODES))
        cr_expect_lt(sleeps, 14); /* looking for a stop on a timer would take over 20 */
    co_pool_free(server.opts.spawn.pool);
}

Test(serve, works_from_a_coroutine_and_lets_its_neighbours_run) {
    struct server server = {.opts.spawn.pool = pool_of(2)};
    server_open(&server);
    stCoRoutine_t *co = start_coroutine(server_run, &server);
    expect_works_until_shutdown(&server);
    co_release(co);
}

static void *serve_a_local(void *arg) {
    struct server *server = arg;
    int local = 0;
    expect_eq(co_net_serve(co_net_listen("127.0.0.1:0"), NULL, echo_once, &local), -EINVAL);
    return server_run(server);
}

Test(serve, works_on_share_stacks_but_refuses_an_arg_on_one) {
    struct server server = {.opts.spawn = {.pool = pool_of(1), .share_stack = true}};
    server_open(&server);
    server.task = spawn_with(server.opts.spawn, serve_a_local, &server);
    int clients[20];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = served_client_of(&server);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        cr_expect(echoes(clients[i]));
    server_stop(&server);
}

static void check_options(int fd, void *arg) {
    int nodelay = 0;
    getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &nodelay, &(socklen_t){sizeof nodelay});
    cr_expect(nodelay);
    expect_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
    expect_eq(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    echo_once(fd, arg);
}

Test(serve, connections_have_their_options_whoever_made_the_listener) {
    struct server own = {.handler = check_options};
    server_start(&own, 1);
    served_client_of(&own);
    server_stop(&own);

    struct server inherited = {.handler = check_options, .listener = loopback_listener()};
    int early = loopback_connect(inherited.listener);
    inherited.opts.spawn.pool = pool_of(1);
    inherited.task = spawn_in(inherited.opts.spawn.pool, server_run, &inherited);
    cr_expect(echoes(early));
    server_stop(&inherited);
}

Test(serve, bad_arguments_give_errors) {
    expect_eq(co_net_serve(-EADDRINUSE, NULL, echo_once, NULL), -EADDRINUSE);
    int pair[2];
    tcp_pair(pair);
    expect_eq(co_net_serve(pair[0], NULL, echo_once, NULL), -EINVAL);
    cr_expect(is_open(pair[0]));
    co_close(pair[0]);
    expect_eq(co_net_serve(pair[0], NULL, echo_once, NULL), -EBADF);

    log_capture();
    co_group_t group = {0};
    const co_serve_opts_t bad[] = {
        {.max_conns = 1}, {.grace = -1}, {.spawn.group = &group}, {.spawn.stack_size = 128}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        int listener = loopback_listener();
        expect_eq(co_net_serve(listener, &bad[i], i ? echo_once : NULL, NULL), -EINVAL);
        cr_expect_not(is_open(listener));
    }
    expect_eq(log_count("spawn.group"), 1);
}

enum { WORKERS = 4, CLIENTS = 80 };

static void tell_worker(int fd, void *server) {
    char worker = (char)co_pool_worker();
    co_write(fd, &worker, 1);
    echo_requests(fd, server);
}

/* Connects, and returns the index of the handler's worker. */
static int place(struct server *server, int *client) {
    unsigned char worker = WORKERS;
    *client = client_of(server);
    require(co_read(*client, &worker, 1) == 1 && worker < WORKERS);
    return worker;
}

Test(serve, connections_are_placed_by_those_that_live) {
    struct server server = {.handler = tell_worker};
    server_start(&server, WORKERS);
    int clients[CLIENTS], homes[CLIENTS], load[WORKERS] = {0};
    for (int i = 0; i < CLIENTS; i++)
        load[homes[i] = place(&server, &clients[i])]++;
    for (int worker = 0; worker < WORKERS; worker++)
        cr_expect_geq(load[worker], CLIENTS / WORKERS * 3 / 4, "%d on %d", load[worker], worker);

    for (int i = 0; i < CLIENTS; i++)
        if (homes[i] == 1)
            co_close(clients[i]);
    wait_until(server.ended == load[1]);
    int refilled = 0;
    for (int i = 0; i < load[1]; i++)
        refilled += place(&server, &clients[i]) == 1;
    cr_expect_gt(refilled, load[1] / 2, "%d of %d", refilled, load[1]);
    server_stop(&server);
}

static struct server plain;

static void *handle_plainly(void *fd) {
    tell_worker((int)as_number(fd), &plain);
    co_close((int)as_number(fd));
    return NULL;
}

static void *accept_plainly(void *arg) {
    for (int fd; (fd = co_accept(plain.listener, NULL, NULL)) >= 0;)
        require(co_go(handle_plainly, as_pointer(fd)) == 0);
    return arg;
}

Test(serve, a_plain_accept_loop_spreads_its_connections_too) {
    co_pool_t *pool = pool_of(WORKERS);
    server_open(&plain);
    co_detach(spawn_in(pool, accept_plainly, NULL));
    int client, load[WORKERS] = {0};
    for (int i = 0; i < 2 * CLIENTS; i++)
        load[place(&plain, &client)]++;
    for (int worker = 0; worker < WORKERS; worker++)
        cr_expect_geq(load[worker], CLIENTS / WORKERS, "%d on %d", load[worker], worker);
    co_pool_free(pool);
}

static void wander(int fd, void *arg) {
    struct server *server = arg;
    expect_eq(co_migrate(co_pool_env(server->opts.spawn.pool, 1 - co_pool_worker())), 0);
    echo_requests(fd, server);
}

Test(serve, a_handler_that_has_migrated_still_learns_of_the_stop) {
    struct server server = {.handler = wander, .opts.grace = AN_HOUR};
    server_start(&server, 2);
    int client = served_client_of(&server);
    server_stop(&server);
    expect_eq(server.last_wait, -ESHUTDOWN);
    cr_expect(at_end(client));
}

static void check_env(int fd, void *arg) {
    struct server *server = arg;
    expect_eq(co_env_id(), server->opts.spawn.env);
    echo_requests(fd, server);
}

Test(serve, handlers_can_run_on_a_hosts_own_thread) {
    struct server server = {.handler = check_env, .opts.spawn.env = co_env_id()};
    server_open(&server);
    server.task = spawn_with(server.opts.spawn, server_run, &server);
    served_client_of(&server);
    server_stop(&server);

    struct server lost = {.opts.spawn.env = UINT64_MAX};
    server_open(&lost);
    server_run(&lost);
    expect_eq(lost.result, -ESRCH);
}

Test(serve, two_serves_can_share_a_listener) {
    struct server first = {.handler = echo_once};
    server_start(&first, 1);
    struct server second = {.handler = echo_once, .listener = dup(first.listener)};
    second.opts.spawn.pool = pool_of(1);
    second.task = spawn_in(second.opts.spawn.pool, server_run, &second);
    int count = scaled(200);
    for (int i = 0; i < count; i++)
        co_close(served_client_of(&first));
    server_stop(&first);
    co_close(served_client_of(&first));
    server_stop(&second);
    expect_eq(first.started + second.started, count + 1);
}

Test(serve, outside_a_handler_wait_request_waits_for_input) {
    int pair[2];
    tcp_pair(pair);
    co_set_deadline(co_now() + CO_MS(5));
    expect_eq(co_net_wait_request(pair[0]), -ETIMEDOUT);
    co_set_deadline(CO_NEVER);
    co_write(pair[1], "x", 1);
    expect_eq(co_net_wait_request(pair[0]), 0);
    expect_eq(co_net_wait_request(-1), -EBADF);
}
