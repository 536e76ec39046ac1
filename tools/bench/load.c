/* The traffic that wrk cannot make: `load WORKLOAD N PORT`, against 127.0.0.1. It checks every
 * reply, and reports the CPU time that the process SERVER_PID spent on each of N exchanges. */
#include "common/net.h"

#include <stdlib.h>
#include <string.h>

#define REQUEST "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
enum { IN_FLIGHT = 10, CROWD = 10000, DATAGRAM_SIZE = 64 };

static int64_t server_cpu_ns(void) {
    const char *pid = getenv("SERVER_PID");
    clockid_t clock;
    CHECK(pid && clock_getcpuclockid((pid_t)strtol(pid, NULL, 10), &clock) == 0);
    return clock_ns(clock);
}

static void dial(int *fds, int count, int type) {
    struct sockaddr_in address = loopback((uint16_t)K);
    for (int i = 0; i < count; i++) {
        fds[i] = socket(AF_INET, type, 0);
        CHECK(connect(fds[i], (struct sockaddr *)&address, sizeof address) == 0);
    }
}

/* Sends `request` on IN_FLIGHT sockets, then expects `reply` on each. */
static void exchange(const int *fds, const char *request, size_t request_size, const char *reply,
                     size_t reply_size) {
    static char got[BLOCK_SIZE];
    for (int i = 0; i < IN_FLIGHT; i++)
        CHECK(send(fds[i], request, request_size, 0) == (ssize_t)request_size);
    for (int i = 0; i < IN_FLIGHT; i++) {
        CHECK(recv(fds[i], got, reply_size, MSG_WAITALL) == (ssize_t)reply_size);
        CHECK(memcmp(got, reply, reply_size) == 0);
    }
}

static void exchange_http(const int *fds) {
    exchange(fds, REQUEST, sizeof REQUEST - 1, RESPONSE, RESPONSE_SIZE);
}

static void measure(void (*step)(long done)) {
    int64_t before = server_cpu_ns();
    long done = 0;
    for (; done < N; done += IN_FLIGHT)
        step(done);
    report("cpu", (double)(server_cpu_ns() - before) / 1e3 / (double)done);
}

static int sockets[CROWD];

static void use_new_connections(long done) {
    (void)done;
    dial(sockets, IN_FLIGHT, SOCK_STREAM);
    exchange_http(sockets);
    for (int i = 0; i < IN_FLIGHT; i++)
        close(sockets[i]);
}

WORKLOAD(connect) {
    measure(use_new_connections);
}

static void use_next_of_crowd(long done) {
    exchange_http(&sockets[done % CROWD]);
}

WORKLOAD(crowd) {
    for (int i = 0; i < CROWD; i += IN_FLIGHT) {
        dial(&sockets[i], IN_FLIGHT, SOCK_STREAM);
        exchange_http(&sockets[i]);
    }
    measure(use_next_of_crowd);
}

static void expect_echo(long done, size_t size) {
    static char data[BLOCK_SIZE];
    memset(data, (int)(done % 251), size);
    exchange(sockets, data, size, data, size);
}

static void echo_blocks(long done) {
    expect_echo(done, BLOCK_SIZE);
}

WORKLOAD(stream) {
    dial(sockets, IN_FLIGHT, SOCK_STREAM);
    measure(echo_blocks);
}

static void echo_small(long done) {
    expect_echo(done, DATAGRAM_SIZE);
}

WORKLOAD(udp) {
    dial(sockets, IN_FLIGHT, SOCK_DGRAM);
    measure(echo_small);
}
