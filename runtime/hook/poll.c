/* The hooks that wait for any of several fds. */
#include "runtime/hook/hook.h"
#include "runtime/hook/times.h"
#include "runtime/io/calls.h"

CP_PARKING_HOOK(int, poll, (struct pollfd * fds, nfds_t count, int ms), (fds, count, ms),
                cp_io_poll(fds, count, cp_timeout_ms(ms), NULL))
CP_PARKING_HOOK(int, epoll_wait, (int fd, struct epoll_event *events, int most, int ms),
                (fd, events, most, ms), cp_io_epoll_wait(fd, events, most, cp_timeout_ms(ms), NULL))
CP_PARKING_HOOK(int, epoll_pwait,
                (int fd, struct epoll_event *events, int most, int ms, const sigset_t *mask),
                (fd, events, most, ms, mask),
                cp_io_epoll_wait(fd, events, most, cp_timeout_ms(ms), mask))

CP_HOOK(int, __poll_chk, (struct pollfd * fds, nfds_t count, int ms, size_t room)) {
    return room / sizeof *fds < count ? CP_REAL(__poll_chk)(fds, count, ms, room)
                                      : cp_hook_poll(fds, count, ms);
}

/* select takes any number of microseconds. */
static int64_t from_timeval(int64_t seconds, int64_t microseconds) {
    if (seconds < 0 || microseconds < 0)
        return -1;
    return cp_nanoseconds(CP_MIN(seconds, INT64_MAX / 2) + microseconds / 1000000,
                          microseconds % 1000000 * CP_US);
}

#define TIMED_HOOKS(ppoll, ppoll_chk, select, pselect, epoll_pwait2, timespec, timeval)            \
    CP_HOOK(                                                                                       \
        int, ppoll,                                                                                \
        (struct pollfd * fds, nfds_t count, const struct timespec *time, const sigset_t *mask)) {  \
        int64_t timeout = cp_hooked() ? CP_NANOSECONDS(time) : -1;                                 \
        return timeout < 0 ? CP_REAL(ppoll)(fds, count, time, mask)                                \
                           : (int)cp_posix(cp_io_poll(fds, count, timeout, mask));                 \
    }                                                                                              \
    CP_EXPORT(int, ppoll_chk,                                                                      \
              (struct pollfd * fds, nfds_t count, const struct timespec *time,                     \
               const sigset_t *mask, size_t room)) {                                               \
        return room / sizeof *fds < count ? CP_REAL(__poll_chk)(fds, count, 0, room)               \
                                          : cp_hook_##ppoll(fds, count, time, mask);               \
    }                                                                                              \
    CP_HOOK(int, select,                                                                           \
            (int count, fd_set *in, fd_set *out, fd_set *urgent, struct timeval *time)) {          \
        int64_t left = time ? from_timeval(time->tv_sec, time->tv_usec) : CO_NEVER;                \
        if (!cp_hooked() || left < 0)                                                              \
            return CP_REAL(select)(count, in, out, urgent, time);                                  \
        int result = cp_io_select(count, (fd_set *[]){in, out, urgent}, &left, NULL);              \
        if (time && left != CO_NEVER) {                                                            \
            time->tv_sec = (__typeof__(time->tv_sec))(left / CP_SECOND);                           \
            time->tv_usec = (long)(left % CP_SECOND / CP_US);                                      \
        }                                                                                          \
        return (int)cp_posix(result);                                                              \
    }                                                                                              \
    CP_HOOK(int, pselect,                                                                          \
            (int count, fd_set *in, fd_set *out, fd_set *urgent, const struct timespec *time,      \
             const sigset_t *mask)) {                                                              \
        int64_t left = cp_hooked() ? CP_NANOSECONDS(time) : -1;                                    \
        if (left < 0)                                                                              \
            return CP_REAL(pselect)(count, in, out, urgent, time, mask);                           \
        return (int)cp_posix(cp_io_select(count, (fd_set *[]){in, out, urgent}, &left, mask));     \
    }                                                                                              \
    CP_HOOK(int, epoll_pwait2,                                                                     \
            (int fd, struct epoll_event *events, int most, const struct timespec *time,            \
             const sigset_t *mask)) {                                                              \
        int64_t timeout = cp_hooked() ? CP_NANOSECONDS(time) : -1;                                 \
        if (timeout >= 0)                                                                          \
            return (int)cp_posix(cp_io_epoll_wait(fd, events, most, timeout, mask));               \
        return CP_REAL(epoll_pwait2) ? CP_REAL(epoll_pwait2)(fd, events, most, time, mask)         \
                                     : (int)cp_posix(-ENOSYS);                                     \
    }

TIMED_HOOKS(ppoll, __ppoll_chk, select, pselect, epoll_pwait2, timespec, timeval)
#if __TIMESIZE == 32
TIMED_HOOKS(__ppoll64, __ppoll64_chk, __select64, __pselect64, __epoll_pwait2_time64, cp_timespec64,
            cp_timeval64)
#endif
