/* What the servers and their load generator share. */
#ifndef BENCH_NET_H
#define BENCH_NET_H

#include "bench.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define RESPONSE                                                                                   \
    "HTTP/1.1 200 OK\r\nContent-Length: 13\r\nContent-Type: text/plain\r\n\r\nHello, World!"
enum { RESPONSE_SIZE = sizeof RESPONSE - 1, READ_SIZE = 2048, BLOCK_SIZE = 65536, BACKLOG = 4096 };

/* Counts the request heads that end in `data`. `matched` carries a partial CRLFCRLF over. */
static inline int count_requests(int *matched, const char *data, ssize_t size) {
    int count = 0;
    int state = *matched;
    for (ssize_t i = 0; i < size; i++) {
        state = data[i] == (state & 1 ? '\n' : '\r') ? state + 1 : data[i] == '\r';
        if (state == 4) {
            count++;
            state = 0;
        }
    }
    *matched = state;
    return count;
}

static inline struct sockaddr_in loopback(uint16_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Binds a free loopback port and prints its address. Accepted sockets inherit TCP_NODELAY. */
static inline int open_server(int type) {
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, type, 0);
    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0);
    if ((type & ~SOCK_NONBLOCK) == SOCK_STREAM) {
        CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
        CHECK(listen(fd, BACKLOG) == 0);
    }
    CHECK(getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    printf("127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

/* Sends each datagram back, in blocking style. */
static inline void echo_datagrams(void) {
    char data[READ_SIZE];
    int fd = open_server(SOCK_DGRAM);
    for (;;) {
        struct sockaddr_in peer;
        socklen_t length = sizeof peer;
        ssize_t size = recvfrom(fd, data, sizeof data, 0, (struct sockaddr *)&peer, &length);
        CHECK(size >= 0);
        CHECK(sendto(fd, data, (size_t)size, 0, (struct sockaddr *)&peer, length) == size);
    }
}

#endif
