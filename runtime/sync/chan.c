#include "runtime/sync/chan.h"

#include "runtime/memory.h"
#include "runtime/switch.h"
#include "runtime/sync/split.h"

/* Smaller items are copied sooner than the threads could agree to overlap. */
enum { BULK_ITEM = 3072 };
enum { TAKEN_AHEAD = 64 }; /* slots */

static size_t chan_bytes(const struct co_chan *chan) {
    return cp_chan_plain_bytes(chan->item_size, chan->capacity) +
           cp_split_bytes(chan->capacity, chan->bulk);
}

int co_chan_create(co_chan_t **chan, size_t item_size, size_t capacity) {
    struct co_chan header = {
        .bulk = item_size >= BULK_ITEM && capacity, .item_size = item_size, .capacity = capacity};
    size_t bytes = 0;
    if (!chan)
        return -EINVAL;
    *chan = NULL;
    if (__builtin_mul_overflow(item_size, CP_MAX(capacity, 1U), &bytes) ||
        bytes > PTRDIFF_MAX - 2 * CP_CACHE_LINE - cp_split_bytes(capacity, header.bulk))
        return -EINVAL;
    if (!(*chan = cp_alloc(chan_bytes(&header))))
        return -ENOMEM;
    **chan = header;
    cp_split_init(*chan);
    return 0;
}

/* The steps below are compiled twice. With `near` NULL they handle anything. Otherwise it is the
 * caller's env, items are one word, and the first waiter, if any, is near: they then make no call.
 */

CP_INLINE size_t item_size(const struct co_chan *chan, const struct cp_env *near) {
    return near ? sizeof(void *) : chan->item_size;
}

/* A receiver on another core had the free slots last. Each push would wait for its cache line at
 * the next lock; writes in a row take several back side by side, as a prefetch does not. */
CP_INLINE void take_lines_ahead(struct co_chan *chan, size_t index, size_t size) {
    if (CP_LIKELY(index % TAKEN_AHEAD) || size > CP_CACHE_LINE)
        return;
    size_t room = chan->capacity - CP_MAX(chan->count, index + 1);
    size_t bytes = CP_MIN(room, (size_t)TAKEN_AHEAD) * size;
    for (size_t offset = 0; offset < bytes; offset += CP_CACHE_LINE)
        ((volatile char *)chan->items)[(index + 1) * size + offset] = 0;
}

/* These two release the lock. */

CP_INLINE void buffer_push(struct co_chan *chan, const void *item, const struct cp_env *near) {
    size_t size = item_size(chan, near);
    if (!near && chan->bulk) {
        cp_bulk_push(chan, item);
        return;
    }
    size_t index = cp_chan_book_push(chan);
    cp_chan_copy(chan->items + index * size, item, size);
    take_lines_ahead(chan, index, size);
    cp_spin_unlock(&chan->lock);
}

/* A waiting sender's item takes the place. */
CP_INLINE void buffer_pop(struct co_chan *chan, void *item, const struct cp_waiter *sender,
                          const struct cp_env *near) {
    size_t size = item_size(chan, near);
    if (!near && chan->bulk) {
        cp_bulk_pop(chan, item, sender ? sender->data : NULL);
        return;
    }
    cp_chan_copy(item, chan->items + cp_chan_book_pop(chan) * size, size);
    if (sender)
        cp_chan_copy(chan->items + cp_chan_book_push(chan) * size, sender->data, size);
    cp_spin_unlock(&chan->lock);
}

CP_INLINE struct cp_waiter *claim(struct co_chan *chan, bool sender, const struct cp_env *near) {
    for (struct cp_waiter *waiter; (waiter = chan->waiters[sender].first); chan->strays++) {
        cp_waitq_unlink(&chan->waiters[sender], waiter);
        if (near)
            return waiter;
        if (cp_wait_claim(waiter->co))
            return waiter;
    }
    return NULL;
}

CP_INLINE void wake(struct cp_waiter *waiter, bool closed, struct cp_env *near) {
    if (near) {
        cp_wait_wake_near(waiter, 0);
    } else if (waiter == &waiter->co->waiter) {
        cp_wait_wake(waiter->co, closed ? -EPIPE : 0);
    } else {
        struct cp_chan_case *chosen = caa_container_of(waiter, struct cp_chan_case, waiter);
        chosen->chan = NULL;
        cp_wait_wake(waiter->co, cp_case_result(chosen->index, closed));
    }
}

/* These two are called with the lock held, and release it unless they return -EAGAIN. */

