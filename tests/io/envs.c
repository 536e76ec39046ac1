/* Fds that several envs use, and sources that never run dry. */
#include "tests/io/calls.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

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

static void *count_bytes(void *fd) {
    char bytes[512];
    intptr_t total = 0;
    for (ssize_t got; (got = co_read((int)as_number(fd), bytes, sizeof bytes)) > 0;)
        total += got;
    return as_pointer(total);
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

/* Each turn leaves the fd as ready as it found it. */
struct flood {
    void (*turn)(int fds[2]);
    int fds[2];
    struct ticker ticker;
    bool done;
};

static void write_and_read(int fds[2]) {
    char byte = 0;
    require(co_write(fds[1], &byte, 1) == 1 && co_read(fds[0], &byte, 1) == 1);
}

static void poll_for_room(int fds[2]) {
    require(co_poll(co_get_epoll_ct(), &(struct pollfd){fds[0], POLLOUT, 0}, 1, -1) == 1);
}

static void receive_nothing(int fds[2]) {
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1}, .msg_iovlen = 1};
    require(co_recvmsg(fds[0], &message, MSG_DONTWAIT) < 0);
}

static void *flood_until_ticks(void *arg) {
    struct flood *flood = arg;
    while (flood->ticker.ticks < 3)
        flood->turn(flood->fds);
    flood->done = true;
    return NULL;
}

Test(io_envs, a_timer_runs_beside_calls_that_never_wait) {
    void (*const turns[])(int[2]) = {write_and_read, poll_for_room, receive_nothing};
    for (size_t i = 0; i < 2 * COUNT_OF(turns); i++) {
        struct flood flood = {.turn = turns[i / 2]};
        (i % 2 ? tcp_pair : unix_pair)(flood.fds);
        ticker_start(&flood.ticker);
        stCoRoutine_t *co = start_coroutine(flood_until_ticks, &flood);
        wait_until(flood.done);
        cr_expect(ticker_stop(&flood.ticker) >= 3);
        co_release(co);
    }
}

static void *read_zeros_late(void *unused) {
    (void)unused;
    char byte;
    int zeros = open("/dev/zero", O_RDONLY), reads = 0;
    co_set_deadline(1);
    while (co_read(zeros, &byte, 1) == 1)
        reads++;
    expect_eq(errno, ETIMEDOUT);
    return as_pointer(reads);
}

Test(io_envs, a_late_reader_stops_although_its_source_never_runs_dry) {
    cr_expect(run_as_task(read_zeros_late, NULL) >= 64);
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

/* Makes two system calls of this process fail. */
static void refuse(int one, int other, int error) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)one, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)other, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}))
        cr_skip_test("there is no seccomp here");
}

static void expect_every_call_to_park(void) {
    EACH_CALL(call) {
        struct attempt attempt;
        if (!call->release || !strncmp(call->name, "epoll", 5))
            continue;
        attempt_prepare(&attempt, call);
        stCoRoutine_t *co = start_coroutine(attempt_run, &attempt);
        cr_expect(!attempt.done, "%s did not wait", call->name);
        call->release(attempt.fds);
        wait_until(attempt.done);
        cr_expect(!attempt.error, "%s gave %d", call->name, attempt.error);
        co_release(co);
    }
}

static void *write_a_megabyte(void *arg) {
    static const char bytes[1 << 20];
    int fd = (int)as_number(arg);
    expect_eq(co_write(fd, bytes, sizeof bytes), sizeof bytes);
    co_close(fd);
    return NULL;
}

Test(io_envs, pipes_park_on_a_kernel_without_rwf_nowait) {
    NEEDS_HOOKS();
    refuse(SYS_preadv2, SYS_pwritev2, EOPNOTSUPP);
    expect_every_call_to_park();
    int fds[2];
    require(pipe(fds) == 0);
    stCoRoutine_t *writer = start_coroutine(write_a_megabyte, as_pointer(fds[1]));
    expect_eq(as_number(count_bytes(as_pointer(fds[0]))), 1 << 20);
    co_release(writer);
}

Test(io_envs, calls_still_park_when_epoll_takes_no_more_fds) {
    NEEDS_HOOKS();
    co_init_curr_thread_env();
    refuse(SYS_epoll_ctl, SYS_epoll_ctl, ENOSPC);
    expect_every_call_to_park();
}
