/* Calls that wait for readiness or for time. */
#include "tests/hook/differential/calls.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>

int poll_chk(struct pollfd *, nfds_t, int, size_t) __asm__("__poll_chk");
#ifdef __USE_TIME_BITS64 /* libc has no checked ppoll for this kind of timespec */
#define ppoll_chk(fds, count, limit, mask, room) ppoll(fds, count, limit, mask)
#else
int ppoll_chk(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *,
              size_t) __asm__("__ppoll_chk");
#endif

enum { FOREVER = -1, MOST = MAX_WORDS / 2 };

static const sigset_t no_signals;

static void add_to_set(fd_set *set, const struct pollfd *entry, int event) {
    if (entry->events & event)
        FD_SET(entry->fd, set);
}

/* POLLIN, POLLOUT and POLLPRI stand for the three sets. */
static int select_on(struct call *call, struct pollfd *fds, nfds_t count, struct timespec *limit) {
    static const short events[] = {POLLIN, POLLOUT, POLLPRI};
    fd_set sets[3] = {0};
    int end = 0, result;
    for (nfds_t i = 0; i < count; i++) {
        end = fds[i].fd < end ? end : fds[i].fd + 1;
        for (int set = 0; set < 3; set++)
            add_to_set(&sets[set], &fds[i], events[set]);
    }
    if (is(call, "pselect")) {
        result = pselect(end, &sets[0], &sets[1], &sets[2], limit, &no_signals);
    } else {
        int ms = arg(call, 1);
        struct timeval left = {.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000L};
        result = select(end, &sets[0], &sets[1], &sets[2], limit ? &left : NULL);
        if (result == 0 || ms > 1000)
            NOTE(call, "left=%s", timerisset(&left) ? "some" : "none");
    }
    for (nfds_t i = 0; i < count; i++) {
        fds[i].revents = 0;
        for (int set = 0; set < 3; set++)
            if (FD_ISSET(fds[i].fd, &sets[set]))
                fds[i].revents = (short)(fds[i].revents | events[set]);
    }
    return result;
}

/* NAME MS [FD EVENTS]... `__poll_short` understates the array. */
static long wait_for_fds(struct call *call) {
    struct pollfd fds[MOST];
    nfds_t count = 0;
    for (int i = 2; call->word[i]; i += 2)
        fds[count++] = (struct pollfd){fd_arg(call, i), (short)arg(call, i + 1), POLLERR};
    int ms = arg(call, 1), result;
    struct timespec span = duration(ms), *limit = ms == FOREVER ? NULL : &span;
    size_t room = strstr(call->word[0], "_short") ? 0 : sizeof fds;
    int64_t start = clock_ms(CLOCK_MONOTONIC);
    if (is(call, "poll"))
        result = poll(fds, count, ms);
    else if (is(call, "ppoll"))
        result = ppoll(fds, count, limit, &no_signals);
    else if (strstr(call->word[0], "__poll"))
        result = poll_chk(fds, count, ms, room);
    else if (strstr(call->word[0], "__ppoll"))
        result = ppoll_chk(fds, count, limit, NULL, room);
    else
        result = select_on(call, fds, count, limit);
    if (result == 0)
        note_if_early(call, start, ms);
    for (nfds_t i = 0; i < count; i++)
        NOTE(call, "%x/%x", fds[i].events, fds[i].revents);
    NOTE(call, "limit=%ld", (long)span.tv_nsec);
    return result;
}

static long make_epoll(struct call *call) {
    return name_fd(call, 1, epoll_create1(0));
}

/* watch EPOLL FD EVENTS */
static long watch(struct call *call) {
    struct epoll_event event = {(uint32_t)arg(call, 3), {.u64 = (uint64_t)*call->word[2]}};
    return epoll_ctl(fd_arg(call, 1), EPOLL_CTL_ADD, fd_arg(call, 2), &event);
}

/* NAME EPOLL MS COUNT */
static long wait_for_events(struct call *call) {
    struct epoll_event events[MOST];
    int fd = fd_arg(call, 1), ms = arg(call, 2), count = arg(call, 3);
    REQUIRE(count <= MOST);
    int64_t start = clock_ms(CLOCK_MONOTONIC);
    int result = is(call, "epoll_wait") ? epoll_wait(fd, events, count, ms)
                                        : epoll_pwait(fd, events, count, ms, &no_signals);
    if (result == 0)
        note_if_early(call, start, ms);
    for (int i = 0; i < result; i++)
        NOTE(call, "%c/%x", (char)events[i].data.u64, events[i].events);
    return result;
}

/* NAME MS; clock_nanosleep MS CLOCK [FLAGS] */
static long pass_time(struct call *call) {
    int ms = arg(call, 1), clock = arg(call, 2), flags = arg(call, 3);
    int64_t start = clock_ms(CLOCK_MONOTONIC);
    struct timespec span = flags ? moment(clock, ms) : duration(ms), left = {.tv_sec = 7};
    long result;
    if (is(call, "sleep"))
        result = (long)sleep((unsigned)ms / 1000);
    else if (is(call, "usleep"))
        result = usleep((useconds_t)ms * 1000);
    else if (is(call, "nanosleep"))
        result = nanosleep(&span, &left);
    else
        result = clock_nanosleep(clock, flags, &span, &left);
    if (result == 0)
        note_if_early(call, start, ms);
    NOTE(call, "left=%ld", (long)left.tv_sec);
    return result;
}

const struct verb poll_verbs[] = {
    {"poll ppoll select pselect __poll_chk __ppoll_chk __poll_short", wait_for_fds},
    {"epoll", make_epoll},
    {"watch", watch},
    {"epoll_wait epoll_pwait", wait_for_events},
    {"sleep usleep nanosleep clock_nanosleep", pass_time},
    {0},
};
