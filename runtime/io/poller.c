/* An env's registrations: making them, turning their events into wakes, and dropping them. */
#include "runtime/io/poller.h"

#include "runtime/io/sys.h"
#include "runtime/switch.h"

#include <limits.h>

enum {
    PARKED_LINES = 6, /* of stack, from a switch up to the caller of read, and into its buffer */
    OUTER_LINES = 4   /* of the outermost frames, which a buffer may part from those */
};

static atomic_bool slot_taken[CP_FD_SLOTS];

static unsigned take_slot(void) {
    for (unsigned slot = 1; slot < CP_FD_SLOTS; slot++)
        if (!cp_peek(&slot_taken[slot]) && !atomic_exchange(&slot_taken[slot], true))
            return slot;
    return 0;
}

static void mark(struct cp_fd *record, unsigned slot, bool registered) {
    atomic_uint *word = &record->registered[slot / 32];
    unsigned bit = 1U << slot % 32;
    cp_poke(word, registered ? cp_peek(word) | bit : cp_peek(word) & ~bit);
}

static bool has_waiter(const struct cp_fd *record, const struct cp_env *env) {
    const struct cp_waiter *first = record->waiters.first;
    for (const struct cp_waiter *at = first; at; at = at->next == first ? NULL : at->next)
        if (cp_env_of(at->co) == env)
            return true;
    return false;
}

/* An event names the fd, plus one, and its generation: while a dup lives, a closed number's
 * registration does too. */
static uint64_t event_data(const struct cp_watch *watch) {
    return (uint64_t)watch->generation << 32 | ((unsigned)watch->fd + 1);
}

/* Takes out the only waiter, if the events are for it and it needs no claim. Hold the lock. */
CP_INLINE struct cp_waiter *take_near(struct cp_fd *record, struct cp_env *env, unsigned events) {
    struct cp_waiter *only = record->waiters.first;
    if (!only || only->next != only || !((uintptr_t)only->data & events) ||
        !cp_wait_is_near(env, only))
        return NULL;
    cp_waitq_unlink(&record->waiters, only);
    return only;
}

static void deliver(struct cp_env *env, unsigned slot, uint64_t data, unsigned events) {
    int fd = (int)((unsigned)data - 1);
    unsigned generation = (unsigned)(data >> 32);
    struct cp_fd *record = cp_fd_find(fd);
    struct cp_waiter *near = NULL, *claimed = NULL;
    cp_fd_lock(record);
    if (CP_LIKELY(cp_peek(&record->generation) == generation)) {
        if (CP_UNLIKELY(events & (POLLRDHUP | POLLPRI | POLLERR | POLLHUP)))
            cp_fd_update(record, generation, CP_FD_TROUBLED, 0);
        if (events & ~CP_OUTPUT && cp_peek(&record->drained_by) == slot)
            cp_poke(&record->drained_by, 0);
        if (CP_UNLIKELY(record->last_waiter != slot) && !has_waiter(record, env)) {
            cp_sys(epoll_ctl, env->epoll_fd, EPOLL_CTL_DEL, fd, NULL); /* it has moved on */
            mark(record, slot, false);
        }
        if (CP_UNLIKELY(!(near = take_near(record, env, events))))
            claimed = cp_fd_claim(record, env, events);
    }
    cp_fd_unlock(record);
    if (CP_LIKELY(near))
        cp_wait_wake_near(near, (int)(events & USHRT_MAX));
    else
        cp_wait_wake_all(claimed, (int)(events & USHRT_MAX));
}

static struct cp_fd *record_of(const struct epoll_event *event) {
    return cp_fd_find((int)((unsigned)event->data.u64 - 1));
}

/* Only a hint: it may be stale. */
__attribute__((no_sanitize("thread"))) static struct cp_waiter *first_waiter(struct cp_fd *record) {
    return *(struct cp_waiter *volatile *)&record->waiters.first;
}

/* The kernel's work has pushed the waiters out of the caches and the TLB. Misses overlap only
 * where no locked instruction parts them, so each kind is fetched in a loop of its own. */

CP_INLINE void fetch_waiters(const struct epoll_event *events, int count) {
    for (int i = 0; i < count; i++)
        __builtin_prefetch(record_of(&events[i]), 1);
    for (int i = 0; i < count; i++) {
        struct cp_waiter *waiter = first_waiter(record_of(&events[i]));
        if (waiter)
            cp_waiter_prefetch(waiter);
    }
}

