/* System calls that pass the hooks by, are no cancellation points, and leave errno alone. */
#ifndef CP_RUNTIME_IO_SYS_H
#define CP_RUNTIME_IO_SYS_H

#include "arch/syscall.h"
#include "runtime/base.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* cp_sys(name, arguments...) gives the call's result, or -errno. */
#define cp_sys(name, ...) CP_SYS(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define CP_SYS(number, a, b, c, d, e, f, ...)                                                      \
    cp_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

long cp_libc_syscall(long number, long a, long b, long c, long d, long e, long f);

/* The calls of a request are made in line. */
CP_INLINE long cp_syscall(long number, long a, long b, long c, long d, long e, long f) {
#ifdef CP_HAS_INLINE_SYSCALL
    if (number == SYS_recvfrom || number == SYS_sendto || number == SYS_recvmsg ||
        number == SYS_sendmsg)
        return cp_inline_syscall(number, a, b, c, d, e, f);
#endif
    return cp_libc_syscall(number, a, b, c, d, e, f);
}

/* The size of the kernel's signal set. */
enum { CP_SIGSET_SIZE = sizeof(uint64_t) };

/* Blocks the thread for up to `duration`. */
static inline int cp_sys_poll(struct pollfd *fds, nfds_t count, int64_t duration,
                              const sigset_t *mask) {
    long timeout[2] = {(long)(duration / CP_SECOND), (long)(duration % CP_SECOND)};
    return (int)cp_sys(ppoll, fds, count, timeout, mask, CP_SIGSET_SIZE);
}

/* Which of `events`, and of those that poll always reports, the fd shows now. */
static inline unsigned cp_sys_ready(int fd, unsigned events) {
    struct pollfd one = {.fd = fd, .events = (short)events};
    cp_sys_poll(&one, 1, 0, NULL);
    return (unsigned short)one.revents;
}

/* An integer option of level SOL_SOCKET, or -errno. */
static inline int cp_sys_option(int fd, int name) {
    int value = 0;
    socklen_t size = sizeof value;
    int failed = (int)cp_sys(getsockopt, fd, SOL_SOCKET, name, &value, &size);
    return failed ? failed : value;
}

#endif
