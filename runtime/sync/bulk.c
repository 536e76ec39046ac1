/* A buffer of large items, which are copied outside the channel's lock, so that one sender and one
 * receiver can copy at the same time. Under the lock a call books its slot and marks its end of the
 * buffer as `copying`; it clears the mark when it is done.
 *
 * A call waits before it books, never after. A queue of booked calls would move at the pace of the
 * kernel's scheduler wherever threads outnumber cores. */
#include "runtime/sync/chan.h"

#include <string.h>

/* The acquire pairs with the release in `copy`. */
static bool is_copying(const struct co_chan *chan, bool send) {
    return atomic_load_explicit(&chan->copying[send], memory_order_acquire);
}

/* Hold the lock. Would the call use the slot, or the mark, of the other end's copy? */
static bool meets_other_end(const struct co_chan *chan, bool send) {
    if (send)
        return chan->count + 1 == chan->capacity;
    return chan->count == 1 || chan->waiters[true].first;
}

void cp_bulk_await(struct co_chan *chan, bool send) {
    unsigned round = 0;
    while (is_copying(chan, send) || (is_copying(chan, !send) && meets_other_end(chan, send))) {
        cp_spin_unlock(&chan->lock);
        cp_backoff(&round);
        cp_spin_lock(&chan->lock);
    }
}

static char *book(struct co_chan *chan, bool send) {
    cp_poke(&chan->copying[send], true);
    return chan->items +
           (send ? cp_chan_book_push(chan) : cp_chan_book_pop(chan)) * chan->item_size;
}

static void copy(struct co_chan *chan, bool send, void *to, const void *from, size_t size) {
    cp_chaos_point();
    if (to)
        memcpy(to, from, size);
    atomic_store_explicit(&chan->copying[send], false, memory_order_release);
}

void cp_bulk_push(struct co_chan *chan, const void *item) {
    size_t size = chan->item_size;
    char *slot = book(chan, true);
    cp_spin_unlock(&chan->lock);
    copy(chan, true, slot, item, size);
}

void cp_bulk_pop(struct co_chan *chan, void *item, const void *refill) {
    size_t size = chan->item_size;
    char *slot = book(chan, false);
    if (refill) /* the buffer was full, so this books the same slot */
        book(chan, true);
    cp_spin_unlock(&chan->lock);
    copy(chan, false, item, slot, size);
    if (refill)
        copy(chan, true, slot, refill, size);
}

void cp_bulk_settle(struct co_chan *chan) {
    for (unsigned round = 0; is_copying(chan, false) || is_copying(chan, true);)
        cp_backoff(&round);
}
