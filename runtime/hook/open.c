/* The hooks that make fds other than sockets. A number may have been closed out of sight, as by
 * syscall(), so whatever hands it out again clears its record. */
#include "runtime/hook/hook.h"
#include "runtime/io/fd.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists

/* The flags of eventfd and its kin all spell O_NONBLOCK. */
static int tracked(int fd, enum cp_fd_kind kind, int flags) {
    return cp_fd_opened(fd, kind | CP_FD_TRACKED | (flags & O_NONBLOCK ? CP_FD_NONBLOCKING : 0));
}

static int piped(int result, const int fds[2], int flags) {
    for (int i = 0; !result && i < 2; i++)
        tracked(fds[i], CP_FD_PIPE, flags);
    return result;
}

CP_HOOK(int, pipe, (int fds[2])) {
    return piped(CP_REAL(pipe)(fds), fds, 0);
}

CP_HOOK(int, pipe2, (int fds[2], int flags)) {
    return piped(CP_REAL(pipe2)(fds, flags), fds, flags);
}

#define EVENT_HOOK(name, parameters, arguments, flags)                                             \
    CP_HOOK(int, name, parameters) {                                                               \
        return tracked(CP_REAL(name) arguments, CP_FD_EVENT, flags);                               \
    }

EVENT_HOOK(eventfd, (unsigned count, int flags), (count, flags), flags)
EVENT_HOOK(timerfd_create, (int clock, int flags), (clock, flags), flags)
EVENT_HOOK(epoll_create, (int size), (size), 0)
EVENT_HOOK(epoll_create1, (int flags), (flags), 0)
EVENT_HOOK(inotify_init, (void), (), 0)
EVENT_HOOK(inotify_init1, (int flags), (flags), flags)

CP_HOOK(int, signalfd, (int fd, const sigset_t *mask, int flags)) {
    int result = CP_REAL(signalfd)(fd, mask, flags);
    return fd == -1 ? tracked(result, CP_FD_EVENT, flags) : result;
}

#define FILE_HOOK(name, parameters, arguments)                                                     \
    CP_HOOK(int, name, parameters) {                                                               \
        return cp_fd_opened(CP_REAL(name) arguments, 0);                                           \
    }

FILE_HOOK(creat, (const char *path, mode_t mode), (path, mode))
FILE_HOOK(creat64, (const char *path, mode_t mode), (path, mode))
FILE_HOOK(__open_2, (const char *path, int flags), (path, flags))
FILE_HOOK(__open64_2, (const char *path, int flags), (path, flags))
FILE_HOOK(__openat_2, (int at, const char *path, int flags), (at, path, flags))
FILE_HOOK(__openat64_2, (int at, const char *path, int flags), (at, path, flags))
FILE_HOOK(memfd_create, (const char *name, unsigned flags), (name, flags))

#define OPEN_HOOK(name, parameters, arguments)                                                     \
    CP_HOOK(int, name, parameters) {                                                               \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;                        \
        mode_t mode = creates ? va_arg(rest, mode_t) : 0;                                          \
        va_end(rest);                                                                              \
        return cp_fd_opened(CP_REAL(name) arguments, 0);                                           \
    }

OPEN_HOOK(open, (const char *path, int flags, ...), (path, flags, mode))
OPEN_HOOK(open64, (const char *path, int flags, ...), (path, flags, mode))
OPEN_HOOK(openat, (int at, const char *path, int flags, ...), (at, path, flags, mode))
OPEN_HOOK(openat64, (int at, const char *path, int flags, ...), (at, path, flags, mode))

static FILE *stream_opened(FILE *stream) {
    if (stream)
        cp_fd_opened(fileno_unlocked(stream), 0);
    return stream;
}

#define STREAM_HOOK(name)                                                                          \
    CP_HOOK(FILE *, name, (const char *path, const char *mode)) {                                  \
        return stream_opened(CP_REAL(name)(path, mode));                                           \
    }

STREAM_HOOK(fopen)
STREAM_HOOK(fopen64)

CP_HOOK(FILE *, popen, (const char *command, const char *mode)) {
    cp_fd_inherited();
    FILE *stream = CP_REAL(popen)(command, mode);
    cp_fd_inherited();
    return stream_opened(stream);
}

CP_HOOK(int, dup, (int fd)) {
    return cp_fd_duplicated(CP_REAL(dup)(fd), fd);
}

// NOLINTEND(bugprone-macro-parentheses)
