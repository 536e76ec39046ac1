/* The hooks that make sockets and connections, and those that change how an fd blocks. */
#include "runtime/env.h"
#include "runtime/hook/hook.h"
#include "runtime/io/calls.h"
#include "runtime/io/mode.h"

#include <stdarg.h>
#include <sys/ioctl.h>

CP_HOOK(int, socket, (int domain, int type, int protocol)) {
    return cp_fd_socket_opened(CP_REAL(socket)(domain, type, protocol), domain, type, protocol);
}

CP_HOOK(int, socketpair, (int domain, int type, int protocol, int fds[2])) {
    int result = CP_REAL(socketpair)(domain, type, protocol, fds);
    for (int i = 0; !result && i < 2; i++)
        cp_fd_socket_opened(fds[i], domain, type, protocol);
    return result;
}

CP_PARKING_HOOK(int, connect, (int fd, const struct sockaddr *address, socklen_t length),
                (fd, address, length), cp_io_connect(fd, address, length))

CP_IMPORT(int, poll, (struct pollfd * fds, nfds_t count, int ms));
CP_IMPORT(int, accept4, (int fd, struct sockaddr *address, socklen_t *length, int flags));

/* poll is never restarted, and does not say which signal came: so could any have ended an accept?
 */
static bool handlers_interrupt(void) {
    uint64_t blocked = cp_blocked_signals();
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (!(blocked >> (number - 1) & 1) && number != SIGSEGV &&
            !sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN && !(action.sa_flags & SA_RESTART))
            return true;
    }
    return false;
}

/* Blocks the thread as accept would have, had a coroutine not made the listener non-blocking. */
static int accept_disguised(int fd, struct sockaddr *address, socklen_t *length, int flags) {
    unsigned timeout = cp_mode_timeout(fd, cp_fd_get(fd), false);
    int64_t until = timeout ? cp_after(CO_MS(timeout)) : CO_NEVER;
    for (;;) {
        struct pollfd listener = {.fd = fd, .events = POLLIN | POLLRDHUP};
        int64_t left = until - cp_now();
        if (left <= 0)
            return -EAGAIN;
        if (CP_REAL(poll)(&listener, 1, (int)CP_MIN(left / CP_MS + 1, INT32_MAX)) < 0 &&
            (timeout || handlers_interrupt()))
            return -EINTR;
        int accepted = CP_REAL(accept4)(fd, address, length, flags);
        if (accepted >= 0 || errno != EAGAIN)
            return accepted >= 0 ? accepted : -errno;
        if (listener.revents & POLLRDHUP)
            return -EINVAL;
    }
}

CP_EXPORT(int, accept4, (int fd, struct sockaddr *address, socklen_t *length, int flags)) {
    if (cp_hooked())
        return (int)cp_posix(cp_io_accept(fd, address, length, flags));
    int saved = errno, accepted = CP_REAL(accept4)(fd, address, length, flags);
    if (accepted < 0 && errno == EAGAIN && cp_mode_disguised(fd)) {
        accepted = accept_disguised(fd, address, length, flags);
        errno = saved;
        accepted = (int)cp_posix(accepted);
    }
    return cp_fd_accepted(accepted, fd, flags);
}

CP_EXPORT(int, accept, (int fd, struct sockaddr *address, socklen_t *length)) {
    return cp_hook_accept4(fd, address, length, 0);
}

CP_HOOK(int, shutdown, (int fd, int how)) {
    bool disguised = how != SHUT_WR && cp_mode_may_be_disguised(fd) && cp_mode_disguised(fd);
    int result = CP_REAL(shutdown)(fd, how);
    if (disguised)
        cp_mode_shut_down(fd);
    return result;
}

/* Every command's argument, if it has one, is passed as a word. */
#define TAKE_ARGUMENT(argument, last)                                                              \
    va_list arguments;                                                                             \
    va_start(arguments, last);                                                                     \
    void *(argument) = va_arg(arguments, void *);                                                  \
    va_end(arguments)

CP_INLINE int after_fcntl(int result, int fd, int command, const void *argument) {
    if (command == F_GETFL)
        return cp_mode_visible(fd, result);
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return cp_fd_duplicated(result, fd);
    if (command == F_SETFL && !result)
        cp_mode_changed(fd, (uintptr_t)argument & O_NONBLOCK);
    return result;
}

#define FCNTL_HOOK(fcntl)                                                                          \
    CP_HOOK(int, fcntl, (int fd, int command, ...)) {                                              \
        TAKE_ARGUMENT(argument, command);                                                          \
        return after_fcntl(CP_REAL(fcntl)(fd, command, argument), fd, command, argument);          \
    }

#define OPTION_HOOKS(ioctl, setsockopt)                                                            \
    CP_HOOK(int, ioctl, (int fd, unsigned long request, ...)) {                                    \
        TAKE_ARGUMENT(argument, request);                                                          \
        if (request == FIONBIO && argument)                                                        \
            cp_mode_unmark(fd);                                                                    \
        int result = CP_REAL(ioctl)(fd, request, argument);                                        \
        if (request == FIONBIO && argument && !result)                                             \
            cp_mode_changed(fd, *(int *)argument);                                                 \
        return result;                                                                             \
    }                                                                                              \
    CP_HOOK(int, setsockopt, (int fd, int level, int name, const void *value, socklen_t size)) {   \
        int result = CP_REAL(setsockopt)(fd, level, name, value, size);                            \
        if (!result)                                                                               \
            cp_mode_option_changed(fd, level, name);                                               \
        return result;                                                                             \
    }

FCNTL_HOOK(fcntl)
FCNTL_HOOK(fcntl64)
OPTION_HOOKS(ioctl, setsockopt)
#if __TIMESIZE == 32
FCNTL_HOOK(__fcntl_time64)
OPTION_HOOKS(__ioctl_time64, __setsockopt64)
#endif
