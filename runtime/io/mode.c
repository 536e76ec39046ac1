/* An fd's blocking mode and timeouts, as its user sees them. */
#include "runtime/io/mode.h"

#include "runtime/io/sys.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

int cp_mode_visible(int fd, int status) {
    bool marked = status >= 0 && (status & CP_DISGUISE) == CP_DISGUISE;
    return marked && cp_sys_option(fd, SO_ACCEPTCONN) > 0 ? status & ~CP_DISGUISE : status;
}

bool cp_mode_ask_nonblocking(int fd) {
    int status = cp_mode_visible(fd, (int)cp_sys(fcntl, fd, F_GETFL));
    return status >= 0 && status & O_NONBLOCK;
}

int cp_mode_disguise(int fd, struct cp_fd *record) {
    unsigned generation = cp_peek(&record->generation), flags = cp_peek(&record->flags);
    if (cp_fd_knows_mode(record, flags) && flags & (CP_FD_NONBLOCKING | CP_FD_DISGUISED))
        return !(flags & CP_FD_NONBLOCKING);
    int status = (int)cp_sys(fcntl, fd, F_GETFL);
    if (status < 0)
        return status;
    if (status & O_NONBLOCK)
        return (status & CP_DISGUISE) == CP_DISGUISE;
    if (cp_sys_option(fd, SO_ACCEPTCONN) <= 0)
        return false; /* accept fails at once, and says why */
    int failed = (int)cp_sys(fcntl, fd, F_SETFL, status | CP_DISGUISE);
    if (failed)
        return failed;
    cp_fd_update(record, generation, CP_FD_DISGUISED, 0);
    return true;
}

bool cp_mode_disguised(int fd) {
    struct cp_fd *record = cp_fd_find(fd);
    unsigned flags = record ? cp_peek(&record->flags) : 0;
    if (record && cp_fd_knows_mode(record, flags) && flags & CP_FD_NONBLOCKING)
        return false;
    int status = (int)cp_sys(fcntl, fd, F_GETFL);
    return cp_mode_visible(fd, status) != status;
}

bool cp_mode_may_be_disguised(int fd) {
    struct cp_fd *record = cp_fd_find(fd);
    unsigned flags = record ? cp_peek(&record->flags) : 0;
    return !record || !cp_fd_knows_mode(record, flags) || flags & CP_FD_DISGUISED;
}

void cp_mode_unmark(int fd) {
    if (!cp_mode_may_be_disguised(fd))
        return;
    int status = (int)cp_sys(fcntl, fd, F_GETFL);
    if (cp_mode_visible(fd, status) != status)
        cp_sys(fcntl, fd, F_SETFL, status & ~O_APPEND);
}

void cp_mode_shut_down(int fd) {
    if (cp_sys_option(fd, SO_ACCEPTCONN) != 0)
        return;
    cp_sys(fcntl, fd, F_SETFL, cp_sys(fcntl, fd, F_GETFL) & ~CP_DISGUISE);
    cp_mode_changed(fd, false);
}

static unsigned ask_timeout(int fd, bool writing) {
    long time[2] = {0, 0}; /* seconds and microseconds */
    socklen_t size = sizeof time;
    cp_sys(getsockopt, fd, SOL_SOCKET, writing ? SO_SNDTIMEO_OLD : SO_RCVTIMEO_OLD, time, &size);
    int64_t ms = CP_MIN(time[0], INT32_MAX) * INT64_C(1000) + (time[1] + 999) / 1000;
    return (unsigned)CP_MIN(ms, CP_FD_TIMEOUT_UNKNOWN - 1);
}

unsigned cp_mode_timeout(int fd, struct cp_fd *record, bool writing) {
    unsigned generation = cp_peek(&record->generation), flags = cp_peek(&record->flags);
    if ((flags & CP_FD_KIND) > CP_FD_SOCKET)
        return 0;
    if (!cp_fd_knows_options(flags))
        return ask_timeout(fd, writing);
    unsigned ms = cp_peek(&record->timeout_ms[writing]), unknown = CP_FD_TIMEOUT_UNKNOWN;
    if (ms != unknown)
        return ms;
    ms = ask_timeout(fd, writing);
    if (cp_peek(&record->generation) == generation)
        atomic_compare_exchange_strong(&record->timeout_ms[writing], &unknown, ms);
    return ms;
}

void cp_mode_changed(int fd, bool nonblocking) {
    struct cp_fd *record = cp_fd_find(fd);
    if (record && cp_peek(&record->flags) & CP_FD_TRACKED)
        cp_fd_update(record, cp_peek(&record->generation), nonblocking ? CP_FD_NONBLOCKING : 0,
                     CP_FD_NONBLOCKING | CP_FD_DISGUISED);
}

/* A mark hides input from epoll, so no read may wait for an edge on trust. */
static void note_low_water(struct cp_fd *record, int fd, unsigned required) {
    (void)fd;
    if ((cp_peek(&record->flags) & required) != required)
        return;
    cp_fd_update(record, cp_peek(&record->generation), CP_FD_LOW_WATER, CP_FD_TCP);
    cp_poke(&record->drained_by, 0);
}

void cp_mode_option_changed(int fd, int level, int name) {
    bool own = level == SOL_SOCKET;
    bool writing = own && (name == SO_SNDTIMEO_OLD || name == SO_SNDTIMEO_NEW);
    bool timeout = writing || (own && (name == SO_RCVTIMEO_OLD || name == SO_RCVTIMEO_NEW));
    bool low_water = own && name == SO_RCVLOWAT;
    bool layered = level == IPPROTO_TCP && name == TCP_ULP; /* kernel TLS reads record by record */
    if (!timeout && !low_water && !layered)
        return;
    struct cp_fd *record = cp_fd_get(fd);
    if (timeout)
        cp_poke(&record->timeout_ms[writing], CP_FD_TIMEOUT_UNKNOWN);
    cp_fd_note(fd);
    cp_fd_update(record, cp_peek(&record->generation), CP_FD_TUNED, layered ? CP_FD_TCP : 0);
    if (!low_water)
        return;
    if ((cp_peek(&record->flags) & (CP_FD_ALIASED | CP_FD_LOW_WATER)) == CP_FD_ALIASED)
        cp_fd_each(0, INT_MAX, note_low_water, CP_FD_ALIASED); /* any of them may be its dup */
    note_low_water(record, fd, 0);
}
