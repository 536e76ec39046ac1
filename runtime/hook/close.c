/* The hooks that close fds, and vfork, whose child closes its own fds in the parent's memory. */
#include "runtime/env.h"
#include "runtime/hook/hook.h"
#include "runtime/io/fd.h"
#include "runtime/io/sys.h"

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>

static int closed(int result, int fd) {
    cp_fd_closed((unsigned)fd, (unsigned)fd);
    return result;
}

static int closing(int fd) {
    cp_fd_closing((unsigned)fd, (unsigned)fd);
    return fd;
}

CP_HOOK(int, close, (int fd)) {
    return cp_fd_is_spared(fd) ? 0 : closed(CP_REAL(close)(closing(fd)), fd);
}

/* A stream in memory has no fd. */
static int fd_of(FILE *stream) {
    int saved = errno, fd = fileno_unlocked(stream);
    errno = saved;
    return fd;
}

#define STREAM_HOOK(name)                                                                          \
    CP_HOOK(int, name, (FILE * stream)) {                                                          \
        int fd = closing(fd_of(stream));                                                           \
        return closed(CP_REAL(name)(stream), fd);                                                  \
    }

STREAM_HOOK(fclose)
STREAM_HOOK(pclose)

#define REOPEN_HOOK(name)                                                                          \
    CP_HOOK(FILE *, name, (const char *path, const char *mode, FILE *stream)) {                    \
        int fd = closing(fd_of(stream));                                                           \
        FILE *result = CP_REAL(name)(path, mode, stream);                                          \
        closed(0, fd);                                                                             \
        return result;                                                                             \
    }

REOPEN_HOOK(freopen)
REOPEN_HOOK(freopen64)

static bool replaces(int fd, int target) {
    return fd != target && cp_sys(fcntl, fd, F_GETFD) >= 0;
}

static bool make_way(int target) {
    return !cp_fd_is_spared(target) || cp_posix(cp_env_vacate_fd(target)) == 0;
}

CP_HOOK(int, dup2, (int fd, int target)) {
    if (!replaces(fd, target))
        return CP_REAL(dup2)(fd, target);
    if (!make_way(target))
        return -1;
    return closed(cp_fd_duplicated(CP_REAL(dup2)(fd, closing(target)), fd), target);
}

CP_HOOK(int, dup3, (int fd, int target, int flags)) {
    if (flags & ~O_CLOEXEC || !replaces(fd, target))
        return CP_REAL(dup3)(fd, target, flags);
    if (!make_way(target))
        return -1;
    return closed(cp_fd_duplicated(CP_REAL(dup3)(fd, closing(target), flags), fd), target);
}

enum { UNSHARE = 1 << 1 }; /* CLOSE_RANGE_UNSHARE: other threads keep their fds */

static int close_between(unsigned first, unsigned last, unsigned flags) {
    if (!flags)
        cp_fd_closing(first, last);
    int result = (int)cp_sys(close_range, first, last, flags);
    if (!flags)
        cp_fd_closed(first, last);
    return result;
}

/* Closes the range in pieces, around the fds that envs own. */
static int close_around_own(unsigned first, unsigned last, unsigned flags) {
    int result = 0;
    for (int own; !result && first <= INT_MAX && (own = cp_env_next_own_fd((int)first)) >= 0 &&
                  (unsigned)own <= last;
         first = (unsigned)own + 1)
        if ((unsigned)own > first)
            result = close_between(first, (unsigned)own - 1, flags);
    return result || first > last ? result : close_between(first, last, flags);
}

CP_EXPORT(int, close_range, (unsigned first, unsigned last, int flags)) {
    bool closes = first <= last && !(flags & ~UNSHARE);
    return (int)cp_posix(closes ? close_around_own(first, last, (unsigned)flags)
                                : cp_sys(close_range, first, last, flags));
}

CP_EXPORT(void, closefrom, (int first)) {
    struct rlimit limit;
    first = CP_MAX(first, 0);
    if (!close_around_own((unsigned)first, UINT_MAX, 0) || getrlimit(RLIMIT_NOFILE, &limit))
        return;
    /* A sandbox has refused close_range. */
    for (int fd = first; fd < (int)CP_MIN(limit.rlim_cur, INT_MAX); fd++)
        if (cp_env_next_own_fd(fd) != fd)
            closed((int)cp_sys(close, closing(fd)), fd);
}

/* arch/vfork.S calls these around the system call: the second in the child, then in the parent.
 * The child must neither switch to the parent's coroutines nor change its fd table. */
void cp_vfork_begin(void);
pid_t cp_vfork_end(long result);

void cp_vfork_begin(void) {
    cp_fd_inherited();
    cp_fd_thread.borrowed++;
    if (cp_thread.current)
        cp_thread.current->no_park++;
}

pid_t cp_vfork_end(long result) {
    if (result) {
        cp_fd_inherited();
        cp_fd_thread.borrowed--;
        if (cp_thread.current)
            cp_thread.current->no_park--;
    }
    return (pid_t)cp_posix(result);
}
