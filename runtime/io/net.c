/* Listening and connected sockets from addresses in text. */
#include "runtime/io/address.h"
#include "runtime/io/io.h"
#include "runtime/io/resolve.h"
#include "runtime/memory.h"

#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) == 0 ? 0 : -errno;
}

/* Returns `fd`, or closes it and returns `error`. */
static int keep_unless(int error, int fd) {
    if (!error)
        return fd;
    co_close(fd);
    return error;
}

static int open_socket(const struct cp_endpoint *endpoint) {
    int fd = cp_io_socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || endpoint->any.sa_family == AF_UNIX)
        return fd;
    return keep_unless(set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1), fd);
}

/* Names */

static int resolve(const struct cp_address *address, struct addrinfo **list) {
    char port[8];
    (void)snprintf(port, sizeof port, "%u", address->port);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    switch (cp_getaddrinfo(address->host, port, &hints, list)) {
    case 0:
        return 0;
    case EAI_SYSTEM:
        return errno ? -errno : -EIO;
    case EAI_MEMORY:
        return -ENOMEM;
    case EAI_AGAIN:
    case EAI_FAIL:
        return -EAGAIN;
    default:
        return -ENXIO;
    }
}

static struct cp_endpoint endpoint_of(const struct addrinfo *entry) {
    struct cp_endpoint endpoint = {.length = entry->ai_addrlen};
    memcpy(&endpoint.storage, entry->ai_addr, entry->ai_addrlen);
    return endpoint;
}

/* Does the error say only that this machine lacks the address, or its whole family? */
static bool is_absent(int error) {
    return error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL;
}

/* Listening */

/* Is it a socket file that no process has open? The probe is a datagram socket, which a live
 * listener turns down by its type, and so never sees as a client. */
static bool is_dead_socket(const struct cp_endpoint *endpoint) {
    struct stat status;
    if (endpoint->any.sa_family != AF_UNIX || lstat(endpoint->local.sun_path, &status) != 0 ||
        !S_ISSOCK(status.st_mode))
        return false;
    int probe = cp_io_socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool dead = co_connect(probe, &endpoint->any, endpoint->length) != 0 && errno == ECONNREFUSED;
    co_close(probe);
    return dead;
}

static int bind_to(int fd, const struct cp_endpoint *endpoint) {
    return bind(fd, &endpoint->any, endpoint->length) == 0 ? 0 : -errno;
}

static int start_listening(int fd, const struct cp_endpoint *endpoint) {
    int error = set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (!error && endpoint->any.sa_family == AF_INET6)
        error = set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (!error)
        error = bind_to(fd, endpoint);
    if (error == -EADDRINUSE && is_dead_socket(endpoint))
        error = unlink(endpoint->local.sun_path) == 0 ? bind_to(fd, endpoint) : -errno;
    if (error)
        return error;
    return listen(fd, INT_MAX) == 0 ? 0 : -errno; /* as long a backlog as the kernel allows */
}

static int listen_at(struct cp_endpoint endpoint) {
    int fd = open_socket(&endpoint);
    return fd < 0 ? fd : keep_unless(start_listening(fd, &endpoint), fd);
}

static int listen_everywhere(uint16_t port) {
    int fd = listen_at(cp_endpoint_v6(in6addr_any, port));
    return is_absent(fd) ? listen_at(cp_endpoint_v4((struct in_addr){INADDR_ANY}, port)) : fd;
}

/* IPv4 comes first, so that a client of 127.0.0.1 finds a server on "localhost". */
static int listen_at_name(const struct cp_address *address) {
    struct addrinfo *list;
    int error = resolve(address, &list);
    if (error)
        return error;
    int fd = -EADDRNOTAVAIL;
    static const int families[] = {AF_INET, AF_INET6};
    for (size_t i = 0; i < CAA_ARRAY_SIZE(families); i++)
        for (struct addrinfo *entry = list; entry && is_absent(fd); entry = entry->ai_next)
            if (entry->ai_family == families[i])
                fd = listen_at(endpoint_of(entry));
    freeaddrinfo(list);
    return fd;
}

int co_net_listen(const char *address) {
    struct cp_address parsed;
    int error = cp_address_parse(address, &parsed);
    if (error)
        return error;
    if (parsed.kind == CP_ADDRESS_NAME)
        return listen_at_name(&parsed);
    if (parsed.kind == CP_ADDRESS_ANY)
        return listen_everywhere(parsed.port);
    return listen_at(parsed.endpoint);
}

