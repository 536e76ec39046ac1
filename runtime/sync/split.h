/* A long buffer that threads contend for is split: its senders and its receivers then each have a
 * lock of their own, and run side by side. An end counts the items that have passed it, and reads
 * the other's count only when it has used up the slots that it knew of.
 *
 * A split channel is open and has no waiter. Whoever would change that, or needs its `count` and
 * `head`, first rejoins it. Locks nest in this order: the channel's, the receivers', the senders'.
 */
#ifndef CP_RUNTIME_SYNC_SPLIT_H
#define CP_RUNTIME_SYNC_SPLIT_H

#include "runtime/sync/chan.h"

struct cp_split_end {
    _Alignas(CP_CACHE_LINE) struct cp_spinlock lock;
    size_t index;         /* of its next slot */
    size_t left;          /* slots that it may use without another look; 0 unless split */
    atomic_size_t passed; /* wraps around */
    struct cp_spin_history pauses;
    _Alignas(CP_CACHE_LINE) char gap[CP_CACHE_LINE]; /* CPUs fetch lines in pairs */
};

/* It follows the items. */
struct cp_split {
    struct cp_split_end ends[2];    /* receivers and senders */
    struct cp_spin_history history; /* under the channel's lock */
};

CP_INLINE struct cp_split *cp_split_of(struct co_chan *chan) {
    return (void *)((char *)chan + cp_chan_plain_bytes(chan->item_size, chan->capacity));
}

/* The memory that it needs after cp_chan_plain_bytes. */
size_t cp_split_bytes(size_t capacity, bool bulk);
void cp_split_init(struct co_chan *chan);
/* Hold the lock for these two. The first returns whether it has split the channel. */
bool cp_split_begin(struct co_chan *chan);
void cp_split_rejoin(struct co_chan *chan);
/* Without the lock, on a channel that has been seen split. False if it is full, empty or no longer
 * split. */
bool cp_split_transfer(struct co_chan *chan, void *item, bool send);

/* Takes the lock, and leaves the channel not split. */
CP_INLINE void cp_chan_lock(struct co_chan *chan) {
    cp_spin_lock(&chan->lock);
    if (CP_UNLIKELY(cp_peek(&chan->split)))
        cp_split_rejoin(chan);
}

#endif
