/* The blocking calls, for the hooks and the POSIX block alike. Each parks where the system call of
 * its name would block, and returns what that would, or -errno; also -ETIMEDOUT and -ECANCELED. */
#ifndef CP_RUNTIME_IO_CALLS_H
#define CP_RUNTIME_IO_CALLS_H

#include "runtime/io/io.h"

#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/uio.h>

/* These four give -1 and errno instead, so that a hook can jump to them: the CPU mispredicts each
 * return that follows a system call. The `flags` of a write apply if the fd is a socket. */
ssize_t cp_posix_read(int fd, void *buffer, size_t size);
ssize_t cp_posix_recv(int fd, void *buffer, size_t size, int flags);
ssize_t cp_posix_write(int fd, const void *buffer, size_t size, int flags);
ssize_t cp_posix_send(int fd, const void *buffer, size_t size, int flags);

ssize_t cp_io_readv(int fd, const struct iovec *vector, int count);
ssize_t cp_io_recvfrom(int fd, void *buffer, size_t size, int flags, struct sockaddr *address,
                       socklen_t *length);
ssize_t cp_io_recvmsg(int fd, struct msghdr *message, int flags);
/* `timeout` is in nanoseconds, and is updated; NULL: none. */
int cp_io_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags, int64_t *timeout);

ssize_t cp_io_writev(int fd, const struct iovec *vector, int count);
ssize_t cp_io_sendto(int fd, const void *buffer, size_t size, int flags,
                     const struct sockaddr *address, socklen_t length);
ssize_t cp_io_sendmsg(int fd, const struct msghdr *message, int flags);
int cp_io_sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags);
ssize_t cp_io_sendfile(int out, int in, int64_t *offset, size_t size);

/* readv or writev for what is no socket. */
ssize_t cp_io_stream(int fd, const struct iovec *vector, int count, bool writing);

int cp_io_connect(int fd, const struct sockaddr *address, socklen_t length);

/* Times are in nanoseconds, and CO_NEVER is no limit. `mask` may be NULL; a signal that it lets
 * through gives -EINTR. Select updates its timeout. */
int cp_io_poll(struct pollfd *fds, nfds_t count, int64_t timeout, const sigset_t *mask);
int cp_io_select(int count, fd_set *sets[3], int64_t *timeout, const sigset_t *mask);
int cp_io_epoll_wait(int fd, struct epoll_event *events, int most, int64_t timeout,
                     const sigset_t *mask);

/* The timeout of poll, as these take it. */
CP_INLINE int64_t cp_timeout_ms(int ms) {
    return ms < 0 ? CO_NEVER : CO_MS(ms);
}

#endif
