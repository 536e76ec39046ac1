/* read, and the calls that receive from a socket. */
#include "runtime/io/call.h"
#include "runtime/io/calls.h"

#include <limits.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

enum {
    NEVER_BLOCKS = MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE,
    HARMLESS = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_CMSG_CLOEXEC /* the call still takes what it can */
};

struct receive {
    struct cp_call call;
    int flags;
    void *buffer; /* or the message, or the messages */
    size_t size;
};

CP_INLINE void receive_init(struct receive *receive, int fd, void *buffer, size_t size, int flags) {
    cp_call_init(&receive->call, fd, POLLIN | POLLRDHUP, !(flags & NEVER_BLOCKS));
    receive->flags = flags;
    receive->buffer = buffer;
    receive->size = size;
}

CP_INLINE bool drained(const struct receive *receive) {
    return !receive->call.error && cp_watch_drained(&receive->call.watch);
}

/* What a receive that was offered `size` bytes amounts to. */
CP_INLINE ssize_t received(struct receive *receive, ssize_t result, size_t size) {
    if (CP_LIKELY(result > 0)) {
        if ((size_t)result < size && !(receive->flags & ~HARMLESS))
            cp_watch_drain(&receive->call.watch);
    } else if (result == -EAGAIN && !(receive->flags & NEVER_BLOCKS)) {
        if (cp_call_shut_down(&receive->call))
            return 0;
        cp_watch_drain(&receive->call.watch);
    }
    return result;
}

/* On TCP, a receive of no bytes that had to wait gives 0 and leaves an error for the next call. */
static CP_NOINLINE bool leaves_error(const struct cp_call *call) {
    return cp_sys_ready(call->watch.fd, 0) & POLLERR &&
           cp_sys_option(call->watch.fd, SO_PROTOCOL) == IPPROTO_TCP;
}

CP_INLINE ssize_t try_recv(struct cp_call *call) {
    struct receive *receive = (struct receive *)call;
    ssize_t result = cp_sys(recvfrom, call->watch.fd, receive->buffer, receive->size,
                            receive->flags | MSG_DONTWAIT);
    return received(receive, result, receive->size);
}

static size_t total_size(const struct iovec *vector, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += vector[i].iov_len;
    return total;
}

/* The kernel may not have checked the message yet. */
static bool wants_nothing(const struct msghdr *message) {
    return message && message->msg_iovlen <= IOV_MAX &&
           !(message->msg_iov && total_size(message->msg_iov, message->msg_iovlen));
}

/* Fills in what the kernel does when a socket that is shut down gives 0. */
static void describe_end(struct msghdr *message) {
    if (message->msg_name)
        message->msg_namelen = 0;
    message->msg_controllen = 0;
    message->msg_flags = 0;
}

static ssize_t try_recvmsg(struct cp_call *call) {
    struct receive *receive = (struct receive *)call;
    struct msghdr *message = receive->buffer;
    if (call->watch.options & CP_WATCH_AGAIN && wants_nothing(message) && leaves_error(call)) {
        describe_end(message);
        return 0;
    }
    ssize_t result = cp_sys(recvmsg, call->watch.fd, message, receive->flags | MSG_DONTWAIT);
    if (result >= 0 && message->msg_controllen)
        cp_fd_rights_moved(message, true);
    size_t size = result > 0 ? total_size(message->msg_iov, message->msg_iovlen) : 0;
    ssize_t outcome = received(receive, result, size);
    if (outcome != result)
        describe_end(message);
    return outcome;
}

/* A receive from a stream that goes on until it has `size` bytes. */
struct gather {
    struct receive receive;
    size_t done;
    size_t control_room;
    struct cp_cursor cursor;
};

static bool carries_rights(struct msghdr *message) {
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part))
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS)
            return true;
    return message->msg_flags & MSG_CTRUNC;
}

/* TCP leaves an error after some data for the next call to report; a receive would use it up. */
static bool only_error_left(int fd) {
    int queued = 0;
    return cp_sys_ready(fd, 0) & POLLERR && !cp_sys(ioctl, fd, FIONREAD, &queued) && !queued &&
           cp_sys_ready(fd, 0) & POLLHUP && cp_sys_option(fd, SO_DOMAIN) != AF_UNIX;
}

static bool at_urgent_mark(int fd) {
    int marked = 0;
    return !cp_sys(ioctl, fd, SIOCATMARK, &marked) && marked;
}