CP_INLINE int send_locked(struct co_chan *chan, const void *item, struct cp_env *near) {
    size_t size = item_size(chan, near);
    if (!near && chan->bulk)
        cp_bulk_await(chan, true);
    struct cp_waiter *receiver = claim(chan, false, near);
    if (receiver) {
        cp_spin_unlock(&chan->lock);
        if (!near && size == sizeof(void *) && receiver == &receiver->co->waiter &&
            receiver->data) {
            cp_wait_wake_with(receiver->co, item);
            return 0;
        }
        cp_chan_copy(receiver->data, item, size);
        wake(receiver, false, near);
        return 0;
    }
    if (CP_UNLIKELY(chan->closed)) {
        cp_spin_unlock(&chan->lock);
        return -EPIPE;
    }
    if (chan->count == chan->capacity)
        return -EAGAIN;
    buffer_push(chan, item, near);
    return 0;
}

CP_INLINE int receive_locked(struct co_chan *chan, void *item, struct cp_env *near) {
    size_t size = item_size(chan, near);
    if (!near && chan->bulk)
        cp_bulk_await(chan, false);
    struct cp_waiter *sender = claim(chan, true, near);
    if (chan->count) {
        buffer_pop(chan, item, sender, near);
    } else if (sender) {
        cp_spin_unlock(&chan->lock);
        cp_chan_copy(item, sender->data, size);
    } else if (CP_UNLIKELY(chan->closed)) {
        cp_spin_unlock(&chan->lock);
        return -EPIPE;
    } else {
        return -EAGAIN;
    }
    if (sender)
        wake(sender, false, near);
    return 0;
}

CP_INLINE bool valid(const struct co_chan *chan, bool send, const void *item) {
    return chan && (!send || item || !chan->item_size);
}

/* These two return whether a split channel has taken or given the item. If not, they leave the lock
 * held and the channel not split. */

static CP_NOINLINE bool pass_split_locked(struct co_chan *chan, void *item, bool send) {
    cp_spin_unlock(&chan->lock);
    cp_self()->flags |= CP_STREAMS;
    if (cp_split_transfer(chan, item, send))
        return true;
    cp_chan_lock(chan);
    return false;
}

CP_INLINE bool pass_split_or_lock(struct co_chan *chan, void *item, bool send) {
    struct cp_coro *co = cp_thread.current;
    /* For other callers, a look before the lock would fetch the cache line twice. */
    if (co && co->flags & CP_STREAMS) {
        if (CP_LIKELY(cp_peek(&chan->split))) {
            if (CP_LIKELY(cp_split_transfer(chan, item, send)))
                return true;
            cp_chan_lock(chan);
            return false;
        }
        if (co->credit == CP_CREDIT) /* only now and then, as it may use other channels too */
            co->flags &= (uint16_t)~CP_STREAMS;
    }
    bool contended = !cp_spin_trylock(&chan->lock);
    if (contended) /* with no buffer, the holder is about to wait for us: no long pause */
        cp_spin_lock_contended(&chan->lock, chan->capacity ? CP_LONG_PAUSE : 0);
    return CP_UNLIKELY(cp_peek(&chan->split) || (contended && cp_split_begin(chan))) &&
           pass_split_locked(chan, item, send);
}

CP_INLINE int try_now(struct co_chan *chan, bool send, void *item) {
    if (CP_UNLIKELY(!valid(chan, send, item)))
        return -EINVAL;
    if (pass_split_or_lock(chan, item, send))
        return 0;
    int result = send ? send_locked(chan, item, NULL) : receive_locked(chan, item, NULL);
    if (result == -EAGAIN)
        cp_spin_unlock(&chan->lock);
    return result;
}

/* A sender's item is only read. */
static void *writable(const void *item) {
    return (void *)(uintptr_t)item; // NOLINT(performance-no-int-to-ptr)
}

int co_chan_try_send(co_chan_t *chan, const void *item) {
    return try_now(chan, true, writable(item));
}

int co_chan_try_recv(co_chan_t *chan, void *item) {
    return try_now(chan, false, item);
}

static void unlock_or_destroy(struct co_chan *chan) {
    bool unused = chan->freed && !chan->strays;
    cp_spin_unlock(&chan->lock);
    if (unused && chan->bulk)
        cp_bulk_settle(chan);
    if (unused)
        cp_free(chan, chan_bytes(chan));
}

void cp_chan_withdraw(struct co_chan *chan, bool send, struct cp_waiter *waiter) {
    cp_chan_lock(chan);
    if (!cp_waitq_remove(&chan->waiters[send], waiter))
        chan->strays--;
    unlock_or_destroy(chan);
}

static void withdraw_receiver(struct cp_coro *co) {
    cp_chan_withdraw(co->object, false, &co->waiter);
}

static void withdraw_sender(struct cp_coro *co) {
    cp_chan_withdraw(co->object, true, &co->waiter);
}

