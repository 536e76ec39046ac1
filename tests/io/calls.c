#include "tests/io/calls.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/un.h>

static const struct timespec an_hour = {3600, 0};

static int outcome(long result) {
    return result < 0 ? errno : 0;
}

static void set_nonblocking(int fd, bool on) {
    require(fcntl(fd, F_SETFL, on ? O_NONBLOCK : 0) == 0);
}

void fill(int fd) {
    static const char block[4096];
    set_nonblocking(fd, true);
    while (write(fd, block, sizeof block) > 0)
        continue;
    set_nonblocking(fd, false);
}

void *count_bytes(void *fd) {
    char bytes[512];
    intptr_t total = 0;
    for (ssize_t got; (got = co_read((int)as_number(fd), bytes, sizeof bytes)) > 0;)
        total += got;
    return as_pointer(total);
}

static void full_socket(int fds[2]) {
    unix_pair(fds);
    fill(fds[0]);
}

static void empty_pipe(int fds[2]) {
    require(pipe(fds) == 0);
}

static void full_pipe(int fds[2]) {
    int ends[2];
    empty_pipe(ends);
    fds[0] = ends[1];
    fds[1] = ends[0];
    fill(fds[0]);
}

static void datagram_pair(int fds[2]) {
    require(socketpair(AF_UNIX, SOCK_DGRAM, 0, fds) == 0);
}

static void counter(int fds[2]) {
    fds[0] = eventfd(0, 0);
    fds[1] = dup(fds[0]);
}

static void terminal(int fds[2]) {
    fds[0] = posix_openpt(O_RDWR | O_NOCTTY);
    require(fds[0] >= 0 && unlockpt(fds[0]) == 0);
    fds[1] = open(ptsname(fds[0]), O_RDWR | O_NOCTTY);
}

static void listener(int fds[2]) {
    fds[0] = loopback_listener();
    fds[1] = -1;
}

static void epoll_of_pipe(int fds[2]) {
    empty_pipe(fds);
    int epoll = epoll_create1(0);
    require(epoll_ctl(epoll, EPOLL_CTL_ADD, fds[0], &(struct epoll_event){.events = EPOLLIN}) == 0);
    fds[0] = epoll;
}

static struct sockaddr_un crowded_address;
static socklen_t crowded_length;

static int call_connect(int fd) {
    return outcome(connect(fd, (struct sockaddr *)&crowded_address, crowded_length));
}

static void crowded_listener(int fds[2]) {
    fds[1] = socket(AF_UNIX, SOCK_STREAM, 0);
    crowded_address.sun_family = AF_UNIX;
    crowded_length = sizeof crowded_address;
    require(bind(fds[1], (struct sockaddr *)&crowded_address, sizeof(sa_family_t)) == 0);
    require(getsockname(fds[1], (struct sockaddr *)&crowded_address, &crowded_length) == 0);
    require(listen(fds[1], 0) == 0);
    do
        fds[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    while (call_connect(fds[0]) == 0);
    set_nonblocking(fds[0], false);
}

static void give_input(int fds[2]) {
    require(write(fds[1], &(uint64_t){1}, sizeof(uint64_t)) == sizeof(uint64_t));
}

static void give_room(int fds[2]) {
    char block[4096];
    set_nonblocking(fds[1], true);
    while (read(fds[1], block, sizeof block) > 0)
        continue;
}

static void give_client(int fds[2]) {
    fds[1] = loopback_connect(fds[0]);
}

static void take_client(int fds[2]) {
    require(accept(fds[1], NULL, NULL) >= 0);
}

/* Buffers are local, as on a share stack they move. */
#define CALL(name, expression)                                                                     \
    static int call_##name(int fd) {                                                               \
        uint64_t word = 0;                                                                         \
        struct iovec vector = {&word, sizeof word};                                                \
        struct mmsghdr batch = {.msg_hdr = {.msg_iov = &vector, .msg_iovlen = 1}};                 \
        (void)batch, (void)fd;                                                                     \
        return outcome(expression);                                                                \
    }

CALL(read, read(fd, &word, sizeof word))
CALL(readv, readv(fd, &vector, 1))
CALL(recv, recv(fd, &word, sizeof word, MSG_WAITALL))
CALL(recvfrom, recvfrom(fd, &word, sizeof word, 0, NULL, NULL))
CALL(recvmsg, recvmsg(fd, &batch.msg_hdr, 0))
CALL(recvmmsg, recvmmsg(fd, &batch, 1, 0, NULL))
CALL(eventfd_read, eventfd_read(fd, &word))
CALL(co_read, co_read(fd, &word, sizeof word))
CALL(co_recvmsg, co_recvmsg(fd, &batch.msg_hdr, 0))
CALL(write, write(fd, &word, sizeof word))
CALL(writev, writev(fd, &vector, 1))
CALL(send, send(fd, &word, sizeof word, 0))
CALL(sendto, sendto(fd, &word, sizeof word, 0, NULL, 0))
CALL(sendmsg, sendmsg(fd, &batch.msg_hdr, 0))
CALL(sendmmsg, sendmmsg(fd, &batch, 1, 0))
CALL(sendfile, sendfile(fd, open("/proc/self/exe", O_RDONLY), NULL, sizeof word))
CALL(co_write, co_write(fd, &word, sizeof word))
CALL(co_sendmsg, co_sendmsg(fd, &batch.msg_hdr, 0))
CALL(accept, accept(fd, NULL, NULL))
CALL(co_accept, co_accept(fd, NULL, NULL))
CALL(epoll_wait, epoll_wait(fd, &(struct epoll_event){0}, 1, -1))
CALL(usleep, usleep(4000000000U))
CALL(nanosleep, nanosleep(&an_hour, NULL))
CALL(sleep, sleep(3600) ? -1 : 0)

