/* Making connections: socket, accept and connect. */
#include "runtime/hooks_live.h"
#include "runtime/io/call.h"
#include "runtime/io/calls.h"

int cp_io_socket(int domain, int type, int protocol) {
    int fd = (int)cp_sys(socket, domain, type, protocol);
    return cp_hooks_live() ? cp_fd_socket_opened(fd, domain, type, protocol) : fd;
}

struct accept {
    struct cp_call call;
    struct sockaddr *address;
    socklen_t *length;
    int flags;
};

static ssize_t try_accept(struct cp_call *call) {
    struct accept *accept = (struct accept *)call;
    const struct cp_watch *watch = &call->watch;
    int blocking = cp_mode_disguise(watch->fd, watch->record);
    if (blocking < 0)
        return blocking;
    if (!blocking)
        call->error = -EAGAIN;
    /* An accept that finds nothing has made a socket by then, and costs ten polls. */
    bool first = !(watch->options & CP_WATCH_AGAIN);
    if (first && cp_call_flags(call) & CP_FD_QUIET && !cp_sys_ready(watch->fd, watch->events))
        return -EAGAIN;
    ssize_t fd = cp_sys(accept4, watch->fd, accept->address, accept->length, accept->flags);
    if (fd >= 0)
        cp_fd_update(watch->record, watch->generation, first ? 0 : CP_FD_QUIET, CP_FD_QUIET);
    return fd == -EAGAIN && cp_call_shut_down(call) ? -EINVAL : fd;
}

int cp_io_accept(int fd, struct sockaddr *address, socklen_t *length, int flags) {
    if (flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK))
        return (int)cp_sys(accept4, fd, address, length, flags);
    struct accept accept = {.address = address, .length = length, .flags = flags};
    cp_call_init(&accept.call, fd, POLLIN | POLLRDHUP, true);
    int accepted = (int)cp_call_run(&accept.call, try_accept, false);
    return cp_hooks_live() ? cp_fd_accepted(accepted, fd, flags) : accepted;
}

struct connect {
    struct cp_call call;
    const struct sockaddr *address;
    socklen_t length;
    int pending; /* -EINPROGRESS or -EALREADY, once the handshake is under way */
};

/* connect has no flag that keeps it from blocking, so the mode changes for the length of the call.
 * Nothing else can use a socket that is not connected yet. */
static int start(struct connect *connect) {
    struct cp_call *call = &connect->call;
    int fd = call->watch.fd, status = (int)cp_sys(fcntl, fd, F_GETFL);
    bool blocking = status >= 0 && !(status & O_NONBLOCK);
    if (blocking)
        cp_sys(fcntl, fd, F_SETFL, status | O_NONBLOCK);
    else
        call->error = -EAGAIN;
    int result = (int)cp_sys(connect, fd, connect->address, connect->length);
    if (blocking)
        cp_sys(fcntl, fd, F_SETFL, status);
    if (blocking && (result == -EINPROGRESS || result == -EALREADY))
        connect->pending = result;
    if (result == -EAGAIN) { /* no event says when a unix listener's backlog has room again */
        call->watch.options |= CP_WATCH_NAP;
        if (connect->address->sa_family != AF_UNIX)
            call->error = -EAGAIN;
    }
    return result;
}

/* Leaves the socket as a blocking connect does: connected, or ready for another attempt. */
static int finish(struct connect *connect, unsigned events) {
    int fd = connect->call.watch.fd;
    if (!(events & POLLHUP)) {
        int result = (int)cp_sys(connect, fd, connect->address, connect->length);
        return result == -EISCONN ? 0 : result;
    }
    int error = cp_sys_option(fd, SO_ERROR);
    struct sockaddr nothing = {.sa_family = AF_UNSPEC};
    cp_sys(connect, fd, &nothing, sizeof nothing);
    return error > 0 ? -error : -ECONNABORTED;
}

static ssize_t try_connect(struct cp_call *call) {
    struct connect *connect = (struct connect *)call;
    if (!connect->pending) {
        int result = start(connect);
        if (!connect->pending)
            return result;
    }
    unsigned events = cp_sys_ready(call->watch.fd, POLLOUT);
    return events & (POLLOUT | POLLHUP) ? finish(connect, events) : -EAGAIN;
}

/* Its connect never waits, and others may be using it meanwhile. */
static bool is_connectionless(int fd) {
    int type = cp_sys_option(fd, SO_TYPE);
    return type == SOCK_DGRAM || type == SOCK_RAW;
}

int cp_io_connect(int fd, const struct sockaddr *address, socklen_t length) {
    struct connect connect = {.address = address, .length = length};
    cp_call_init(&connect.call, fd, POLLOUT, true);
    unsigned flags = cp_call_flags(&connect.call);
    if ((cp_fd_knows_mode(connect.call.watch.record, flags) && flags & CP_FD_NONBLOCKING) ||
        (!(flags & CP_FD_TCP) && is_connectionless(fd)))
        return (int)cp_sys(connect, fd, address, length);
    int result = (int)cp_call_run(&connect.call, try_connect, false);
    return result == -EAGAIN && connect.pending ? connect.pending : result;
}
