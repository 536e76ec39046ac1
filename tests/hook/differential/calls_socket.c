/* Calls that set sockets up. Every address is a loopback or abstract one that the scenario holds.
 */
#include "tests/hook/differential/calls.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/time.h>

static const struct kind {
    const char *name;
    int family, type;
} kinds[] = {
    {"tcp", AF_INET, SOCK_STREAM},  {"tcp6", AF_INET6, SOCK_STREAM},
    {"udp", AF_INET, SOCK_DGRAM},   {"unix", AF_UNIX, SOCK_STREAM},
    {"dgram", AF_UNIX, SOCK_DGRAM}, {"seqpacket", AF_UNIX, SOCK_SEQPACKET},
};

/* A machine without ::1 runs the IPv6 scenarios over IPv4. */
static bool has_ipv6(void) {
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int saved = errno, fd = socket(AF_INET6, SOCK_DGRAM, 0);
    bool works = bind(fd, (struct sockaddr *)&loopback, sizeof loopback) == 0;
    close(fd);
    errno = saved;
    return works;
}

static const struct kind *kind_named(const char *name) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (!strcmp(kinds[i].name, name))
            return kinds[i].family == AF_INET6 && !has_ipv6() ? &kinds[0] : &kinds[i];
    errx(2, "unknown kind of fd: %s", name);
}

static int set_option(int fd, int level, int option, int value) {
    return setsockopt(fd, level, option, &value, sizeof value);
}

/* TCP sends at once, and its buffer does not grow: a megabyte never fits. */
static int new_socket(const struct kind *kind, int flags) {
    int fd = socket(kind->family, kind->type | flags, 0);
    REQUIRE(fd >= 0);
    if (kind->family != AF_UNIX && kind->type == SOCK_STREAM)
        REQUIRE(set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0 &&
                set_option(fd, SOL_SOCKET, SO_SNDBUF, 128 * 1024) == 0);
    return fd;
}

static int bound_socket(const struct kind *kind, int flags) {
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    struct sockaddr automatic = {.sa_family = AF_UNIX};
    int fd = new_socket(kind, flags);
    if (kind->family == AF_INET)
        REQUIRE(bind(fd, (struct sockaddr *)&four, sizeof four) == 0);
    else if (kind->family == AF_INET6)
        REQUIRE(bind(fd, (struct sockaddr *)&six, sizeof six) == 0);
    else
        REQUIRE(bind(fd, &automatic, sizeof automatic.sa_family) == 0);
    return fd;
}

static int connect_to(int fd, int target) {
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    REQUIRE(getsockname(target, (struct sockaddr *)&address, &length) == 0);
    return connect(fd, (struct sockaddr *)&address, length);
}

static void tcp_pair(const struct kind *kind, int flags, int fds[2]) {
    int low = bound_socket(kind, 0), listener = fcntl(low, F_DUPFD, 100);
    REQUIRE(close(low) == 0 && listen(listener, 1) == 0);
    fds[0] = new_socket(kind, 0);
    REQUIRE(connect_to(fds[0], listener) == 0 && (!flags || fcntl(fds[0], F_SETFL, flags) == 0));
    fds[1] = accept4(listener, NULL, NULL, flags);
    REQUIRE(close(listener) == 0);
}

void socket_pair_of_kind(const char *name, int flags, int fds[2]) {
    const struct kind *kind = kind_named(name);
    if (kind->family == AF_UNIX) {
        REQUIRE(socketpair(AF_UNIX, kind->type | flags, 0, fds) == 0);
    } else if (kind->type == SOCK_STREAM) {
        tcp_pair(kind, flags, fds);
    } else {
        fds[0] = bound_socket(kind, flags);
        fds[1] = bound_socket(kind, flags);
        REQUIRE(connect_to(fds[0], fds[1]) == 0 && connect_to(fds[1], fds[0]) == 0);
    }
}

/* socket KIND LETTER [FLAGS], and `bound`, which has an address too. */
static long make_socket(struct call *call) {
    const struct kind *kind = kind_named(call->word[1]);
    return name_fd(call, 2, (is(call, "bound") ? bound_socket : new_socket)(kind, arg(call, 3)));
}

/* listen FD BACKLOG */
static long start_listening(struct call *call) {
    return listen(fd_arg(call, 1), arg(call, 2));
}

/* connect FD TARGET */
static long dial(struct call *call) {
    return connect_to(fd_arg(call, 1), fd_arg(call, 2));
}

/* accept FD LETTER; accept4 FD LETTER FLAGS */
static long take_connection(struct call *call) {
    struct sockaddr_storage storage;
    struct sockaddr *peer = (struct sockaddr *)&storage;
    socklen_t length = sizeof storage;
    int listener = fd_arg(call, 1);
    int fd = is(call, "accept") ? accept(listener, peer, &length)
                                : accept4(listener, peer, &length, arg(call, 3));
    NOTE(call, "name=%u", length);
    return name_fd(call, 2, fd);
}

static long shut(struct call *call) {
    return shutdown(fd_arg(call, 1), arg(call, 2));
}

/* Closes with a reset. */
static long reset(struct call *call) {
    struct linger none = {.l_onoff = 1};
    int fd = fd_arg(call, 1);
    forget_fds(fd, fd);
    return setsockopt(fd, SOL_SOCKET, SO_LINGER, &none, sizeof none) | close(fd);
}

/* setsockopt FD OPTION VALUE; getsockopt FD OPTION. Timeouts are in milliseconds. */
static long option(struct call *call) {
    int fd = fd_arg(call, 1), name = arg(call, 2), value = arg(call, 3);
    struct timeval limit = {.tv_sec = value / 1000, .tv_usec = value % 1000 * 1000L};
    bool timeout = name == SO_RCVTIMEO || name == SO_SNDTIMEO;
    void *data = timeout ? (void *)&limit : &value;
    socklen_t size = timeout ? sizeof limit : sizeof value;
    if (is(call, "setsockopt"))
        return setsockopt(fd, SOL_SOCKET, name, data, size);
    REQUIRE(getsockopt(fd, SOL_SOCKET, name, data, &size) == 0);
    return timeout ? (long)(limit.tv_sec * 1000 + limit.tv_usec / 1000) : value;
}

const struct verb socket_verbs[] = {
    {"socket bound", make_socket},
    {"listen", start_listening},
    {"connect", dial},
    {"accept accept4", take_connection},
    {"shutdown", shut},
    {"reset", reset},
    {"setsockopt getsockopt", option},
    {0},
};
