/* A long buffer that threads contend for is split: its senders and its receivers then each have a
 * lock of their own, and run side by side. An end counts the items that have passed it, and reads
 * the other's count only when it has used up the slots that it knew of.
 *
 * A split channel is open and has no waiter. Whoever would change that, or needs its `count` and
 * `head`, first rejoins it. Locks nest in this order: the channel's, the receivers', the senders'.
 */
#include "runtime/sync/chan.h"

#include "runtime/env.h"

enum {
    SHORTEST = 64, /* capacity */
    GOOD_RUN = 128,
    APART = 2 * CP_CACHE_LINE /* CPUs fetch lines in pairs */
};

struct end {
    _Alignas(CP_CACHE_LINE) struct cp_spinlock lock;
    size_t index;         /* of its next slot */
    size_t left;          /* slots that it may use without another look; 0 unless split */
    atomic_size_t passed; /* wraps around */
    char gap[APART - 4 * sizeof(size_t)];
};

/* It follows the items. */
struct split {
    struct end ends[2];             /* receivers and senders */
    struct cp_spin_history history; /* under the channel's lock */
};

static bool can_split(size_t capacity, bool bulk) {
    return capacity >= SHORTEST && !bulk;
}

static struct split *split_of(struct co_chan *chan) {
    return (void *)((char *)chan + cp_chan_plain_bytes(chan->item_size, chan->capacity));
}

size_t cp_split_bytes(size_t capacity, bool bulk) {
    return can_split(capacity, bulk) ? sizeof(struct split) : 0;
}

void cp_split_init(struct co_chan *chan) {
    if (can_split(chan->capacity, chan->bulk))
        *split_of(chan) = (struct split){0};
}

static void lock_ends(struct end *ends) {
    cp_spin_lock(&ends[false].lock);
    cp_spin_lock(&ends[true].lock);
}

static void unlock_ends(struct end *ends) {
    cp_spin_unlock(&ends[true].lock);
    cp_spin_unlock(&ends[false].lock);
}

bool cp_split_begin(struct co_chan *chan) {
    if (!can_split(chan->capacity, chan->bulk) || chan->closed || chan->waiters[false].first ||
        chan->waiters[true].first || !cp_spin_worthwhile(&split_of(chan)->history))
        return false;
    struct end *ends = split_of(chan)->ends;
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
    struct split *split = split_of(chan);
    struct end *ends = split->ends;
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
static size_t usable(const struct co_chan *chan, struct end *ends, bool send) {
    size_t other = atomic_load_explicit(&ends[!send].passed, memory_order_acquire);
    return other - cp_peek(&ends[send].passed) + (send ? chan->capacity : 0);
}

/* Only a thread with nothing else to run does. The turn pays, so its timers and fds keep time. */
static bool may_pause(void) {
    const struct cp_env *env = cp_thread.env;
    if (!env)
        return true;
    if (cp_thread.ready.first || env->tasks_waiting || !env->spin_ns || cp_thread.budget <= 0)
        return false;
    cp_thread.budget--;
    return true;
}

/* Each look takes a cache line from the other end, so one that follows closely drops back. */
static CP_NOINLINE size_t look(const struct co_chan *chan, struct end *ends, bool send) {
    if (!cp_peek(&chan->split))
        return 0;
    size_t slots = usable(chan, ends, send);
    if (slots >= CP_MIN(chan->capacity / 4, (size_t)GOOD_RUN) || !may_pause())
        return slots;
    cp_backoff(&(unsigned){CP_LONG_PAUSE});
    return usable(chan, ends, send);
}

bool cp_split_transfer(struct co_chan *chan, void *item, bool send) {
    struct end *ends = split_of(chan)->ends, *end = &ends[send];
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