static ssize_t try_gather(struct cp_call *call) {
    struct gather *gather = (struct gather *)call;
    struct msghdr *whole = gather->receive.buffer;
    int fd = call->watch.fd, flags = gather->receive.flags;
    /* Once it has enough it waits no more, but still takes what a buffer's end has cut off. */
    for (bool cut = false; gather->done < gather->receive.size || cut;) {
        bool ended = cp_sys_ready(fd, POLLRDHUP);
        if ((ended && only_error_left(fd)) || at_urgent_mark(fd))
            return 0;
        struct iovec spare;
        struct msghdr rest = {.msg_control = whole->msg_control,
                              .msg_controllen = gather->control_room};
        cp_cursor_describe(&gather->cursor, &rest, &spare);
        ssize_t result = cp_sys(recvmsg, fd, &rest, flags | MSG_DONTWAIT);
        if (result <= 0)
            return gather->done < gather->receive.size ? result : 0;
        cut = (size_t)result == total_size(rest.msg_iov, rest.msg_iovlen);
        cp_fd_rights_moved(&rest, true);
        whole->msg_controllen = rest.msg_controllen;
        whole->msg_flags |= rest.msg_flags;
        if (flags & MSG_PEEK) {
            gather->done = (size_t)result;
            call->watch.options |= CP_WATCH_NAP; /* it polls as readable all along */
            return ended || gather->done >= gather->receive.size ? 0 : -EAGAIN;
        }
        gather->done += (size_t)result;
        if (carries_rights(&rest) || !cp_cursor_advance(&gather->cursor, (size_t)result))
            break;
    }
    return 0;
}

/* How much a blocking receive of `size` bytes waits for. */
static size_t least_size(int fd, size_t size, int flags) {
    if (cp_sys_option(fd, SO_TYPE) != SOCK_STREAM ||
        (flags & MSG_PEEK && cp_sys_option(fd, SO_DOMAIN) == AF_UNIX))
        return 0;
    int low_water = flags & MSG_WAITALL ? 0 : cp_sys_option(fd, SO_RCVLOWAT);
    return low_water > 0 ? CP_MIN(size, (size_t)low_water) : size;
}

CP_INLINE bool gathers(const struct receive *receive) {
    return receive->flags & MSG_WAITALL || cp_call_flags(&receive->call) & CP_FD_LOW_WATER;
}

ssize_t cp_io_recvmsg(int fd, struct msghdr *message, int flags) {
    struct gather gather;
    receive_init(&gather.receive, fd, message, 0, flags);
    struct cp_call *call = &gather.receive.call;
    bool whole = gathers(&gather.receive) && !call->error && message;
    gather.control_room = whole ? message->msg_controllen : 0;
    ssize_t first =
        cp_call_run(call, try_recvmsg, drained(&gather.receive) && !wants_nothing(message));
    if (!whole || first <= 0 || call->error)
        return first;
    size_t size = total_size(message->msg_iov, message->msg_iovlen);
    if ((size_t)first >= size || carries_rights(message))
        return first;
    gather.receive.size = least_size(fd, size, flags);
    gather.done = (size_t)first;
    gather.cursor = (struct cp_cursor){message->msg_iov, message->msg_iovlen, 0};
    cp_cursor_advance(&gather.cursor, flags & MSG_PEEK ? 0 : gather.done);
    cp_call_run(call, try_gather, false);
    return (ssize_t)gather.done;
}

static CP_NOINLINE ssize_t receive_vector(int fd, const struct iovec *vector, size_t count,
                                          int flags, struct sockaddr *address, socklen_t *length) {
    struct msghdr message = {.msg_name = address,
                             .msg_namelen = address ? *length : 0,
                             .msg_iov = (struct iovec *)vector,
                             .msg_iovlen = count};
    ssize_t result = cp_io_recvmsg(fd, &message, flags);
    if (result >= 0 && address)
        *length = message.msg_namelen;
    return result;
}

struct receive_from {
    struct receive receive;
    struct sockaddr *address;
    socklen_t *length;
};

static ssize_t try_recvfrom(struct cp_call *call) {
    struct receive_from *from = (struct receive_from *)call;
    struct receive *receive = &from->receive;
    ssize_t result = cp_sys(recvfrom, call->watch.fd, receive->buffer, receive->size,
                            receive->flags | MSG_DONTWAIT, from->address, from->length);
    ssize_t outcome = received(receive, result, receive->size);
    if (outcome != result && from->address)
        *from->length = 0;
    return outcome;
}

