/* Sources that never run dry. */
#include "tests/io/calls.h"

#include <fcntl.h>

SUITE(io_floods);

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

Test(io_floods, a_timer_runs_beside_calls_that_never_wait) {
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

Test(io_floods, a_late_reader_stops_although_its_source_never_runs_dry) {
    cr_expect(run_as_task(read_zeros_late, NULL) >= 64);
}
