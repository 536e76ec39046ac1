/* No runtime at all: what the kernel and the hardware cost. */
#include "../common/net.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum { MAX_FDS = 65536, MAX_EVENTS = 1024 };

static void watch(int epoll, int fd) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = fd};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
}

static int matched[MAX_FDS];

/* Edge-triggered. A short read means drained, so a request costs one recv and one send. */
static void serve(size_t read_size, bool (*reply)(int fd, const char *data, ssize_t size)) {
    static char data[BLOCK_SIZE];
    struct epoll_event events[MAX_EVENTS];
    int epoll = epoll_create1(0);
    int listener = open_server(SOCK_STREAM | SOCK_NONBLOCK);
    watch(epoll, listener);
    for (;;) {
        int ready = epoll_wait(epoll, events, MAX_EVENTS, -1);
        for (int i = 0; i < ready; i++) {
            int fd = events[i].data.fd;
            if (fd == listener) {
                while ((fd = accept(listener, NULL, NULL)) >= 0) {
                    CHECK(fd < MAX_FDS);
                    matched[fd] = 0;
                    watch(epoll, fd);
                }
                continue;
            }
            ssize_t size;
            do {
                size = recv(fd, data, read_size, MSG_DONTWAIT);
                if (size > 0 && !reply(fd, data, size))
                    size = 0;
            } while (size == (ssize_t)read_size);
            if (size == 0 || (size < 0 && errno != EAGAIN))
                close(fd);
        }
    }
}

static bool reply_http(int fd, const char *data, ssize_t size) {
    for (int count = count_requests(&matched[fd], data, size); count > 0; count--)
        if (send(fd, RESPONSE, RESPONSE_SIZE, 0) != RESPONSE_SIZE)
            return false;
    return true;
}

WORKLOAD(http) {
    serve(READ_SIZE, reply_http);
}

static void *stand_by(void *arg) {
    pause();
    return arg;
}

/* Once threads share the fd table, the kernel counts a reference in each call on an fd. */
WORKLOAD(http_threaded) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, stand_by, NULL) == 0);
    serve(READ_SIZE, reply_http);
}

static bool reply_echo(int fd, const char *data, ssize_t size) {
    return send(fd, data, (size_t)size, 0) == size;
}

WORKLOAD(echo) {
    serve(BLOCK_SIZE, reply_echo);
}

WORKLOAD(udp) {
    echo_datagrams();
}

/* An edge-triggered eventfd that is never read: one write rings it, one epoll_wait hears it. */
static struct { int epoll, fd; } bells[2];

static void ring(int side) {
    CHECK(eventfd_write(bells[side].fd, 1) == 0);
}

static void await(int side) {
    struct epoll_event event;
    while (epoll_wait(bells[side].epoll, &event, 1, -1) != 1)
        continue;
}

/* Runs `worker` on CPU 0 and moves the caller to CPU 1. */
static void start_worker(void *(*worker)(void *)) {
    pthread_t thread;
    for (int side = 0; side < 2; side++) {
        bells[side].epoll = epoll_create1(0);
        bells[side].fd = eventfd(0, EFD_NONBLOCK);
        watch(bells[side].epoll, bells[side].fd);
    }
    pin(0);
    CHECK(pthread_create(&thread, NULL, worker, NULL) == 0);
    pin(1);
}

static void (*_Atomic posted)(void);

static void *run_posted(void *arg) {
    for (long i = 0; i < N; i++) {
        await(0);
        posted();
    }
    return arg;
}

static void post(void (*task)(void)) {
    atomic_store_explicit(&posted, task, memory_order_release);
    ring(0);
}

WORKLOAD(wake) {
    start_worker(run_posted);
    measure_wake(post);
}

static void *ring_back(void *arg) {
    for (long i = 0; i < N; i++) {
        await(0);
        ring(1);
    }
    return arg;
}

WORKLOAD(eventfd) {
    start_worker(ring_back);
    int64_t start = begin();
    for (long i = 0; i < N; i++) {
        ring(0);
        await(1);
    }
    report_per_op(start);
}

static struct { _Alignas(128) atomic_long value; } lines[2];

static void spin_until(int side, long value) {
    while (atomic_load_explicit(&lines[side].value, memory_order_acquire) != value) {
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#endif
    }
}

static void *spin_back(void *arg) {
    for (long i = 1; i <= N; i++) {
        spin_until(0, i);
        atomic_store_explicit(&lines[1].value, i, memory_order_release);
    }
    return arg;
}

WORKLOAD(spin) {
    start_worker(spin_back);
    int64_t start = begin();
    for (long i = 1; i <= N; i++) {
        atomic_store_explicit(&lines[0].value, i, memory_order_release);
        spin_until(1, i);
    }
    report_per_op(start);
}
