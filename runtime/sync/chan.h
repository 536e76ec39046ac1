/* A channel's insides, for chan.c and select.c. `lock` guards all of it. */
#ifndef CP_RUNTIME_SYNC_CHAN_H
#define CP_RUNTIME_SYNC_CHAN_H

#include "runtime/spinlock.h"
#include "runtime/wait.h"

struct co_chan {
    struct cp_spinlock lock;
    bool closed;
    bool freed;      /* by the program; the last stray frees the memory */
    unsigned strays; /* waiters that a waker took out and lost: they will still come to withdraw */
    size_t item_size;
    size_t capacity;
    size_t count;
    size_t head;                /* the index of the oldest item */
    struct cp_waitq waiters[2]; /* receivers and senders; `data` is the item */
    char items[];
};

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

#endif
