/* The copies of runtime/sync/bulk.c, outside the channel's lock: two senders, which may park on a
 * full buffer, two receivers, which may refill it from a parked sender, and co_chan_free. No two
 * copies may share a slot, items must come out once and in the order they were booked, and no copy
 * may outlast the memory. What a call does under the lock is one step, since a mark can only fall
 * meanwhile. */
#define OUT 0
#define IN 1
#define SENDS 3 /* by each sender */
#define RECEIVES 3

byte capacity, count, head, slots[3], pushed, popped, parked;
bool copying[2], in_use[3], closed, freed;

#ifdef WITHOUT_ONE_SENDER_AT_A_TIME
#define OTHER_SENDER false
#else
#define OTHER_SENDER copying[IN]
#endif

#ifdef WITHOUT_ONE_RECEIVER_AT_A_TIME
#define OTHER_RECEIVER false
#else
#define OTHER_RECEIVER copying[OUT]
#endif

#ifdef WITHOUT_WAIT_FOR_LAST_SLOT
#define LAST_SLOT false
#else
#define LAST_SLOT (count + 1 == capacity)
#endif

#ifdef WITHOUT_WAIT_FOR_ONLY_ITEM
#define ONLY_ITEM false
#else
#define ONLY_ITEM (count == 1)
#endif

#ifdef WITHOUT_WAIT_BEFORE_REFILL
#define REFILLS false
#else
#define REFILLS (parked > 0)
#endif

inline book_push() {
    copying[IN] = true;
    slot = (head + count) % capacity;
    count++;
    pushed++;
    item = pushed
}

inline begin_copy() { atomic { assert(!freed && !in_use[slot]); in_use[slot] = true } }

inline copy_in() {
    begin_copy();
    atomic { assert(!slots[slot]); slots[slot] = item; in_use[slot] = false };
    atomic { assert(!freed); copying[IN] = false; slot = 0; item = 0 }
}

/* A select joins the queue without a look at the marks. A parked sender may give up. */
proctype sender() {
    byte slot, item, left = SENDS;
end:
    do
    :: atomic {
           left && !closed && count < capacity && !OTHER_SENDER && !(copying[OUT] && LAST_SLOT) ->
           assert(!parked);
           left--;
           book_push()
       };
       copy_in()
    :: atomic { left && !closed && count == capacity -> left--; parked++ }
    :: atomic { parked -> parked-- }
    od
}

proctype receiver() {
    byte slot, item, wanted, left = RECEIVES;
end:
    do
    :: atomic {
           left && !closed && count && !OTHER_RECEIVER &&
               !(copying[IN] && (ONLY_ITEM || REFILLS)) ->
           left--;
           copying[OUT] = true;
           slot = head;
           head = (head + 1) % capacity;
           count--;
           popped++;
           wanted = popped;
           if
           :: parked ->
               parked--;
               book_push();
               assert((slot + 1) % capacity == head);
#ifdef WITHOUT_MARK_FOR_REFILL
               copying[IN] = false
#endif
           :: else
           fi
       };
       begin_copy();
       atomic { assert(slots[slot] == wanted); slots[slot] = 0; in_use[slot] = false; wanted = 0 };
       atomic { assert(!freed); copying[OUT] = false };
       if :: item -> copy_in() :: else -> slot = 0 fi
    od
}

/* Frees the channel at any moment at which no call has yet to take the lock. */
init {
    atomic {
        select (capacity : 1 .. 3);
        run sender(); run sender(); run receiver(); run receiver()
    };
    atomic { closed = true; parked = 0 };
#ifndef WITHOUT_SETTLING_OUT
    !copying[OUT];
#endif
#ifndef WITHOUT_SETTLING_IN
    !copying[IN];
#endif
    freed = true
}
