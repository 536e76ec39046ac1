/* runtime/sync/split.c: two senders, a receiver, co_chan_close and co_chan_free. Items must come
 * out once and in order, nobody may be told "full" or "empty" wrongly or wait on a split channel,
 * and no call that has moved an item may outlast the memory. Any call may find the lock contended,
 * and any may have seen the channel split. */
#define OUT 0
#define IN 1
#define CAPACITY 2

byte count, head, slots[CAPACITY], index[2], left[2], passed[2];
byte pushed, popped, waiters, yet_to_move;
bool held, end_held[2], split, closed, freed;

inline lock(it) { atomic { !it -> it = true } }

inline push(slot) { assert(!closed && !slots[slot]); pushed++; slots[slot] = pushed }
inline pop(slot) { popped++; assert(slots[slot] == popped); slots[slot] = 0 }

inline rejoin() {
    if
    :: split ->
#ifndef WITHOUT_RECEIVERS_LOCK
        lock(end_held[OUT]);
#endif
#ifndef WITHOUT_SENDERS_LOCK
        lock(end_held[IN]);
#endif
        atomic { head = index[OUT]; count = passed[IN] - passed[OUT] };
#ifndef WITHOUT_FORGETTING_SLOTS
        atomic { left[OUT] = 0; left[IN] = 0 };
#endif
        split = false;
#ifndef WITHOUT_SENDERS_LOCK
        end_held[IN] = false;
#endif
#ifndef WITHOUT_RECEIVERS_LOCK
        end_held[OUT] = false;
#endif
    :: else
    fi
}

#ifdef WITHOUT_CHECK_FOR_WAITERS
#define MAY_SPLIT !closed
#elif defined WITHOUT_CHECK_FOR_CLOSE
#define MAY_SPLIT !waiters
#else
#define MAY_SPLIT (!closed && !waiters)
#endif

#ifdef WITHOUT_SECOND_LOOK_AT_SPLIT
#define STILL_SPLIT true
#else
#define STILL_SPLIT split
#endif

inline begin() {
    lock(end_held[OUT]);
    lock(end_held[IN]);
    atomic {
        index[OUT] = head;
        index[IN] = (head + count) % CAPACITY;
        passed[OUT] = 0;
        passed[IN] = count;
        split = true
    };
    end_held[IN] = false;
    end_held[OUT] = false
}

inline move(slot) { if :: send -> push(slot) :: else -> pop(slot) fi; done = true; yet_to_move-- }

inline transfer() {
    lock(end_held[send]);
    if
    :: !left[send] && STILL_SPLIT -> left[send] = passed[!send] + send * CAPACITY - passed[send]
    :: else
    fi;
    if
    :: left[send] ->
#ifdef WITHOUT_COPY_BEFORE_COUNT
        passed[send]++;
#endif
        atomic { move(index[send]); index[send] = (index[send] + 1) % CAPACITY; left[send]-- };
#ifndef WITHOUT_COPY_BEFORE_COUNT
        passed[send]++
#endif
    :: else
    fi;
    atomic { assert(!freed); end_held[send] = false }
}

/* A call that would wait only notes that it does, until the next call under the lock. */
proctype caller(bool send; byte calls) {
    bool done;
    do
    :: calls ->
        calls--;
        if
        :: split -> transfer()
        :: lock(held);
           if :: !split && MAY_SPLIT -> begin() :: skip fi;
           if :: split -> held = false; transfer() :: else -> goto plain fi
        fi;
        if
        :: !done ->
            lock(held);
            rejoin();
plain:      atomic {
                assert(count == pushed - popped);
                waiters = 0;
                if
                :: send && !closed && count < CAPACITY -> move((head + count) % CAPACITY); count++
                :: !send && count -> move(head); head = (head + 1) % CAPACITY; count--
                :: else -> waiters = !closed; yet_to_move--
                fi
            };
            atomic { assert(!freed); held = false }
        :: else
        fi;
        atomic { assert(!(split && waiters)); done = false }
    :: else -> break
    od
}

/* Closes the channel at any moment, and frees it once every call has taken effect. */
init {
    atomic { yet_to_move = 6; run caller(true, 2); run caller(true, 1); run caller(false, 3) };
    if
    :: lock(held); rejoin(); closed = true; held = false
    :: skip
    fi;
    !yet_to_move;
    lock(held);
    rejoin();
    freed = true
}
