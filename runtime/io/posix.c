/* The public calls on fds, and the switch that lets libc's names park. */
#include "runtime/io/calls.h"
#include "runtime/io/fd.h"
#include "runtime/io/sys.h"

#include "runtime/env.h"

ssize_t co_read(int fd, void *buf, size_t size) {
    return cp_posix_read(fd, buf, size);
}

ssize_t co_write(int fd, const void *buf, size_t size) {
    return cp_posix_write(fd, buf, size, MSG_NOSIGNAL);
}

ssize_t co_recvmsg(int fd, struct msghdr *msg, int flags) {
    return cp_posix(cp_io_recvmsg(fd, msg, flags));
}

ssize_t co_sendmsg(int fd, const struct msghdr *msg, int flags) {
    return cp_posix(cp_io_sendmsg(fd, msg, flags | MSG_NOSIGNAL));
}

int co_accept(int fd, struct sockaddr *addr, socklen_t *len) {
    return (int)cp_posix(cp_io_accept(fd, addr, len, 0));
}

int co_connect(int fd, const struct sockaddr *addr, socklen_t len) {
    return (int)cp_posix(cp_io_connect(fd, addr, len));
}

int co_close(int fd) {
    if (cp_fd_is_spared(fd))
        return 0;
    cp_fd_closing((unsigned)fd, (unsigned)fd);
    cp_note_release(CP_IO_TOKEN);
    long result = cp_sys(close, fd);
    cp_fd_closed((unsigned)fd, (unsigned)fd);
    return (int)cp_posix(result);
}

unsigned cp_io_generation(int fd) {
    return cp_peek(&cp_fd_get(fd)->generation);
}

/* A coroutine can only wait in its own thread's loop, whichever one it names. */
int co_poll(stCoEpoll_t *epoll, struct pollfd fds[], nfds_t nfds, int timeout_ms) {
    (void)epoll;
    if (!cp_thread.env && nfds > 1 && timeout_ms)
        cp_env_open(NULL);
    return (int)cp_posix(cp_io_poll(fds, nfds, cp_timeout_ms(timeout_ms), NULL));
}

void co_enable_hook_sys(void) {
    if (cp_thread.env) {
        co_hooks_live(); /* which says so if they are not */
        cp_self()->flags |= CP_HOOKS;
    }
}

void co_disable_hook_sys(void) {
    if (cp_thread.current)
        cp_thread.current->flags &= (uint16_t)~CP_HOOKS;
}

bool co_is_enable_sys_hook(void) {
    return cp_thread.current && cp_thread.current->flags & CP_HOOKS;
}
