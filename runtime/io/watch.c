/* Parks on one fd, or on a list of them. */
#include "runtime/io/poller.h"

#include "runtime/io/sys.h"
#include "runtime/switch.h"

#include <limits.h>

static void leave(struct cp_fd *record, struct cp_waiter *waiter) {
    cp_fd_lock(record);
    cp_waitq_remove(&record->waiters, waiter);
    cp_fd_unlock(record);
}

static void withdraw_one(struct cp_coro *co) {
    leave(co->object, &co->waiter);
}

static void withdraw_list(struct cp_coro *co) {
    struct cp_watch_list *list = co->object;
    for (unsigned i = 0; i < list->count; i++)
        leave(list->items[i].watch.record, &list->items[i].waiter);
    if (list->stoppers) {
        struct cp_spinlock *lock = cp_lock_for(list->stoppers);
        cp_spin_lock(lock);
        cp_waitq_remove(list->stoppers, &list->stopper);
        cp_spin_unlock(lock);
    }
}

/* By CP_WATCH_FIRM, then by direction. */
static const struct cp_wait_kind one_kinds[2][2] = {
    {{.name = "fd input", .interruptible = true, .withdraw = withdraw_one},
     {.name = "fd output", .interruptible = true, .withdraw = withdraw_one}},
    {{.name = "fd input", .withdraw = withdraw_one},
     {.name = "fd output", .withdraw = withdraw_one}}};

/* By CP_WATCH_RESUMABLE. */
static const struct cp_wait_kind list_kinds[2] = {
    {.name = "poll", .interruptible = true, .many = true, .withdraw = withdraw_list},
    {.name = "poll",
     .interruptible = true,
     .resumable = true,
     .many = true,
     .withdraw = withdraw_list}};

/* Hold the record's lock. False if no event may come. */
CP_INLINE bool join(struct cp_env *env, const struct cp_watch *watch, struct cp_waiter *waiter) {
    struct cp_fd *record = watch->record;
    unsigned slot = cp_poller_slot(env), flags = cp_peek(&record->flags);
    bool registered = cp_poller_has(record, slot) &&
                      (flags & CP_FD_TRACKED || watch->options & CP_WATCH_AGAIN) &&
                      (flags & CP_FD_WANTS_OUT || !(watch->events & CP_OUTPUT));
    bool heard = CP_LIKELY(registered) || cp_poller_register(env, watch);
    record->last_waiter = (uint8_t)cp_poller_slot(env);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    waiter->data = (void *)(uintptr_t)(watch->events | POLLERR | POLLHUP);
    cp_waitq_push(&record->waiters, waiter);
    return heard;
}

/* Naps grow from a quarter of a millisecond to 32. */
static int64_t next_nap(uint8_t *naps) {
    *naps = (uint8_t)CP_MIN(*naps + 1, 8);
    return 125 * CP_US << *naps;
}

#define RECHECK_INTERVAL CO_MS(250)

static CP_NOINLINE int nap(struct cp_coro *co, int64_t duration, int64_t until) {
    int64_t end = cp_after(duration);
    int result = cp_wait_park(co, CP_MIN(end, until));
    return result == CP_EXPIRED && end < until ? 0 : result;
}

/* A thread with no env has no fd by which to be woken, so it blocks in poll for a nap at a time. */
static CP_NOINLINE int block(struct cp_coro *co, struct cp_watch *watch, const atomic_bool *stop,
                             int64_t until) {
    bool firm = watch->options & CP_WATCH_FIRM, deaf = watch->options & CP_WATCH_NAP;
    while (!cp_watch_closed(watch) && !(stop && atomic_load(stop))) {
        int error = firm ? 0 : cp_wait_error(co);
        if (error)
            return error;
        int64_t now = cp_now(), end = firm ? until : CP_MIN(until, co->deadline);
        if (now >= until)
            return CP_EXPIRED;
        int64_t duration = next_nap(&watch->naps);
        struct pollfd one = {.fd = watch->fd, .events = (short)watch->events};
        if (cp_sys_poll(&one, !deaf, CP_MAX(0, CP_MIN(duration, end - now)), NULL) <= 0 &&
            !(watch->options & (CP_WATCH_NAP | CP_WATCH_RECHECK)))
            continue;
        if (one.revents & (POLLRDHUP | POLLERR | POLLHUP))
            cp_fd_update(watch->record, watch->generation, CP_FD_TROUBLED, 0);
        if (one.revents == POLLERR) /* may be the error queue, which would end every poll at once */
            watch->options |= CP_WATCH_NAP;
        break;
    }
    watch->options |= CP_WATCH_AGAIN;
    return 0;
}