static const struct cp_wait_kind kinds[2] = {
    {.name = "channel receive",
     .interruptible = true,
     .lingers = true,
     .withdraw = withdraw_receiver},
    {.name = "channel send", .interruptible = true, .lingers = true, .withdraw = withdraw_sender}};

CP_INLINE int transfer_locked(struct cp_coro *co, struct co_chan *chan, bool send, void *item,
                              struct cp_env *near) {
    int result = send ? send_locked(chan, item, near) : receive_locked(chan, item, near);
    if (result != -EAGAIN)
        return result;
    cp_wait_begin(co, &kinds[send], chan);
    co->waiter.data = item;
    if (send && item_size(chan, near) == sizeof co->word) /* where the receiver looks anyway */
        co->waiter.data = memcpy(&co->word, item, sizeof co->word);
    cp_waitq_push(&chan->waiters[send], &co->waiter);
    cp_spin_unlock(&chan->lock);
    return cp_wait_park_fast(co);
}

static CP_NOINLINE int transfer_any_locked(struct co_chan *chan, void *item, bool send) {
    return transfer_locked(cp_thread.current, chan, send, item, NULL);
}

static CP_NOINLINE int transfer_split_locked(struct co_chan *chan, void *item, bool send) {
    return pass_split_locked(chan, item, send) ? 0 : transfer_any_locked(chan, item, send);
}

static CP_NOINLINE int transfer_any(struct co_chan *chan, void *item, bool send) {
    return pass_split_or_lock(chan, item, send) ? 0 : transfer_any_locked(chan, item, send);
}

/* The other side cannot reach an item on a share stack, so it gets a copy. */
static CP_NOINLINE int transfer_by_copy(struct co_chan *chan, bool send, void *item) {
    int result = send ? co_chan_try_send(chan, item) : co_chan_try_recv(chan, item);
    if (result != -EAGAIN)
        return result;
    size_t size = chan->item_size;
    void *copy = cp_scratch(cp_thread.current, size);
    if (!copy)
        return -ENOMEM;
    if (send)
        cp_chan_copy(copy, item, size);
    result = transfer_any(chan, copy, send);
    if (!send && !result)
        cp_chan_copy(item, copy, size);
    return result;
}

static CP_NOINLINE int transfer_carefully(struct co_chan *chan, void *item, bool send) {
    struct cp_coro *co = cp_self();
    if (!valid(chan, send, item))
        return -EINVAL;
    int error = cp_wait_tick(co, true);
    if (error)
        return error;
    if (chan->item_size && cp_on_share_stack(co, item))
        return transfer_by_copy(chan, send, item);
    return transfer_any(chan, item, send);
}

CP_INLINE int call(struct co_chan *chan, bool send, void *item) {
    struct cp_env *env = cp_thread.env;
    struct cp_coro *co = cp_thread.current;
    if (CP_UNLIKELY(!env) || CP_UNLIKELY(!chan) || CP_UNLIKELY(!item) ||
        CP_UNLIKELY(co->credit == 1) || CP_UNLIKELY(co->flags & (CP_SHARED | CP_STREAMS)))
        return transfer_carefully(chan, item, send);
    co->credit--;
    if (CP_UNLIKELY(!cp_spin_trylock(&chan->lock)))
        return transfer_any(chan, item, send);
    if (CP_UNLIKELY(cp_peek(&chan->split)))
        return transfer_split_locked(chan, item, send);
    struct cp_waiter *other = chan->waiters[!send].first;
    if (other)
        cp_waiter_prefetch(other);
    if (chan->item_size != sizeof(void *) || (other && !cp_wait_is_near(env, other)))
        return transfer_any_locked(chan, item, send);
    return transfer_locked(co, chan, send, item, env);
}

int co_chan_send(co_chan_t *chan, const void *item) {
    return call(chan, true, writable(item));
}

int co_chan_recv(co_chan_t *chan, void *item) {
    return call(chan, false, item);
}

static void shut(struct co_chan *chan, bool free_it) {
    struct cp_waiter *first = NULL;
    struct cp_waiter **link = &first;
    cp_chan_lock(chan);
    chan->closed = true;
    chan->freed = free_it;
    for (int side = 0; side < 2; side++)
        while ((*link = claim(chan, side, NULL)))
            link = &(*link)->prev;
    unlock_or_destroy(chan);
    for (struct cp_waiter *next; first; first = next) {
        next = first->prev;
        wake(first, true, NULL);
    }
}

void co_chan_close(co_chan_t *chan) {
    if (chan)
        shut(chan, false);
}

void co_chan_free(co_chan_t *chan) {
    if (chan)
        shut(chan, true);
}