static int call_clock_nanosleep(int fd) {
    (void)fd;
    struct timespec when = {time(NULL) + an_hour.tv_sec, 0};
    return clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &when, NULL);
}

static int polled(int result, const struct pollfd *fds) {
    return result > 0 && fds->revents == POLLNVAL ? EBADF : outcome(result);
}

static int call_poll(int fd) {
    struct pollfd one = {.fd = fd, .events = POLLIN};
    return polled(poll(&one, 1, -1), &one);
}

static int call_ppoll(int fd) {
    struct pollfd two[2] = {{.fd = fd, .events = POLLOUT}, {.fd = fd, .events = POLLPRI}};
    return polled(ppoll(two, 2, &an_hour, NULL), two);
}

static int call_select(int fd) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    return outcome(select(fd + 1, &set, NULL, NULL, NULL));
}

static int call_pselect(int fd) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    return outcome(pselect(fd + 1, NULL, &set, NULL, &an_hour, NULL));
}

#define BOTH (ENDS_BY_DEADLINE | ENDS_BY_CLOSE)
#define CASE(name, prepare, release, endings)                                                      \
    { #name " on " #prepare, prepare, call_##name, release, endings }

const struct blocking_call blocking_calls[] = {
    CASE(read, tcp_pair, give_input, BOTH),
    CASE(read, empty_pipe, give_input, BOTH),
    CASE(read, terminal, give_input, BOTH),
    CASE(readv, unix_pair, give_input, BOTH),
    CASE(readv, empty_pipe, give_input, BOTH),
    CASE(recv, tcp_pair, give_input, BOTH),
    CASE(recvfrom, datagram_pair, give_input, BOTH),
    CASE(recvmsg, tcp_pair, give_input, BOTH),
    CASE(recvmmsg, datagram_pair, give_input, BOTH),
    CASE(eventfd_read, counter, give_input, BOTH),
    CASE(co_read, tcp_pair, give_input, BOTH),
    CASE(co_recvmsg, unix_pair, give_input, BOTH),
    CASE(write, full_socket, give_room, BOTH),
    CASE(write, full_pipe, give_room, ENDS_BY_CLOSE),
    CASE(writev, full_socket, give_room, BOTH),
    CASE(writev, full_pipe, give_room, ENDS_BY_CLOSE),
    CASE(send, full_socket, give_room, BOTH),
    CASE(sendto, full_socket, give_room, BOTH),
    CASE(sendmsg, full_socket, give_room, BOTH),
    CASE(sendmmsg, full_socket, give_room, BOTH),
    CASE(sendfile, full_socket, give_room, BOTH),
    CASE(co_write, full_socket, give_room, BOTH),
    CASE(co_sendmsg, full_socket, give_room, BOTH),
    CASE(accept, listener, give_client, BOTH),
    CASE(co_accept, listener, give_client, BOTH),
    CASE(connect, crowded_listener, take_client, BOTH),
    CASE(poll, tcp_pair, give_input, BOTH),
    CASE(ppoll, full_socket, give_room, BOTH),
    CASE(select, empty_pipe, give_input, BOTH),
    CASE(pselect, full_pipe, give_room, BOTH),
    CASE(epoll_wait, epoll_of_pipe, give_input, ENDS_BY_CLOSE),
    CASE(sleep, empty_pipe, NULL, ENDS_BY_DEADLINE),
    CASE(usleep, empty_pipe, NULL, ENDS_BY_DEADLINE),
    CASE(nanosleep, empty_pipe, NULL, ENDS_BY_DEADLINE),
    CASE(clock_nanosleep, empty_pipe, NULL, ENDS_BY_DEADLINE),
};

const size_t blocking_call_count = COUNT_OF(blocking_calls);

void attempt_prepare(struct attempt *attempt, const struct blocking_call *call) {
    *attempt = (struct attempt){.call = call};
    call->prepare(attempt->fds);
}

void *attempt_run(void *arg) {
    struct attempt *attempt = arg;
    int fd = attempt->fds[0];
    co_enable_hook_sys();
    if (attempt->deadline)
        co_set_deadline(attempt->deadline);
    attempt->began = true;
    attempt->error = attempt->call->call(fd);
    attempt->done = true;
    return NULL;
}

void let_worker_run(co_pool_t *pool, int worker) {
    require(result_of(spawn_on(pool, worker, sleep_for_ms, as_pointer(1))) == 0);
}

co_task_t *attempt_spawn(struct attempt *attempt, co_pool_t *pool, bool share_stack) {
    co_spawn_opts_t opts = {.pool = pool, .env = co_pool_env(pool, 0), .share_stack = share_stack};
    co_task_t *task = spawn_with(opts, attempt_run, attempt);
    wait_until(attempt->began);
    let_worker_run(pool, 0);
    return task;
}
