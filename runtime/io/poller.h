/* Waiting for fds. Each env registers an fd once, edge-triggered, and wakes its own waiters. A wake
 * is only a hint: the caller makes the real call again. */
#ifndef CP_RUNTIME_IO_POLLER_H
#define CP_RUNTIME_IO_POLLER_H

#include "runtime/env.h"
#include "runtime/io/fd.h"

enum {
    CP_INPUT = POLLIN | POLLRDNORM | POLLRDBAND | POLLPRI | POLLRDHUP,
    CP_OUTPUT = POLLOUT | POLLWRNORM | POLLWRBAND
};

/* How a wait behaves. */
enum cp_watch_option {
    CP_WATCH_FIRM = 1 << 0,      /* deadlines and cancellation do not end it */
    CP_WATCH_RESUMABLE = 1 << 1, /* co_resume does; for lists only */
    CP_WATCH_AGAIN = 1 << 2,     /* this call has waited before, so its fds are registered */
    CP_WATCH_NAP = 1 << 3,       /* no event may come: return now and then, to try again */
    CP_WATCH_RECHECK = 1 << 4    /* the same, but only in a rare case: seldom; not for lists */
};

/* One fd of a wait. */
struct cp_watch {
    struct cp_fd *record;
    int fd;
    unsigned generation;
    uint16_t events;
    uint8_t options;
    uint8_t naps; /* taken so far: each is longer than the last */
};

/* A wait for several things, in the coroutine's scratch memory. */
struct cp_watch_list {
    uint8_t options, naps;
    unsigned count;
    struct cp_waitq *stoppers; /* a further queue to wait in, unless *stop is true; may be NULL */
    const atomic_bool *stop;
    struct cp_waiter stopper;
    struct cp_watch_item {
        struct cp_watch watch;
        struct cp_waiter waiter;
    } items[];
};

CP_INLINE struct cp_watch cp_watch_of(int fd, unsigned events) {
    struct cp_fd *record = cp_fd_get(fd);
    unsigned generation = atomic_load_explicit(&record->generation, memory_order_acquire);
    return (struct cp_watch){record, fd, generation, (uint16_t)events, 0, 0};
}

CP_INLINE bool cp_watch_closed(const struct cp_watch *watch) {
    return cp_peek(&watch->record->generation) != watch->generation;
}

/* The env's number in the table's records; 0 if it has none. */
CP_INLINE unsigned cp_poller_slot(const struct cp_env *env) {
    return env ? (unsigned)(uintptr_t)env->poller_state : 0;
}

/* Has the caller's env read the fd dry, with no event since? Then it can wait without a try. */
CP_INLINE bool cp_watch_drained(const struct cp_watch *watch) {
    unsigned slot = cp_peek(&watch->record->drained_by);
    return slot && slot == cp_poller_slot(cp_thread.env);
}

/* Call after a receive that has left nothing behind, if the fd is plain TCP. */
CP_INLINE void cp_watch_drain(const struct cp_watch *watch) {
    if ((cp_peek(&watch->record->flags) & (CP_FD_TCP | CP_FD_TROUBLED)) == CP_FD_TCP)
        cp_poke(&watch->record->drained_by, (uint8_t)cp_poller_slot(cp_thread.env));
}

/* Both return the poll events that one fd has shown; 0 if the caller should look for itself, as
 * after a close; or CP_EXPIRED, CP_RESUMED, -ETIMEDOUT or -ECANCELED. */
int cp_watch_wait(struct cp_watch *watch, int64_t until);
int cp_watch_list_wait(struct cp_watch_list *list, int64_t until);

/* An empty list with room for `most` fds, good until the caller's next call that waits; or NULL. */
struct cp_watch_list *cp_watch_list_create(size_t most, unsigned options);

CP_INLINE void cp_watch_list_add(struct cp_watch_list *list, int fd, unsigned events) {
    list->items[list->count++] = (struct cp_watch_item){.watch = cp_watch_of(fd, events)};
}

/* Between the poller's own files. */

/* Makes the env report the fd's edges. Hold the record's lock. False if no event may come. */
bool cp_poller_register(struct cp_env *env, const struct cp_watch *watch);

CP_INLINE bool cp_poller_has(const struct cp_fd *record, unsigned slot) {
    return cp_peek(&record->registered[slot / 32]) >> slot % 32 & 1;
}

/* In a forked child, whose fd queues have been emptied: makes the env's waiters forget them, and
 * later has them try again. */
void cp_watches_forget(struct cp_env *env);
void cp_watches_restart(struct cp_env *env);

#endif
