/* write, and the calls that send on a socket. */
#include "runtime/io/call.h"
#include "runtime/io/calls.h"

#include <limits.h>

struct send {
    struct cp_call call;
    int flags;
    const void *buffer; /* or the message, or the messages */
    size_t size;
    size_t done;
};

CP_INLINE void send_init(struct send *send, int fd, const void *buffer, size_t size, int flags) {
    cp_call_init(&send->call, fd, POLLOUT, !(flags & MSG_DONTWAIT));
    send->flags = flags;
    send->buffer = buffer;
    send->size = size;
    send->done = 0;
}

/* A try has failed. A send that waits on a unix socket ends unlike a new one: with the pending
 * error, without SIGPIPE, and at a shutdown that gives no event while the socket is full. */
static CP_NOINLINE ssize_t refused(struct send *send, ssize_t result) {
    struct cp_watch *watch = &send->call.watch;
    if (result == -EAGAIN && !send->call.error && !(watch->options & CP_WATCH_AGAIN) &&
        !(cp_call_flags(&send->call) & (CP_FD_TCP | CP_FD_NONBLOCKING)) &&
        cp_sys_option(watch->fd, SO_DOMAIN) == AF_UNIX) {
        watch->options |= CP_WATCH_RECHECK;
        send->flags |= MSG_NOSIGNAL;
    }
    bool waited = result == -EPIPE && watch->options & CP_WATCH_RECHECK;
    int pending = waited ? cp_sys_option(watch->fd, SO_ERROR) : 0;
    return pending > 0 ? -pending : result;
}

/* TCP leaves an error after some data for the next call to report; a send would use it up. */
static bool broken(const struct send *send) {
    return cp_call_flags(&send->call) & CP_FD_TROUBLED &&
           !(send->call.watch.options & CP_WATCH_RECHECK) &&
           cp_sys_ready(send->call.watch.fd, 0) & POLLHUP;
}

/* The flags for the next try. A call that has sent something raises no SIGPIPE. */
CP_INLINE int next_flags(const struct send *send) {
    return send->flags | MSG_DONTWAIT | (send->done ? MSG_NOSIGNAL : 0);
}

/* TCP's timeout is for the whole call, that of unix sockets for each piece. */
static void progressed(struct send *send) {
    if (send->call.until != CO_NEVER && send->call.until &&
        cp_sys_option(send->call.watch.fd, SO_DOMAIN) == AF_UNIX)
        send->call.until = 0;
}

CP_INLINE ssize_t try_send(struct cp_call *call) {
    struct send *send = (struct send *)call;
    while (CP_LIKELY(!send->done) || !broken(send)) {
        ssize_t result = cp_sys(sendto, call->watch.fd, (const char *)send->buffer + send->done,
                                send->size - send->done, next_flags(send));
        if (CP_UNLIKELY(result <= 0))
            return refused(send, result);
        send->done += (size_t)result;
        if (CP_LIKELY(send->done == send->size) || call->error)
            break;
        progressed(send);
    }
    return 0;
}

CP_INLINE ssize_t send_buffer(struct send *send) {
    ssize_t result = cp_call_run(&send->call, try_send, false);
    return CP_LIKELY(send->done) ? (ssize_t)send->done : result;
}

ssize_t cp_posix_send(int fd, const void *buffer, size_t size, int flags) {
    struct send send;
    send_init(&send, fd, buffer, CP_MIN(size, INT_MAX), flags);
    return cp_posix(send_buffer(&send));
}

static CP_NOINLINE ssize_t write_stream(int fd, const void *buffer, size_t size) {
    return cp_io_stream(fd, &(struct iovec){(void *)buffer, size}, 1, true);
}

ssize_t cp_posix_write(int fd, const void *buffer, size_t size, int flags) {
    if (CP_UNLIKELY(size > SSIZE_MAX))
        return cp_posix(cp_sys(write, fd, buffer, size));
    struct send send;
    send_init(&send, fd, buffer, CP_MIN(size, INT_MAX), flags);
    if (CP_LIKELY((cp_call_flags(&send.call) & CP_FD_KIND) <= CP_FD_SOCKET)) {
        ssize_t result = send_buffer(&send);
        if (CP_LIKELY(result != -ENOTSOCK))
            return cp_posix(result);
    }
    return cp_posix(write_stream(fd, buffer, size));
}

struct scatter {
    struct send send;
    struct cp_cursor cursor;
};

/* The first `bytes` of the message have gone. Returns whether any are left. */
static bool begin_rest(struct scatter *scatter, size_t bytes) {
    const struct msghdr *message = scatter->send.buffer;
    if (message->msg_controllen)
        cp_fd_rights_moved(message, false);
    scatter->send.done = bytes;
    scatter->send.flags &= ~MSG_FASTOPEN;
    scatter->send.call.watch.options &= ~CP_WATCH_NAP;
    scatter->cursor = (struct cp_cursor){message->msg_iov, message->msg_iovlen, 0};
    return bytes && cp_cursor_advance(&scatter->cursor, bytes);
}

