/* poll, select, epoll_wait and the wait for input: each asks the kernel without blocking, and parks
 * on the fds until that may give another answer. */
#include "runtime/io/call.h"
#include "runtime/io/calls.h"

#include <limits.h>
#include <string.h>

/* A signal that only the call's mask lets through is noticed by asking again now and then. */
static unsigned options_for(const sigset_t *mask) {
    uint64_t during = UINT64_MAX;
    if (mask)
        memcpy(&during, mask, sizeof during);
    return mask && cp_blocked_signals() & ~during ? CP_WATCH_NAP : 0;
}

static int64_t end_of(int64_t timeout) {
    return timeout == CO_NEVER ? CO_NEVER : cp_after(timeout);
}

/* A question for the kernel. `look` gives 0 for "not yet"; `events` are those of the last wake. */
struct question {
    int (*look)(struct question *question, unsigned events);
    struct cp_watch_list *list;
    const sigset_t *mask;
    void *subject;
    size_t count;
};

CP_INLINE int wait_and_look(struct question *question, int64_t until) {
    for (;;) {
        int woken = cp_watch_list_wait(question->list, until);
        if (woken == CP_RESUMED)
            return 0;
        int result = question->look(question, (unsigned)CP_MAX(woken, 0));
        cp_note_acquire(CP_IO_TOKEN);
        if (result || woken < 0)
            return result || woken == CP_EXPIRED ? result : woken;
    }
}

static int poll_now(struct pollfd *fds, nfds_t count, const sigset_t *mask) {
    int result = 0;
    while ((count || mask) && (result = cp_sys_poll(fds, count, 0, mask)) == -EINTR && !mask)
        continue;
    cp_note_acquire(CP_IO_TOKEN);
    return result;
}

/* An event of a lone fd is poll's answer, as the kernel gave it a moment ago. */
static bool answers(const struct cp_watch *watch, unsigned events) {
    return events && cp_peek(&watch->record->flags) & CP_FD_TRACKED && !cp_watch_closed(watch);
}

static int look_at_poll(struct question *question, unsigned events) {
    struct pollfd *fds = question->subject;
    const struct cp_watch_item *item = question->list->items;
    if (question->count == 1 && question->list->count && answers(&item->watch, events)) {
        fds->revents = (short)(events & (item->watch.events | POLLERR | POLLHUP));
        return 1;
    }
    int ready = poll_now(fds, question->count, question->mask);
    for (nfds_t i = 0; ready >= 0 && i < question->count; i++) {
        if (fds[i].fd >= 0 && cp_watch_closed(&item++->watch)) {
            ready += !fds[i].revents;
            fds[i].revents = POLLNVAL;
        }
    }
    return ready;
}

/* Is the one fd known to have nothing for the caller? Only a read of this env's makes it so. */
static bool known_idle(struct pollfd *fds, nfds_t count) {
    if (count != 1 || !fds || fds->fd < 0 || fds->events & ~CP_INPUT)
        return false;
    struct cp_watch watch = cp_watch_of(fds->fd, 0);
    fds->revents = 0;
    return cp_watch_drained(&watch);
}

int cp_io_poll(struct pollfd *fds, nfds_t count, int64_t timeout, const sigset_t *mask) {
    int result = cp_wait_tick(cp_self(), true);
    if (!result && (!timeout || mask || !known_idle(fds, count)))
        result = poll_now(fds, count, mask);
    if (result || !timeout)
        return result;
    struct question question = {look_at_poll,
                                cp_watch_list_create(count, CP_WATCH_RESUMABLE | options_for(mask)),
                                mask, fds, count};
    if (!question.list)
        return -ENOMEM;
    for (nfds_t i = 0; i < count; i++)
        if (fds[i].fd >= 0)
            cp_watch_list_add(question.list, fds[i].fd, (unsigned short)fds[i].events);
    return wait_and_look(&question, end_of(timeout));
}

/* Sets may be longer than an fd_set, so libc's checked macros do not serve. */
enum { WORD_BITS = CHAR_BIT * sizeof(long) };
static const unsigned set_events[3] = {POLLIN | POLLRDNORM | POLLRDBAND, CP_OUTPUT, POLLPRI};

static unsigned events_in(fd_set *const sets[3], unsigned fd) {
    unsigned events = 0;
    for (int set = 0; set < 3; set++)
        if (sets[set] && ((unsigned long *)sets[set])[fd / WORD_BITS] >> fd % WORD_BITS & 1)
            events |= set_events[set];
    return events;
}

static int select_now(size_t count, fd_set *const sets[3], const sigset_t *mask) {
    const void *masked[2] = {mask, (void *)CP_SIGSET_SIZE}; // NOLINT(performance-no-int-to-ptr)
    int result;
    do {
        long zero[2] = {0, 0};
        result = (int)cp_sys(pselect6, count, sets[0], sets[1], sets[2], zero, masked);
    } while (result == -EINTR && !mask);
    return result;
}

/* The kernel reads no further than its own table, and callers that pass their fd limit with an
 * ordinary fd_set rely on that. The table grows by doubling, and select refuses a closed fd only if
 * it is inside. Returns the count, or -ENOMEM. */