int cp_watch_wait(struct cp_watch *watch, int64_t until) {
    struct cp_coro *co = cp_self();
    struct cp_env *env = cp_thread.env;
    struct cp_fd *record = watch->record;
    if (CP_UNLIKELY(!env))
        return block(co, watch, NULL, until);
    cp_fd_lock(record);
    if (CP_UNLIKELY(cp_watch_closed(watch))) {
        cp_fd_unlock(record);
        return 0;
    }
    cp_wait_begin(co, &one_kinds[watch->options & CP_WATCH_FIRM][!!(watch->events & CP_OUTPUT)],
                  record);
    bool heard = join(env, watch, &co->waiter);
    cp_fd_unlock(record);
    watch->options |= CP_WATCH_AGAIN;
    if (CP_UNLIKELY(!heard || watch->options & CP_WATCH_NAP))
        return nap(co, next_nap(&watch->naps), until);
    if (CP_UNLIKELY(watch->options & CP_WATCH_RECHECK))
        return nap(co, RECHECK_INTERVAL, until);
    return CP_LIKELY(until == CO_NEVER) ? cp_wait_park_fast(co) : cp_wait_park(co, until);
}

struct cp_watch_list *cp_watch_list_create(size_t most, unsigned options) {
    struct cp_watch_list *list = NULL;
    if (most <= INT_MAX / sizeof list->items[0])
        list = cp_scratch(cp_self(), sizeof *list + most * sizeof list->items[0]);
    if (list)
        *list = (struct cp_watch_list){.options = (uint8_t)options};
    return list;
}

/* Returns false if it is time to stop. */
static bool join_stoppers(struct cp_coro *co, struct cp_watch_list *list) {
    struct cp_spinlock *lock = cp_lock_for(list->stoppers);
    list->stopper.co = co;
    cp_spin_lock(lock);
    bool waits = !cp_peek(list->stop);
    if (waits)
        cp_waitq_push(list->stoppers, &list->stopper);
    cp_spin_unlock(lock);
    return waits;
}

int cp_watch_list_wait(struct cp_watch_list *list, int64_t until) {
    struct cp_coro *co = cp_self();
    struct cp_env *env = cp_thread.env;
    if (!env && list->count == 1)
        return block(co, &list->items[0].watch, list->stop, until);
    bool heard = env && !(list->options & CP_WATCH_NAP), over = false;
    cp_wait_begin(co, &list_kinds[!!(list->options & CP_WATCH_RESUMABLE)], list);
    for (unsigned i = 0; env && i < list->count && !over; i++) {
        struct cp_watch_item *item = &list->items[i];
        item->waiter.co = co;
        cp_fd_lock(item->watch.record);
        over = cp_watch_closed(&item->watch);
        if (!over)
            heard &= join(env, &item->watch, &item->waiter);
        cp_fd_unlock(item->watch.record);
        item->watch.options |= CP_WATCH_AGAIN;
    }
    if ((over || (list->stoppers && !join_stoppers(co, list))) && cp_wait_claim(co)) {
        withdraw_list(co);
        cp_poke(&co->state, CP_RUNNING);
        return 0;
    }
    return heard ? cp_wait_park(co, until) : nap(co, next_nap(&list->naps), until);
}

static void each_waiter(struct cp_env *env, void (*visit)(struct cp_coro *co)) {
    struct cp_coro *co;
    visit(&env->thread->main);
    cds_list_for_each_entry (co, &env->coros, sibling) {
        visit(co);
    }
}

static bool waits_with(const struct cp_coro *co, void (*withdraw)(struct cp_coro *)) {
    unsigned state = cp_peek(&co->state);
    return (state == CP_WAITING || state == CP_CLAIMED) && co->kind &&
           co->kind->withdraw == withdraw;
}

static void forget(struct cp_coro *co) {
    if (waits_with(co, withdraw_one))
        co->waiter.next = NULL;
    if (waits_with(co, withdraw_list)) {
        struct cp_watch_list *list = co->object;
        for (unsigned i = 0; i < list->count; i++)
            list->items[i].waiter.next = NULL;
    }
}

void cp_watches_forget(struct cp_env *env) {
    each_waiter(env, forget);
}

static void restart(struct cp_coro *co) {
    if ((waits_with(co, withdraw_one) || waits_with(co, withdraw_list)) && cp_wait_claim(co))
        cp_wait_wake(co, 0);
}

void cp_watches_restart(struct cp_env *env) {
    each_waiter(env, restart);
}
