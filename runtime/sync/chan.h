/* A channel's insides, for the files of this folder. `lock` guards all of it. */
#ifndef CP_RUNTIME_SYNC_CHAN_H
#define CP_RUNTIME_SYNC_CHAN_H

#include "runtime/spinlock.h"
#include "runtime/wait.h"

#include <string.h>

struct co_chan {
    struct cp_spinlock lock;
    bool closed;
    bool freed;        /* by the program; the last stray frees the memory */
    bool bulk;         /* its buffer is bulk.c's */
    atomic_bool split; /* its buffer is split.c's for now: `count` and `head` are out of date */
    unsigned strays; /* waiters that a waker took out and lost: they will still come to withdraw */
    atomic_bool copying[2]; /* out and in; cleared without the lock */
    size_t item_size;
    size_t capacity;
    size_t count;
    size_t head;                /* the index of the oldest item */
    struct cp_waitq waiters[2]; /* receivers and senders; `data` is the item */
    char items[];
};

/* Whole cache lines, so that the lock shares none with a neighbour. */
CP_INLINE size_t cp_chan_plain_bytes(size_t item_size, size_t capacity) {
    size_t bytes = sizeof(struct co_chan) + item_size * capacity;
    return (bytes + CP_CACHE_LINE - 1) / CP_CACHE_LINE * CP_CACHE_LINE;
}

/* A receiver that gives NULL drops the item. */
CP_INLINE void cp_chan_copy(void *to, const void *from, size_t size) {
    if (CP_UNLIKELY(!to))
        return;
    if (size == sizeof(void *))
        memcpy(to, from, sizeof(void *));
    else if (size)
        memcpy(to, from, size);
}

/* These four return the index of a slot. */

CP_INLINE size_t cp_chan_next(const struct co_chan *chan, size_t index) {
    return index + 1 == chan->capacity ? 0 : index + 1;
}

CP_INLINE size_t cp_chan_tail(const struct co_chan *chan) {
    size_t room = chan->capacity - chan->head;
    return chan->count < room ? chan->head + chan->count : chan->count - room;
}

CP_INLINE size_t cp_chan_book_push(struct co_chan *chan) {
    size_t index = cp_chan_tail(chan);
    chan->count++;
    return index;
}

CP_INLINE size_t cp_chan_book_pop(struct co_chan *chan) {
    size_t index = chan->head;
    chan->head = cp_chan_next(chan, index);
    chan->count--;
    return index;
}

/* A select's place in one channel. */
struct cp_chan_case {
    struct cp_waiter waiter;
    struct co_chan *chan; /* NULL once it is out of the channel for good */
    size_t copied;        /* the size of the item, if `data` is a copy of it */
    int index;
    bool send;
};

/* A woken select's result: the case's index, and whether it was a close. */
static inline int cp_case_result(int index, bool closed) {
    return 2 * index + closed;
}

void cp_chan_withdraw(struct co_chan *chan, bool send, struct cp_waiter *waiter);

/* bulk.c */

/* Called with the lock held, which it may give up meanwhile. Returns once a copy can begin. */
void cp_bulk_await(struct co_chan *chan, bool send);
/* One of these follows, or none. They release the lock. */
void cp_bulk_push(struct co_chan *chan, const void *item);
/* Then pushes `refill`, unless it is NULL. */
void cp_bulk_pop(struct co_chan *chan, void *item, const void *refill);
/* Waits for the copies in progress, once no more can begin. */
void cp_bulk_settle(struct co_chan *chan);

#endif