CP_INLINE void fetch_stacks(void) {
    const struct cp_coro *co = cp_thread.ready.first;
    for (int i = CP_MIN(cp_thread.ready.count, CP_WARM_BATCH); i > 0; i--, co = co->next) {
        __builtin_prefetch(&co->no_park);
        for (size_t line = 0; line < PARKED_LINES; line++)
            __builtin_prefetch((char *)co->sp + line * CP_CACHE_LINE);
        if (co->flags & CP_SHARED)
            continue;
        for (size_t line = 1; line <= OUTER_LINES; line++)
            __builtin_prefetch(cp_coro_top(co) - line * CP_CACHE_LINE);
    }
}

static void dispatch(struct cp_env *env, const struct epoll_event *events, int count) {
    unsigned slot = cp_poller_slot(env);
    fetch_waiters(events, count);
    for (int i = 0; i < count; i++)
        deliver(env, slot, events[i].data.u64, events[i].events);
    fetch_stacks();
}

static void unregister(struct cp_fd *record, int fd, unsigned slot) {
    (void)fd;
    if (!cp_poller_has(record, slot))
        return;
    cp_fd_lock(record);
    mark(record, slot, false);
    cp_fd_unlock(record);
}

static void detach(struct cp_env *env) {
    unsigned slot = cp_poller_slot(env);
    if (slot) {
        cp_fd_each(0, INT_MAX, unregister, slot);
        atomic_store(&slot_taken[slot], false);
    }
    env->poller = NULL;
    env->poller_state = NULL;
}

static const struct cp_poller poller = {dispatch, detach, cp_watches_restart};

bool cp_poller_register(struct cp_env *env, const struct cp_watch *watch) {
    struct cp_fd *record = watch->record;
    if (!env->poller) {
        env->poller = &poller;
        env->poller_state = (void *)(uintptr_t)take_slot(); // NOLINT(performance-no-int-to-ptr)
    }
    unsigned slot = cp_poller_slot(env), flags = cp_peek(&record->flags);
    if (flags & CP_FD_CLOSING)
        return false;
    int first = slot && cp_poller_has(record, slot) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    /* Output is asked for late, as unix and UDP sockets report it after every message. */
    if (watch->events & CP_OUTPUT && !(flags & CP_FD_WANTS_OUT)) {
        flags |= CP_FD_WANTS_OUT;
        for (unsigned word = 0; word < CP_FD_SLOTS / 32; word++)
            cp_poke(&record->registered[word], 0);
    }
    cp_fd_note(watch->fd);
    cp_fd_update(record, watch->generation, CP_FD_WATCHED | (flags & CP_FD_WANTS_OUT), 0);

    struct epoll_event event = {EPOLLET | CP_INPUT | (flags & CP_FD_WANTS_OUT ? CP_OUTPUT : 0),
                                {.u64 = event_data(watch)}};
    long failed = cp_sys(epoll_ctl, env->epoll_fd, first, watch->fd, &event);
    if (failed == -EEXIST || failed == -ENOENT)
        failed = cp_sys(epoll_ctl, env->epoll_fd, failed == -EEXIST ? EPOLL_CTL_MOD : EPOLL_CTL_ADD,
                        watch->fd, &event);
    if (!failed && slot)
        mark(record, slot, true);
    return !failed || failed == -EPERM; /* a file's readiness never changes */
}

/* Vanished threads may have held the record, and every epoll instance is the parent's. */
static void reset(struct cp_fd *record, int fd, unsigned unused) {
    (void)fd, (void)unused;
    cp_spin_unlock(&record->lock);
    cp_poke(&record->pins, 0);
    cp_poke(&record->drained_by, 0);
    record->waiters.first = NULL;
    for (unsigned word = 0; word < CP_FD_SLOTS / 32; word++)
        cp_poke(&record->registered[word], 0);
    if (cp_peek(&record->flags) & CP_FD_CLOSING)
        cp_poke(&record->flags, 0);
}

static void in_child(void) {
    struct cp_env *env = cp_thread.env;
    cp_fd_each(0, INT_MAX, reset, 0);
    for (unsigned slot = 1; slot < CP_FD_SLOTS; slot++)
        cp_poke(&slot_taken[slot], slot == cp_poller_slot(env));
    if (env)
        cp_watches_forget(env);
}

/* Early, so that in a child it runs before the handlers that end waits. */
__attribute__((constructor(101))) static void watch_forks(void) {
    pthread_atfork(cp_fd_inherited, cp_fd_inherited, in_child);
}
