/* The hooks that move data. */
#include "runtime/hook/hook.h"
#include "runtime/hook/times.h"
#include "runtime/io/calls.h"
#include "runtime/io/fd.h"

#include <sys/eventfd.h>

CP_POSIX_HOOK(ssize_t, read, (int fd, void *buf, size_t size), (fd, buf, size),
              cp_posix_read(fd, buf, size))
CP_PARKING_HOOK(ssize_t, readv, (int fd, const struct iovec *vector, int count),
                (fd, vector, count), cp_io_readv(fd, vector, count))
CP_POSIX_HOOK(ssize_t, recv, (int fd, void *buf, size_t size, int flags), (fd, buf, size, flags),
              cp_posix_recv(fd, buf, size, flags))
CP_PARKING_HOOK(ssize_t, recvfrom,
                (int fd, void *buf, size_t size, int flags, struct sockaddr *from, socklen_t *len),
                (fd, buf, size, flags, from, len), cp_io_recvfrom(fd, buf, size, flags, from, len))

CP_POSIX_HOOK(ssize_t, write, (int fd, const void *buf, size_t size), (fd, buf, size),
              cp_posix_write(fd, buf, size, 0))
CP_PARKING_HOOK(ssize_t, writev, (int fd, const struct iovec *vector, int count),
                (fd, vector, count), cp_io_writev(fd, vector, count))
CP_POSIX_HOOK(ssize_t, send, (int fd, const void *buf, size_t size, int flags),
              (fd, buf, size, flags), cp_posix_send(fd, buf, size, flags))
CP_PARKING_HOOK(ssize_t, sendto,
                (int fd, const void *buf, size_t size, int flags, const struct sockaddr *to,
                 socklen_t len),
                (fd, buf, size, flags, to, len), cp_io_sendto(fd, buf, size, flags, to, len))

static ssize_t only_error(ssize_t result) {
    return CP_MIN(result, 0);
}

CP_POSIX_HOOK(int, eventfd_read, (int fd, eventfd_t *value), (fd, value),
              only_error(cp_posix_read(fd, value, sizeof *value)))
CP_POSIX_HOOK(int, eventfd_write, (int fd, eventfd_t value), (fd, value),
              only_error(cp_posix_write(fd, &value, sizeof value, 0)))

static ssize_t send_file(int out, int in, long *offset, size_t size) {
    int64_t wide = offset ? *offset : 0;
    ssize_t result = cp_io_sendfile(out, in, offset ? &wide : NULL, size);
    if (offset)
        *offset = (long)wide;
    return result;
}

CP_PARKING_HOOK(ssize_t, sendfile, (int out, int in, long *offset, size_t size),
                (out, in, offset, size), send_file(out, in, offset, size))
CP_PARKING_HOOK(ssize_t, sendfile64, (int out, int in, int64_t *offset, size_t size),
                (out, in, offset, size), cp_io_sendfile(out, in, offset, size))

/* Messages can carry fds, which are tracked on every thread. */

static ssize_t moved(ssize_t result, const struct msghdr *message, bool received) {
    if (result >= 0 && message->msg_controllen)
        cp_fd_rights_moved(message, received);
    return result;
}

static int moved_many(int count, const struct mmsghdr *messages, bool received) {
    for (int i = 0; i < count; i++)
        moved(0, &messages[i].msg_hdr, received);
    return count;
}

#define MESSAGE_HOOKS(recvmsg, sendmsg, recvmmsg, sendmmsg, timespec)                              \
    CP_HOOK(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags)) {                       \
        return cp_hooked() ? cp_posix(cp_io_recvmsg(fd, message, flags))                           \
                           : moved(CP_REAL(recvmsg)(fd, message, flags), message, true);           \
    }                                                                                              \
    CP_HOOK(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags)) {                 \
        return cp_hooked() ? cp_posix(cp_io_sendmsg(fd, message, flags))                           \
                           : moved(CP_REAL(sendmsg)(fd, message, flags), message, false);          \
    }                                                                                              \
    CP_HOOK(int, sendmmsg, (int fd, struct mmsghdr *all, unsigned count, int flags)) {             \
        return cp_hooked() ? (int)cp_posix(cp_io_sendmmsg(fd, all, count, flags))                  \
                           : moved_many(CP_REAL(sendmmsg)(fd, all, count, flags), all, false);     \
    }                                                                                              \
    CP_HOOK(int, recvmmsg,                                                                         \
            (int fd, struct mmsghdr *all, unsigned count, int flags, struct timespec *timeout)) {  \
        int64_t left = CP_NANOSECONDS(timeout);                                                    \
        if (!cp_hooked() || left < 0)                                                              \
            return moved_many(CP_REAL(recvmmsg)(fd, all, count, flags, timeout), all, true);       \
        int result = cp_io_recvmmsg(fd, all, count, flags, left == CO_NEVER ? NULL : &left);       \
        CP_STORE_NANOSECONDS(timeout, left);                                                       \
        return (int)cp_posix(result);                                                              \
    }

MESSAGE_HOOKS(recvmsg, sendmsg, recvmmsg, sendmmsg, timespec)
#if __TIMESIZE == 32
MESSAGE_HOOKS(__recvmsg64, __sendmsg64, __recvmmsg64, __sendmmsg64, cp_timespec64)
#endif

/* What _FORTIFY_SOURCE calls. libc's own function ends the process if the buffer is too small. */

CP_HOOK(ssize_t, __read_chk, (int fd, void *buf, size_t size, size_t room)) {
    return size > room ? CP_REAL(__read_chk)(fd, buf, size, room) : cp_hook_read(fd, buf, size);
}

CP_HOOK(ssize_t, __recv_chk, (int fd, void *buf, size_t size, size_t room, int flags)) {
    return size > room ? CP_REAL(__recv_chk)(fd, buf, size, room, flags)
                       : cp_hook_recv(fd, buf, size, flags);
}

CP_HOOK(ssize_t, __recvfrom_chk,
        (int fd, void *buf, size_t size, size_t room, int flags, struct sockaddr *from,
         socklen_t *len)) {
    return size > room ? CP_REAL(__recvfrom_chk)(fd, buf, size, room, flags, from, len)
                       : cp_hook_recvfrom(fd, buf, size, flags, from, len);
}
