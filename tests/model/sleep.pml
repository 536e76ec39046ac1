/* Sleep against wake: cp_env_post and cp_env_ring against doze() in runtime/idle.c.
 *
 * The loop's store of `doze` waits in a store buffer until its fence. A sender's enqueue has the
 * two steps of wfcq's, and the eventfd is edge-triggered. A lost wake-up leaves the loop blocked. */
#define SENDERS 3

mtype = { AWAKE, ASLEEP, RUNG };
mtype doze = AWAKE;
bool buffered; /* the loop has stored ASLEEP, and no one else can see it yet */
bool edge;     /* the eventfd has been written since the last poll */
byte queued, linked, delivered;

inline drain() {
    atomic { if :: buffered -> doze = ASLEEP; buffered = false :: else fi }
}

active proctype store_buffer() {
end: do :: atomic { buffered -> doze = ASLEEP; buffered = false } od
}

inline ring() {
    if
    :: doze == ASLEEP ->
        atomic { if :: doze == ASLEEP -> doze = RUNG; won = true :: else fi };
        if :: won -> edge = true :: else fi
    :: else
    fi
}

active [SENDERS] proctype sender() {
    bool won;
#ifdef WITHOUT_POST_BEFORE_RING
    ring(); queued++; linked++
#else
    queued++; linked++; ring()
#endif
}

/* A message behind one that is half way through cannot be had yet. */
inline receive() {
    atomic { if :: linked == queued -> delivered = linked :: linked != queued fi }
}

active proctype loop() {
    do
    :: delivered == SENDERS -> break
    :: else ->
        buffered = true;
#ifndef WITHOUT_FENCE
        drain();
#endif
        if
#ifndef WITHOUT_SECOND_LOOK
        :: queued != delivered
#endif
        :: else -> drain(); atomic { edge -> edge = false }
        fi;
        atomic { buffered = false; doze = AWAKE };
        receive()
    od
}
