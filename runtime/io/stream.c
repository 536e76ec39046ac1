/* Reads and writes on what is no socket: pipes, eventfds and their kin, devices and files. */
#include "runtime/io/call.h"
#include "runtime/io/calls.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <termios.h>

/* What a terminal that polls as writable takes without blocking. */
enum { TERMINAL_ROOM = 1024 };

struct stream {
    struct cp_call call;
    enum cp_fd_kind kind;
    bool writing;
    size_t done;
    struct cp_cursor cursor;
};

/* Does the call go on until all of it is done? */
static bool fills(const struct stream *stream) {
    return stream->writing && (stream->kind == CP_FD_PIPE || stream->kind == CP_FD_TERMINAL);
}

static ssize_t transfer(int fd, const struct iovec *vector, size_t count, bool writing) {
    if (count == 1) /* some devices treat a vector of one differently */
        return writing ? cp_sys(write, fd, vector->iov_base, vector->iov_len)
                       : cp_sys(read, fd, vector->iov_base, vector->iov_len);
    return writing ? cp_sys(writev, fd, vector, count) : cp_sys(readv, fd, vector, count);
}

/* Gives -EOPNOTSUPP if this fd, or this kernel, cannot. */
static ssize_t transfer_nowait(struct stream *stream, const struct msghdr *part) {
    const struct cp_watch *watch = &stream->call.watch;
    unsigned refused = CP_FD_NO_NOWAIT << stream->writing, flags = cp_call_flags(&stream->call);
    if (stream->kind > CP_FD_EVENT || (flags & refused && flags & CP_FD_KIND))
        return -EOPNOTSUPP;
    ssize_t result = CP_SYS(stream->writing ? SYS_pwritev2 : SYS_preadv2, watch->fd, part->msg_iov,
                            part->msg_iovlen, -1, -1, RWF_NOWAIT, 0);
    if (result != -EOPNOTSUPP && result != -ENOSYS)
        return result;
    cp_fd_update(watch->record, watch->generation, refused, 0);
    return -EOPNOTSUPP;
}

/* Shortens the vector to at most `room` bytes. */
static void limit(struct msghdr *part, struct iovec *spare, size_t room) {
    size_t count = 0;
    for (size_t left = room; count < part->msg_iovlen && part->msg_iov[count].iov_len <= left;)
        left -= part->msg_iov[count++].iov_len;
    if (!count) {
        *spare = (struct iovec){part->msg_iov->iov_base, room};
        part->msg_iov = spare;
    }
    part->msg_iovlen = count ? count : 1;
}

/* Would the call return although poll shows nothing? Sets a terminal's own timeout on the way. */
static bool returns_at_once(struct stream *stream, const struct msghdr *part) {
    struct cp_call *call = &stream->call;
    if (stream->kind == CP_FD_EVENT && part->msg_iovlen == 1 &&
        part->msg_iov->iov_len < sizeof(uint64_t))
        return true; /* too short for a counter */
    int status = (int)cp_sys(fcntl, call->watch.fd, F_GETFL);
    if (status < 0 || status & O_NONBLOCK ||
        (status & O_ACCMODE) == (stream->writing ? O_RDONLY : O_WRONLY))
        return true;
    struct termios modes;
    if (stream->kind != CP_FD_TERMINAL || stream->writing || call->until ||
        cp_sys(ioctl, call->watch.fd, TCGETS, &modes) || modes.c_lflag & ICANON || modes.c_cc[VMIN])
        return false;
    call->until = cp_after(CO_MS(100 * modes.c_cc[VTIME]));
    return !modes.c_cc[VTIME];
}

/* A FIFO that has had no writer yet reads as ended, although poll shows nothing. vmsplice tells,
 * but would write to one that is open for that too. */
static ssize_t read_idle_fifo(const struct cp_watch *watch, const struct msghdr *part) {
    if (watch->options & CP_WATCH_AGAIN ||
        (cp_sys(fcntl, watch->fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return -EAGAIN;
    ssize_t result =
        cp_sys(vmsplice, watch->fd, part->msg_iov, part->msg_iovlen, SPLICE_F_NONBLOCK);
    return result < 0 ? -EAGAIN : result;
}

static ssize_t transfer_polled(struct stream *stream, struct msghdr *part, struct iovec *spare) {
    const struct cp_watch *watch = &stream->call.watch;
    if (!cp_sys_ready(watch->fd, watch->events)) {
        if (!returns_at_once(stream, part)) {
            if (stream->kind == CP_FD_PIPE && !stream->writing)
                return read_idle_fifo(watch, part);
            return stream->call.error == -EAGAIN ? 0 : -EAGAIN; /* a terminal's timeout gives 0 */
        }
    } else if (fills(stream)) {
        size_t room = stream->kind == CP_FD_PIPE ? PIPE_BUF : TERMINAL_ROOM;
        bool fits = part->msg_iovlen == 1 && part->msg_iov->iov_len <= room;
        if (!fits && !cp_mode_nonblocking(watch->fd, watch->record))
            limit(part, spare, room);
    }
    return transfer(watch->fd, part->msg_iov, part->msg_iovlen, stream->writing);
}

static ssize_t try_stream(struct cp_call *call) {
    struct stream *stream = (struct stream *)call;
    for (;;) {
        struct iovec spare;
        struct msghdr part;
        cp_cursor_describe(&stream->cursor, &part, &spare);
        ssize_t result = call->unpinned ? transfer_polled(stream, &part, &spare)
                                        : transfer_nowait(stream, &part);
        if (result <= 0)
            return result;
        stream->done += (size_t)result;
        if (!fills(stream) || !cp_cursor_advance(&stream->cursor, (size_t)result))
            return 0;
    }
}

ssize_t cp_io_stream(int fd, const struct iovec *vector, int count, bool writing) {
    struct stream stream = {.writing = writing, .cursor = {vector, (size_t)count, 0}};
    cp_call_init(&stream.call, fd, writing ? POLLOUT : POLLIN, true);
    stream.kind = cp_call_flags(&stream.call) & CP_FD_KIND;
    if (stream.kind <= CP_FD_SOCKET)
        stream.kind = cp_fd_probe(fd, stream.call.watch.record);
    if (stream.kind == CP_FD_FILE || !cp_cursor_advance(&stream.cursor, 0))
        return transfer(fd, vector, (size_t)count, writing);
    if (writing)
        stream.call.watch.options = CP_WATCH_FIRM;
    ssize_t result = cp_call_run(&stream.call, try_stream, false);
    if (result == -EOPNOTSUPP) {
        stream.call.unpinned = true;
        cp_self()->credit++; /* the two runs are one call */
        result = cp_call_run(&stream.call, try_stream, false);
    }
    return stream.done ? (ssize_t)stream.done : result;
}
