/* sendfile. It has no flag that keeps it from blocking, and a change of the socket's mode would
 * reach other threads, so for a blocking socket or pipe the data is copied. */
#include "runtime/io/call.h"
#include "runtime/io/calls.h"

#include <limits.h>
#include <sys/ioctl.h>

enum { PIECE = 64 * 1024, ALIGNMENT = 4096 /* for a file with O_DIRECT */ };

static ssize_t splice_directly(int out, int in, int64_t *offset, size_t size) {
#ifdef SYS_sendfile64
    return cp_sys(sendfile64, out, in, offset, size);
#else
    return cp_sys(sendfile, out, in, offset, size);
#endif
}

static bool may_block(const struct cp_watch *out) {
    unsigned kind = cp_peek(&out->record->flags) & CP_FD_KIND;
    if (!kind)
        kind = cp_fd_probe(out->fd, out->record);
    return (kind == CP_FD_SOCKET || kind == CP_FD_PIPE) &&
           !cp_mode_nonblocking(out->fd, out->record);
}

/* To a pipe the kernel sends only what fits, and waits only while nothing does. */
static size_t pipe_room(int out, int capacity) {
    int queued = 0;
    cp_sys(ioctl, out, FIONREAD, &queued);
    int pages = (capacity - queued) / PIPE_BUF;
    return (size_t)CP_MAX(pages, 1) * PIPE_BUF;
}

/* A call that has sent something raises no SIGPIPE. */
static ssize_t write_piece(int fd, const char *piece, size_t size, bool begun) {
    int saved = errno;
    ssize_t result = cp_posix_write(fd, piece, size, begun ? MSG_NOSIGNAL : 0);
    result = result < 0 ? -errno : result;
    errno = saved;
    return result;
}

static ssize_t copy(const struct cp_watch *out, const struct cp_watch *in, int64_t from,
                    size_t size) {
    size_t done = 0, room = CP_MIN(size, PIECE);
    char *piece = cp_scratch(cp_self(), room + ALIGNMENT); /* a wait on one fd leaves it alone */
    if (!piece)
        return -ENOMEM;
    piece += -(uintptr_t)piece % ALIGNMENT;
    ssize_t result = 0;
    while (done < size) {
        struct iovec vector = {piece, CP_MIN(size - done, room)};
        uint64_t at = (uint64_t)from + done;
        ssize_t got = cp_watch_closed(in) || cp_watch_closed(out)
                          ? -EBADF
                          : cp_sys(preadv, in->fd, &vector, 1, at, at >> 32);
        result = got > 0 ? write_piece(out->fd, piece, (size_t)got, done) : got;
        if (result <= 0)
            break;
        done += (size_t)result;
        if (result < got)
            break;
    }
    return done ? (ssize_t)done : result;
}

ssize_t cp_io_sendfile(int out, int in, int64_t *offset, size_t size) {
    struct cp_watch sink = cp_watch_of(out, POLLOUT), source = cp_watch_of(in, POLLIN);
    if (!size || !may_block(&sink))
        return splice_directly(out, in, offset, size);
    /* The kernel checks the arguments, but would wait for room in a pipe even to send nothing. */
    int capacity = (int)cp_sys(fcntl, out, F_GETPIPE_SZ);
    ssize_t result = capacity > 0 ? 0 : splice_directly(out, in, offset, 0);
    if (result < 0)
        return result;
    int saved = errno;
    int64_t from = offset ? *offset : lseek64(in, 0, SEEK_CUR);
    errno = saved;
    if (from < 0)
        return splice_directly(out, in, offset, size);
    size_t most = capacity > 0 ? pipe_room(out, capacity) : INT_MAX;
    result = copy(&sink, &source, from, CP_MIN(size, most));
    if (result > 0 && offset)
        *offset = from + result;
    else if (result > 0 && !cp_watch_closed(&source))
        lseek64(in, from + result, SEEK_SET);
    return result;
}
