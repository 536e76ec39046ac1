/* An env closes (runtime/env.c) while a sender finds it by id (cp_env_send) and a waker ends the
 * wait of one of its coroutines (cp_wait_wake). What was accepted is delivered, and no one touches
 * the env once it is freed. A grace period waits for the read sections that were open at its start.
 */
#define SENDERS 2

mtype = { WAITING, CLAIMED, DONE };
mtype state = WAITING;
bool published = true, freed;
byte reading, awaited; /* a bit for each thread */
byte accepted, delivered, messages;
bool wake;

inline enter() { reading = reading | 1 << _pid }
inline leave() { d_step { reading = reading & ~(1 << _pid); awaited = awaited & reading } }
inline synchronize() { awaited = reading; awaited == 0 }
inline touch() { assert(!freed) }

active [SENDERS] proctype sender() {
    enter();
    if
    :: published -> touch(); messages++; accepted++; touch() /* the ring */
    :: else
    fi;
    leave()
}

active proctype waker() {
    if
    :: atomic { state == WAITING -> state = CLAIMED };
#ifndef WITHOUT_WAKER_READ_SECTION
        enter();
#endif
        touch(); wake = true; touch();
        leave()
    :: else
    fi
}

inline receive() {
    d_step {
        delivered = delivered + messages; messages = 0;
        if :: wake -> wake = false; state = DONE :: else fi
    }
}

active proctype closer() {
    published = false;
#ifndef WITHOUT_FIRST_GRACE_PERIOD
    synchronize();
#endif
    receive();

    /* cp_wait_abandon */
    atomic { if :: state == WAITING -> state = DONE :: else fi };
#ifndef WITHOUT_AWAITING_THE_WAKE
    if :: state == CLAIMED -> wake; receive() :: else fi;
#endif

#ifndef WITHOUT_SECOND_GRACE_PERIOD
    synchronize();
#endif
    freed = true;
    timeout -> assert(delivered == accepted)
}