static CP_NOINLINE int clamp_to_fd_table(int count) {
    for (size_t size = FD_SETSIZE; size < (size_t)count; size *= 2) {
        if (cp_sys(fcntl, size, F_GETFD) >= 0)
            continue;
        size_t bytes = size / CHAR_BIT + sizeof(long);
        unsigned long *probe = cp_scratch(cp_self(), bytes);
        if (!probe)
            return -ENOMEM;
        memset(probe, 0, bytes);
        probe[size / WORD_BITS] = 1;
        /* Inside the table, the bit of an fd that has just been opened is cleared or counted. */
        if (select_now(size + 1, (fd_set *[]){(fd_set *)probe, NULL, NULL}, NULL) == 0 &&
            probe[size / WORD_BITS])
            return (int)size;
    }
    return count;
}

/* The kernel has emptied the sets, so they are filled again from the list. */
static int look_at_select(struct question *question, unsigned events) {
    fd_set **sets = question->subject;
    (void)events;
    for (unsigned i = 0; i < question->list->count; i++) {
        const struct cp_watch *watch = &question->list->items[i].watch;
        unsigned fd = (unsigned)watch->fd;
        for (int set = 0; set < 3; set++)
            if (watch->events & set_events[set])
                ((unsigned long *)sets[set])[fd / WORD_BITS] |= 1UL << fd % WORD_BITS;
    }
    for (unsigned i = 0; i < question->list->count; i++)
        if (cp_watch_closed(&question->list->items[i].watch))
            return -EBADF;
    return select_now(question->count, sets, question->mask);
}

static struct cp_watch_list *list_sets(unsigned count, fd_set *const sets[3], unsigned options) {
    size_t members = 0;
    for (unsigned fd = 0; fd < count; fd++)
        members += events_in(sets, fd) != 0;
    struct cp_watch_list *list = cp_watch_list_create(members, options);
    for (unsigned fd = 0, events; list && fd < count; fd++)
        if ((events = events_in(sets, fd)))
            cp_watch_list_add(list, (int)fd, events);
    return list;
}

int cp_io_select(int count, fd_set *sets[3], int64_t *timeout, const sigset_t *mask) {
    int result = count < 0 ? -EINVAL : cp_wait_tick(cp_self(), true);
    if (result || !*timeout)
        return result ? result : select_now((size_t)count, sets, mask);
    if (count > FD_SETSIZE && (count = clamp_to_fd_table(count)) < 0)
        return count;
    int64_t until = end_of(*timeout);
    struct question question = {look_at_select, list_sets((unsigned)count, sets, options_for(mask)),
                                mask, sets, (size_t)count};
    result = question.list ? select_now((size_t)count, sets, mask) : -ENOMEM;
    if (!result)
        result = wait_and_look(&question, until);
    if (until != CO_NEVER) {
        int64_t left = until - cp_now();
        *timeout = CP_MAX(left, 0);
    }
    return result;
}

struct epoll_call {
    struct cp_call call;
    struct epoll_event *events;
    const sigset_t *mask;
    int most;
};

static ssize_t try_epoll(struct cp_call *call) {
    struct epoll_call *epoll = (struct epoll_call *)call;
    ssize_t ready = cp_sys(epoll_pwait, call->watch.fd, epoll->events, epoll->most, 0);
    if (!ready && call->watch.options & CP_WATCH_NAP && !call->error)
        ready = poll_now(NULL, 0, epoll->mask); /* epoll looks for signals only if it may block */
    return ready ? ready : -EAGAIN;
}

int cp_io_epoll_wait(int fd, struct epoll_event *events, int most, int64_t timeout,
                     const sigset_t *mask) {
    struct epoll_call epoll = {.events = events, .mask = mask, .most = most};
    cp_call_init(&epoll.call, fd, POLLIN, timeout);
    epoll.call.watch.options = (uint8_t)(CP_WATCH_FIRM | options_for(mask));
    epoll.call.until = timeout ? end_of(timeout) : 0;
    int result = (int)cp_call_run(&epoll.call, try_epoll, false);
    return result == -EAGAIN ? 0 : result;
}

static int look_for_input(struct question *question, unsigned events) {
    const struct cp_watch_list *list = question->list;
    const struct cp_watch *watch = &list->items[0].watch;
    if (!answers(watch, events) || (list->stop && atomic_load(list->stop)))
        events = cp_sys_ready(watch->fd, watch->events);
    if (events & POLLNVAL || cp_watch_closed(watch))
        return -EBADF;
    return events ? 1 : list->stop && atomic_load(list->stop) ? -ESHUTDOWN : 0;
}

int cp_io_wait_readable(int fd, struct cp_waitq *stoppers, const atomic_bool *stop) {
    int result = fd < 0 ? -EBADF : cp_wait_tick(cp_self(), true);
    if (result)
        return result;
    struct question question = {.look = look_for_input, .list = cp_watch_list_create(1, 0)};
    if (!question.list)
        return -ENOMEM;
    question.list->stoppers = stoppers;
    question.list->stop = stoppers ? stop : NULL;
    cp_watch_list_add(question.list, fd, POLLIN | POLLRDHUP);
    if (!cp_watch_drained(&question.list->items[0].watch))
        result = look_for_input(&question, 0);
    if (!result)
        result = wait_and_look(&question, CO_NEVER);
    return CP_MIN(result, 0);
}
