/* Sockets on loopback. */
#include "tests/support/helpers.h"

#include <netinet/in.h>

int loopback_listener(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(fd >= 0);
    require(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    require(listen(fd, SOMAXCONN) == 0);
    return fd;
}

int loopback_connect(int listener) {
    struct sockaddr_in address;
    socklen_t length = sizeof address;
    require(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(fd >= 0);
    require(connect(fd, (struct sockaddr *)&address, length) == 0);
    return fd;
}

void tcp_pair(int fds[2]) {
    int listener = loopback_listener();
    fds[0] = loopback_connect(listener);
    fds[1] = accept(listener, NULL, NULL);
    require(fds[1] >= 0);
    close(listener);
}

void unix_pair(int fds[2]) {
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
}
