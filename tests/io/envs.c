/* Fds that several envs or coroutines use. */
#include "tests/io/calls.h"

#include <fcntl.h>
#include <netinet/in.h>

SUITE(io_envs);

struct link {
    co_pool_t *pool;
    int fds[2];
    int rounds;
};

static void *echo_on_the_move(void *arg) {
    struct link *link = arg;
    char bytes[16];
    uint64_t seed = 7;
    for (ssize_t got; (got = co_read(link->fds[0], bytes, sizeof bytes)) > 0;) {
        require(co_migrate(co_pool_env(link->pool, (int)random_below(&seed, 3))) == 0);
        require(co_write(link->fds[0], bytes, (size_t)got) == got);
    }
    return NULL;
}

static void ping(int fd, int rounds) {
    for (int i = 0, back = -1; i < rounds; i++) {
        require(co_write(fd, &i, sizeof i) == sizeof i);
        require(co_read(fd, &back, sizeof back) == sizeof back);
        cr_assert(back == i);
    }
}

Test(io_envs, a_connection_loses_no_event_as_its_coroutine_migrates) {
    struct link link = {.pool = pool_of(3)};
    tcp_pair(link.fds);
    co_task_t *echo = spawn_in(link.pool, echo_on_the_move, &link);
    ping(link.fds[1], scaled(4000));
    co_close(link.fds[1]);
    result_of(echo);
    co_pool_free(link.pool);
}

static void *echo_one(void *fd) {
    int number, from = (int)as_number(fd);
    require(co_read(from, &number, sizeof number) == sizeof number);
    require(co_write(from, &number, sizeof number) == sizeof number);
    return NULL;
}

/* How many of the process's epoll instances hold `fd`. */
static int registrations(int fd) {
    int found = 0;
    for (int epoll = 0; epoll < 64; epoll++) {
        char text[256];
        (void)snprintf(text, sizeof text, "/proc/self/fdinfo/%d", epoll);
        FILE *file = fopen(text, "r");
        while (file && fgets(text, sizeof text, file))
            found += !strncmp(text, "tfd:", 4) && strtol(text + 4, NULL, 10) == fd;
        require(!file || fclose(file) == 0);
    }
    return found;
}

static void exchange_on(co_pool_t *pool, int worker, int fds[2]) {
    co_task_t *echo = spawn_on(pool, worker, echo_one, as_pointer(fds[0]));
    let_worker_run(pool, worker);
    ping(fds[1], 1);
    result_of(echo);
}

Test(io_envs, an_env_drops_its_registration_of_an_fd_that_has_moved_on) {
    co_pool_t *pool = pool_of(2);
    int fds[2];
    tcp_pair(fds);
    exchange_on(pool, 0, fds);
    expect_eq(registrations(fds[0]), 1);
    /* The old env must see an event, which needs input that stays until it looks. */
    exchange_on(pool, 1, fds);
    require(write(fds[1], "x", 1) == 1);
    wait_until(registrations(fds[0]) == 1);
    require(read(fds[0], &(char){0}, 1) == 1);
    exchange_on(pool, 0, fds);
    co_pool_free(pool);
}

Test(io_envs, an_fd_outlives_the_envs_that_waited_on_it) {
    int fds[2];
    tcp_pair(fds);
    for (int round = 0; round < 3; round++) {
        co_pool_t *pool = pool_of(1);
        exchange_on(pool, 0, fds);
        co_pool_free(pool);
    }
}

static void *send_bytes(void *arg) {
    struct link *link = arg;
    static const char bytes[100000];
    uint64_t seed = 3;
    intptr_t total = 0;
    for (int i = 0; i < link->rounds; i++)
        total += co_write(link->fds[0], bytes, 1 + random_below(&seed, i % 50 ? 99 : sizeof bytes));
    shutdown(link->fds[0], SHUT_WR);
    return as_pointer(total);
}

Test(io_envs, readers_and_a_writer_on_several_envs_share_each_end) {
    struct link out = {.pool = pool_of(3), .rounds = scaled(5000)};
    tcp_pair(out.fds);
    struct link back = {out.pool, {out.fds[1], out.fds[0]}, out.rounds};
    co_task_t *readers[6];
    for (int i = 0; i < 6; i++)
        readers[i] = spawn_on(out.pool, i % 3, count_bytes, as_pointer(out.fds[i % 2]));
    co_task_t *one = spawn_on(out.pool, 0, send_bytes, &out);
    co_task_t *other = spawn_on(out.pool, 1, send_bytes, &back);
    intptr_t left = result_of(one) + result_of(other);
    for (int i = 0; i < 6; i++)
        left -= result_of(readers[i]);
    expect_eq(left, 0);
    co_pool_free(out.pool);
}

static void *accept_one(void *fd) {
    return as_pointer(co_accept((int)as_number(fd), NULL, NULL));
}

static void *connect_later(void *fd) {
    require(co_sleep(CO_MS(20)) == 0);
    return as_pointer(loopback_connect((int)as_number(fd)));
}

Test(io_envs, a_listener_that_a_task_has_used_still_blocks_a_plain_thread) {
    NEEDS_HOOKS();
    int listener = loopback_listener(), early = dup(listener), flags = fcntl(listener, F_GETFL);
    loopback_connect(listener);
    cr_expect(run_as_task(accept_one, as_pointer(listener)) >= 0);
    expect_eq(fcntl(listener, F_GETFL), flags);
    expect_eq(fcntl(early, F_GETFL), flags);
    pthread_t client = start_thread(connect_later, as_pointer(listener));
    cr_expect(accept(early, NULL, NULL) >= 0);
    join_thread(client);
}

static void *poll_for_ever(void *arg) {
    int *result = arg;
    *result = co_poll(co_get_epoll_ct(), &(struct pollfd){*result, POLLIN, 0}, 1, -1);
    return NULL;
}

Test(io_envs, a_resume_ends_a_poll_with_zero_and_a_release_withdraws_it) {
    int fds[2];
    unix_pair(fds);
    int resumed = fds[0], released = fds[0];
    stCoRoutine_t *first = start_coroutine(poll_for_ever, &resumed);
    co_release(start_coroutine(poll_for_ever, &released));
    co_resume(first);
    expect_eq(resumed, 0);
    require(write(fds[1], "x", 1) == 1 && co_sleep(CO_MS(1)) == 0);
    expect_eq(released, fds[0]);
    co_release(first);
}

static atomic_bool connects_done;

static void *see_nonblocking(void *fd) {
    bool seen = false;
    while (!connects_done) {
        seen |= fcntl((int)as_number(fd), F_GETFL) & O_NONBLOCK;
        usleep(10);
    }
    return as_pointer(seen);
}

Test(io_envs, connecting_a_datagram_socket_leaves_it_blocking_for_other_threads) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    require(bind(fd, (struct sockaddr *)&address, length) == 0 &&
            getsockname(fd, (struct sockaddr *)&address, &length) == 0);
    pthread_t watcher = start_thread(see_nonblocking, as_pointer(fd));
    for (int round = 0; round < scaled(50000); round++)
        require(co_connect(fd, (struct sockaddr *)&address, length) == 0);
    connects_done = true;
    cr_expect(!join_thread(watcher));
}