CP_NOINLINE ssize_t cp_io_recvfrom(int fd, void *buffer, size_t size, int flags,
                                   struct sockaddr *address, socklen_t *length) {
    if (address && !length)
        return -EFAULT;
    struct receive_from from = {.address = address, .length = length};
    receive_init(&from.receive, fd, buffer, size, flags);
    if (CP_LIKELY(size && !gathers(&from.receive)))
        return cp_call_run(&from.receive.call, try_recvfrom, drained(&from.receive));
    return receive_vector(fd, &(struct iovec){buffer, CP_MIN(size, INT_MAX)}, 1, flags, address,
                          length);
}

CP_INLINE ssize_t receive_buffer(struct receive *receive) {
    if (CP_UNLIKELY(gathers(receive) || !receive->size))
        return cp_io_recvfrom(receive->call.watch.fd, receive->buffer, receive->size,
                              receive->flags, NULL, NULL);
    return cp_call_run(&receive->call, try_recv, drained(receive));
}

ssize_t cp_posix_recv(int fd, void *buffer, size_t size, int flags) {
    struct receive receive;
    receive_init(&receive, fd, buffer, size, flags);
    return cp_posix(receive_buffer(&receive));
}

static CP_NOINLINE ssize_t read_stream(const struct receive *receive) {
    return cp_io_stream(receive->call.watch.fd, &(struct iovec){receive->buffer, receive->size}, 1,
                        false);
}

/* An unknown fd is taken for a socket, which costs nothing if it is one. */
ssize_t cp_posix_read(int fd, void *buffer, size_t size) {
    if (CP_UNLIKELY(!size || size > SSIZE_MAX)) /* a receive of no bytes would eat a datagram */
        return cp_posix(cp_sys(read, fd, buffer, size));
    struct receive receive;
    receive_init(&receive, fd, buffer, size, 0);
    if (CP_LIKELY((cp_call_flags(&receive.call) & CP_FD_KIND) <= CP_FD_SOCKET)) {
        ssize_t result = receive_buffer(&receive);
        if (CP_LIKELY(result != -ENOTSOCK))
            return cp_posix(result);
    }
    return cp_posix(read_stream(&receive));
}

ssize_t cp_io_readv(int fd, const struct iovec *vector, int count) {
    if (!vector || count <= 0 || count > IOV_MAX || !total_size(vector, (size_t)count))
        return cp_sys(readv, fd, vector, count);
    ssize_t result = -ENOTSOCK;
    if ((cp_peek(&cp_fd_get(fd)->flags) & CP_FD_KIND) <= CP_FD_SOCKET)
        result = receive_vector(fd, vector, (size_t)count, 0, NULL, NULL);
    return result == -ENOTSOCK ? cp_io_stream(fd, vector, count, false) : result;
}

struct batch {
    struct receive receive;
    unsigned done;
    int64_t end; /* the kernel looks at it only after each message */
};

static ssize_t try_batch(struct cp_call *call) {
    struct batch *batch = (struct batch *)call;
    struct receive *receive = &batch->receive;
    struct mmsghdr *next = (struct mmsghdr *)receive->buffer + batch->done;
    if (batch->done && cp_call_flags(call) & CP_FD_TROUBLED &&
        cp_sys_ready(call->watch.fd, 0) & POLLERR)
        return 0; /* the next call reports it */
    bool late = batch->end != CO_NEVER && cp_now() >= batch->end;
    size_t wanted = CP_MIN(receive->size - batch->done, late ? 1 : UINT_MAX);
    ssize_t got = cp_sys(recvmmsg, call->watch.fd, next, wanted, receive->flags | MSG_DONTWAIT);
    if (got == -EAGAIN && !call->error && cp_call_shut_down(call)) {
        for (got = 0; (size_t)got < (receive->flags & MSG_WAITFORONE ? 1 : wanted); got++) {
            describe_end(&next[got].msg_hdr);
            next[got].msg_len = 0;
        }
    }
    if (got <= 0)
        return got;
    for (ssize_t i = 0; i < got; i++)
        cp_fd_rights_moved(&next[i].msg_hdr, true);
    batch->done += (unsigned)got;
    call->until = 0; /* the socket's timeout is for each message */
    return late || batch->done == receive->size || receive->flags & MSG_WAITFORONE ? 0 : -EAGAIN;
}

int cp_io_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags, int64_t *timeout) {
    struct batch batch = {.end = timeout ? cp_after(*timeout) : CO_NEVER};
    receive_init(&batch.receive, fd, messages, count, flags);
    ssize_t result = cp_call_run(&batch.receive.call, try_batch, false);
    if (timeout && batch.done) {
        int64_t left = batch.end - cp_now();
        *timeout = CP_MAX(left, 0);
    }
    return batch.done ? (int)batch.done : (int)result;
}
