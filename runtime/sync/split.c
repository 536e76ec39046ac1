#include "runtime/sync/split.h"

#include "runtime/env.h"
#include "runtime/settings.h"

enum {
    SHORTEST = 64,  /* capacity */
    GOOD_RUN = 128, /* slots from one look */
    GOOD_GAIN = 8   /* slots from one pause */
};

static bool can_split(size_t capacity, bool bulk) {
    return capacity >= SHORTEST && !bulk;
}

size_t cp_split_bytes(size_t capacity, bool bulk) {
    return can_split(capacity, bulk) ? sizeof(struct cp_split) : 0;
}

void cp_split_init(struct co_chan *chan) {
    if (can_split(chan->capacity, chan->bulk))
        *cp_split_of(chan) = (struct cp_split){0};
}

static void lock_ends(struct cp_split_end *ends) {
    cp_spin_lock(&ends[false].lock);
    cp_spin_lock(&ends[true].lock);
}

static void unlock_ends(struct cp_split_end *ends) {
    cp_spin_unlock(&ends[true].lock);
    cp_spin_unlock(&ends[false].lock);
}

bool cp_split_begin(struct co_chan *chan) {
    if (!can_split(chan->capacity, chan->bulk) || chan->closed || chan->waiters[false].first ||
        chan->waiters[true].first || !cp_spin_worthwhile(&cp_split_of(chan)->history))
        return false;
    struct cp_split_end *ends = cp_split_of(chan)->ends;
    lock_ends(ends);
    ends[false].index = chan->head;
    ends[true].index = cp_chan_tail(chan);
    cp_poke(&ends[false].passed, 0);
    cp_poke(&ends[true].passed, chan->count);
    cp_poke(&chan->split, true);
    unlock_ends(ends);
    return true;
}

void cp_split_rejoin(struct co_chan *chan) {
    struct cp_split *split = cp_split_of(chan);
    struct cp_split_end *ends = split->ends;
    lock_ends(ends);
    size_t received = cp_peek(&ends[false].passed), sent = cp_peek(&ends[true].passed);
    cp_spin_record(&split->history, CP_MIN(received, sent - chan->count) >= SHORTEST);
    chan->head = ends[false].index;
    chan->count = sent - received;
    ends[false].left = ends[true].left = 0;
    cp_poke(&chan->split, false);
    unlock_ends(ends);
}

/* The acquire of the other end's count pairs with the release in cp_split_transfer. Without it a
 * receiver could copy an item before it is there, or a sender overwrite one that is being read. */
static size_t usable(const struct co_chan *chan, struct cp_split_end *ends, bool send) {
    size_t other = atomic_load_explicit(&ends[!send].passed, memory_order_acquire);
    return other - cp_peek(&ends[send].passed) + (send ? chan->capacity : 0);
}

/* Only a thread with nothing else to run does. */
static bool may_pause(void) {
    const struct cp_env *env = cp_thread.env;
    if (!env)
        return cp_setting(CP_SET_SPIN_US) > 0;
    return env->spin_ns && !cp_thread.ready.first && !env->tasks_waiting;
}

/* Each look takes a cache line from the other end, so one that closely follows a fast end drops
 * back. */
static CP_NOINLINE size_t look(const struct co_chan *chan, struct cp_split_end *ends, bool send) {
    if (!cp_peek(&chan->split))
        return 0;
    size_t slots = usable(chan, ends, send);
    if (slots >= CP_MIN(chan->capacity / 4, (size_t)GOOD_RUN) ||
        !cp_spin_worthwhile(&ends[send].pauses) || !may_pause())
        return slots;
    cp_backoff(&(unsigned){CP_LONG_PAUSE});
    size_t more = usable(chan, ends, send);
    cp_spin_record(&ends[send].pauses, more - slots >= GOOD_GAIN);
    return more;
}

bool cp_split_transfer(struct co_chan *chan, void *item, bool send) {
    struct cp_split_end *ends = cp_split_of(chan)->ends, *end = &ends[send];
    cp_chaos_point();
    cp_spin_lock(&end->lock);
    bool can = CP_LIKELY(end->left) || (end->left = look(chan, ends, send));
    if (CP_LIKELY(can)) {
        char *slot = chan->items + end->index * chan->item_size;
        cp_chan_copy(send ? slot : item, send ? item : slot, chan->item_size);
        end->index = cp_chan_next(chan, end->index);
        end->left--;
        atomic_store_explicit(&end->passed, cp_peek(&end->passed) + 1, memory_order_release);
        cp_chaos_point();
    }
    cp_spin_unlock(&end->lock);
    return can;
}
