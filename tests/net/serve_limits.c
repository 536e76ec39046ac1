#include "tests/net/fixture.h"

#include <fcntl.h>
#include <sys/resource.h>

SUITE(serve_limits);

enum { CLIENTS = 8 };

/* A loop that spins would use all of the time that it is watched for. */
static void expect_quiet_pause(const struct server *server, int started) {
    wait_until(server->started == started);
    int64_t before = cpu_time();
    co_sleep(CO_MS(150));
    if (!in_mode(SLOW_MODES))
        cr_expect_lt(cpu_time() - before, CO_MS(50));
    expect_eq(server->started, started);
}

/* Each client gets its turn once others have left. */
static void expect_served_in_turn(const int *clients) {
    char byte;
    for (int i = 0; i < CLIENTS; i++) {
        co_write(clients[i], "x", 1);
        shutdown(clients[i], SHUT_WR);
    }
    for (int i = 0; i < CLIENTS; i++)
        cr_expect_eq(co_read(clients[i], &byte, 1), 1, "client %d was dropped", i);
}

static void connect_all(const struct server *server, int *clients) {
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = client_of(server);
}

Test(serve_limits, at_max_conns_clients_wait_their_turn) {
    struct server server = {.opts.max_conns = 3};
    server_start(&server, 2);
    int clients[CLIENTS];
    connect_all(&server, clients);
    expect_quiet_pause(&server, 3);
    expect_served_in_turn(clients);
    server_stop(&server);
}

static co_pool_t *pool_for_tasks(size_t most) {
    co_pool_t *pool;
    require(co_pool_create(&pool, &(co_pool_opts_t){.threads = 2, .max_tasks = most}) == 0);
    return pool;
}

Test(serve_limits, at_max_tasks_clients_wait_their_turn) {
    struct server server = {.opts.spawn.pool = pool_for_tasks(3)};
    server_start(&server, 0);
    int clients[CLIENTS];
    connect_all(&server, clients);
    expect_quiet_pause(&server, 2);
    expect_served_in_turn(clients);
    server_stop(&server);
}

Test(serve_limits, a_paused_serve_can_be_stopped) {
    for (int way = 0; way < 4; way++) {
        struct server server = {.opts = {.spawn.pool = pool_for_tasks(2), .max_conns = way % 2}};
        server_start(&server, 0);
        served_client_of(&server);
        int waiting = client_of(&server);
        expect_quiet_pause(&server, 1);
        if (way < 2)
            expect_eq(co_pool_shutdown(server.opts.spawn.pool, AN_HOUR), 0);
        server_stop(&server);
        cr_expect_not(echoes(waiting));
    }
}

static rlim_t address_space_in_use(void) {
    char line[64];
    FILE *statm = fopen("/proc/self/statm", "re");
    require(statm && fgets(line, sizeof line, statm));
    fclose(statm);
    return strtoul(line, NULL, 10) * (rlim_t)getpagesize();
}

Test(serve_limits, out_of_stacks_clients_wait_their_turn) {
    SKIP_IN(SLOW_MODES, "the tool does not work under an address-space limit");
    enum { STACK = 512 << 20 };
    struct server server = {.opts.spawn.stack_size = STACK};
    server_start(&server, 1);
    log_capture();
    int first = served_client_of(&server);
    rlim_t most = address_space_in_use() + STACK / 2;
    require(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    int clients[CLIENTS];
    connect_all(&server, clients);
    wait_until(log_count("stack") > 0);
    expect_quiet_pause(&server, 1);
    co_close(first);
    expect_served_in_turn(clients);
    server_stop(&server);
}

/* Takes every free fd, under a low limit. Returns the last one. */
static int use_up_fds(void) {
    struct rlimit limit;
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = 200;
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    int last = -1;
    for (int fd; (fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;)
        last = fd;
    return last;
}

static void expect_survives_without_fds(bool from_task) {
    SKIP_IN("valgrind", "valgrind enforces the fd limit by closing what the kernel has accepted");
    struct server server = {.opts.spawn.pool = pool_of(2)};
    server_open(&server);
    int clients[CLIENTS];
    connect_all(&server, clients);
    log_capture();
    int spare = use_up_fds();
    if (from_task)
        co_detach(spawn_in(server.opts.spawn.pool, server_run, &server));
    else
        pthread_detach(start_thread(server_run, &server));
    wait_until(log_count("ulimit -n") > 0);
    expect_quiet_pause(&server, 0);

    close(spare); /* not by a handler, so serve has to find out for itself */
    expect_served_in_turn(clients);
    expect_eq(log_count("co_net_serve"), 1);
    co_pool_free(server.opts.spawn.pool);
    wait_until(server.returned);
    expect_eq(server.result, 0);
    for (int i = 0; i < CLIENTS; i++)
        close(clients[i]);
}

Test(serve_limits, out_of_fds_a_task_pauses_and_drops_no_client) {
    expect_survives_without_fds(true);
}

Test(serve_limits, out_of_fds_a_plain_thread_pauses_and_drops_no_client) {
    expect_survives_without_fds(false);
}