static ssize_t try_rest(struct cp_call *call) {
    struct scatter *scatter = (struct scatter *)call;
    struct send *send = &scatter->send;
    while (!broken(send)) {
        struct iovec spare;
        struct msghdr rest = {0};
        cp_cursor_describe(&scatter->cursor, &rest, &spare);
        ssize_t result = cp_sys(sendmsg, call->watch.fd, &rest, next_flags(send));
        if (result <= 0)
            return refused(send, result);
        send->done += (size_t)result;
        if (!cp_cursor_advance(&scatter->cursor, (size_t)result) || send->done >= INT_MAX)
            break;
        progressed(send);
    }
    return 0;
}

/* No event says when the queue of a unix socket that is sent to by name has room again. */
static void mind_destination(struct cp_call *call, const struct msghdr *message) {
    if (message->msg_name && message->msg_namelen)
        call->watch.options |= CP_WATCH_NAP;
}

/* What the first piece of a message amounts to. */
static ssize_t began(struct cp_call *call, ssize_t result) {
    struct scatter *scatter = (struct scatter *)call;
    struct send *send = &scatter->send;
    if (result >= 0)
        return begin_rest(scatter, (size_t)result) && !call->error ? try_rest(call) : 0;
    if (result == -EINPROGRESS && send->flags & MSG_FASTOPEN && !call->error &&
        !cp_mode_nonblocking(call->watch.fd, call->watch.record)) {
        send->flags &= ~MSG_FASTOPEN; /* the data follows the handshake */
        return -EAGAIN;
    }
    if (result == -EAGAIN)
        mind_destination(call, send->buffer);
    return refused(send, result);
}

static ssize_t try_sendmsg(struct cp_call *call) {
    const struct send *send = (struct send *)call;
    if (send->done)
        return try_rest(call);
    return began(call, cp_sys(sendmsg, call->watch.fd, send->buffer, next_flags(send)));
}

/* The kernel's sendto is faster than its sendmsg, and stricter about the address. */
static ssize_t try_sendto(struct cp_call *call) {
    const struct send *send = (struct send *)call;
    const struct msghdr *message = send->buffer;
    if (send->done)
        return try_rest(call);
    return began(call, cp_sys(sendto, call->watch.fd, message->msg_iov->iov_base,
                              message->msg_iov->iov_len, next_flags(send), message->msg_name,
                              message->msg_namelen));
}

static ssize_t send_message(int fd, const struct msghdr *message, int flags, cp_try *attempt) {
    struct scatter scatter;
    send_init(&scatter.send, fd, message, 0, flags);
    ssize_t result = cp_call_run(&scatter.send.call, attempt, false);
    return scatter.send.done ? (ssize_t)scatter.send.done : result;
}

ssize_t cp_io_sendmsg(int fd, const struct msghdr *message, int flags) {
    return send_message(fd, message, flags, try_sendmsg);
}

ssize_t cp_io_sendto(int fd, const void *buffer, size_t size, int flags,
                     const struct sockaddr *address, socklen_t length) {
    struct iovec vector = {(void *)buffer, CP_MIN(size, INT_MAX)};
    struct msghdr message = {
        .msg_name = (void *)address, .msg_namelen = length, .msg_iov = &vector, .msg_iovlen = 1};
    return send_message(fd, &message, flags, try_sendto);
}

ssize_t cp_io_writev(int fd, const struct iovec *vector, int count) {
    if (!vector || count <= 0 || count > IOV_MAX ||
        !cp_cursor_advance(&(struct cp_cursor){vector, (size_t)count, 0}, 0))
        return cp_sys(writev, fd, vector, count);
    struct msghdr message = {.msg_iov = (struct iovec *)vector, .msg_iovlen = (size_t)count};
    ssize_t result = -ENOTSOCK;
    if ((cp_peek(&cp_fd_get(fd)->flags) & CP_FD_KIND) <= CP_FD_SOCKET)
        result = cp_io_sendmsg(fd, &message, 0);
    return result == -ENOTSOCK ? cp_io_stream(fd, vector, count, true) : result;
}

static ssize_t try_batch(struct cp_call *call) {
    struct send *send = (struct send *)call;
    const struct mmsghdr *messages = send->buffer;
    ssize_t result = cp_sys(sendmmsg, call->watch.fd, messages, send->size, next_flags(send));
    if (result == -EAGAIN)
        mind_destination(call, &messages->msg_hdr);
    return refused(send, result);
}

int cp_io_sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags) {
    struct scatter scatter;
    send_init(&scatter.send, fd, NULL, 0, flags);
    struct send *send = &scatter.send;
    unsigned sent = 0;
    count = CP_MIN(count, IOV_MAX);
    do {
        send->buffer = messages + sent;
        send->size = count - sent;
        send->done = 0;
        ssize_t result = cp_call_run(&send->call, try_batch, false);
        if (result <= 0)
            return sent ? (int)sent : (int)result;
        bool partial = false;
        for (; result; result--, sent++) {
            send->buffer = &messages[sent].msg_hdr;
            partial = begin_rest(&scatter, messages[sent].msg_len);
        }
        if (partial && !send->call.error) { /* a stream took only some of the last one */
            cp_call_run(&send->call, try_rest, false);
            messages[sent - 1].msg_len = (unsigned)send->done;
            partial = scatter.cursor.count;
        }
        if (partial)
            break;
    } while (sent < count && !send->call.error);
    return (int)sent;
}