/* Dialling */

/* What a dial holds while it waits, in case its coroutine is released or reset. */
struct dial {
    struct cp_local local;
    struct addrinfo *list;
    int fd; /* -1 unless it is connecting */
    unsigned generation;
};

static void end_dial(struct cp_local *local) {
    struct dial *dial = caa_container_of(local, struct dial, local);
    if (dial->fd >= 0 && cp_io_generation(dial->fd) == dial->generation)
        co_close(dial->fd);
    if (dial->list)
        freeaddrinfo(dial->list);
    cp_free(dial, sizeof *dial);
}

/* The kernel may pick a closed local port as the source of a connection to it, and TCP then joins
 * the socket to itself. The reset at its close frees the port for the server at once. */
static int refuse_own_echo(int fd, const struct cp_endpoint *target) {
    struct cp_endpoint own = {.length = sizeof own.storage}, peer = own;
    if (target->any.sa_family == AF_UNIX || getsockname(fd, &own.any, &own.length) != 0 ||
        own.v4.sin_port != target->v4.sin_port || /* IPv6 has it in the same place */
        getpeername(fd, &peer.any, &peer.length) != 0 ||
        memcmp(&own.any, &peer.any, own.length) != 0)
        return 0;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    return -ECONNREFUSED;
}

static int dial_at(struct dial *dial, struct cp_endpoint endpoint) {
    int fd = open_socket(&endpoint);
    if (fd < 0)
        return fd;
    dial->fd = fd;
    dial->generation = cp_io_generation(fd);
    int error = co_connect(fd, &endpoint.any, endpoint.length) == 0 ? 0 : -errno;
    dial->fd = -1;
    return keep_unless(error ? error : refuse_own_echo(fd, &endpoint), fd);
}

/* An address with others behind it gets half of the time that is left, so that one that never
 * answers does not hide them. */
static int dial_entry(struct dial *dial, const struct addrinfo *entry) {
    int64_t deadline = co_limit_deadline(CO_NEVER);
    int64_t now = cp_now();
    if (entry->ai_next && deadline != CO_NEVER && deadline > now)
        co_set_deadline(now + (deadline - now) / 2);
    int fd = dial_at(dial, endpoint_of(entry));
    co_set_deadline(deadline);
    return fd;
}

static int dial_name(struct dial *dial, const struct cp_address *address) {
    int error = resolve(address, &dial->list);
    if (error)
        return error;
    int result = -EADDRNOTAVAIL;
    for (struct addrinfo *entry = dial->list; entry && result < 0; entry = entry->ai_next) {
        int fd = dial_entry(dial, entry);
        if (!is_absent(fd))
            result = fd;
        if (fd < 0 && entry->ai_next && (error = cp_wait_error(cp_self())))
            break;
    }
    return error ? error : result;
}

int co_net_dial(const char *address) {
    struct cp_address parsed;
    int error = cp_address_parse(address, &parsed);
    if (error)
        return error;
    if (parsed.kind == CP_ADDRESS_ANY)
        parsed.endpoint = cp_endpoint_v4((struct in_addr){htonl(INADDR_LOOPBACK)}, parsed.port);
    struct cp_coro *co = cp_self();
    struct dial *dial = cp_alloc(sizeof *dial);
    if (!dial)
        return -ENOMEM;
    *dial = (struct dial){.fd = -1};
    cp_local_add_for_call(co, &dial->local, end_dial);
    int fd =
        parsed.kind == CP_ADDRESS_NAME ? dial_name(dial, &parsed) : dial_at(dial, parsed.endpoint);
    cp_local_remove(co, &dial->local);
    end_dial(&dial->local);
    return fd;
}

/* Asking */

static int describe(int fd, bool peer, char *buf, size_t size) {
    if (!buf)
        return -EINVAL;
    struct cp_endpoint endpoint = {.length = sizeof endpoint.storage};
    if ((peer ? getpeername : getsockname)(fd, &endpoint.any, &endpoint.length) != 0)
        return -errno;
    return cp_address_format(&endpoint, buf, size);
}

int co_net_address(int fd, char *buf, size_t size) {
    return describe(fd, false, buf, size);
}

int co_net_peer_address(int fd, char *buf, size_t size) {
    return describe(fd, true, buf, size);
}
