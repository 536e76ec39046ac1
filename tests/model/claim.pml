/* The wait claim of runtime/wait.h: two wakers on other threads against the timeout, the
 * cancellation and co_release, which act on the waiter's own. The coroutine waits twice, on two
 * objects, with the same record. Each wait must end once, and take an item only if it says so. */
#define WAITS 2

mtype = { RUNNING, READY, WAITING, CLAIMED, ITEM, GAVE_UP };
mtype state = RUNNING, result;
bool locked[WAITS], listed[WAITS];
bool timer;
byte wait, inbox, given[WAITS];

inline lock(object) { atomic { !locked[object] -> locked[object] = true } }

inline claim(won) {
#ifdef WITHOUT_COMPARE_AND_SWAP
    won = state == WAITING;
    if :: won -> state = CLAIMED :: else fi
#else
    atomic { won = state == WAITING; if :: won -> state = CLAIMED :: else fi }
#endif
}

inline make_ready() {
    assert(state == CLAIMED);
#ifndef WITHOUT_DISARMING
    timer = false;
#endif
    state = READY
}

active [2] proctype waker() {
    byte object;
    bool found, won;
    for (object : 0 .. WAITS - 1) {
        won = false;
        lock(object);
        found = listed[object];
        listed[object] = false;
#ifdef WITHOUT_LOCK_ROUND_CLAIM
        locked[object] = false;
        if :: found -> claim(won) :: else fi;
#else
        if :: found -> claim(won) :: else fi;
        locked[object] = false;
#endif
        if
        :: won -> assert(wait == object); given[object]++; result = ITEM; inbox++
        :: else
        fi
    }
}

inline give_up() {
    claim(won);
    if
    :: won ->
#ifndef WITHOUT_WITHDRAWAL
        lock(wait); listed[wait] = false; locked[wait] = false;
#endif
        result = GAVE_UP;
        make_ready()
    :: else
    fi
}

active proctype own_thread() {
    bool won, cancel;
    do
    :: wait == WAITS -> break
    :: else ->
        lock(wait); state = WAITING; listed[wait] = true; locked[wait] = false;
        assert(!timer);
        timer = true;
        cancel = true;
        do
        :: state == READY -> break
        :: state != READY && inbox -> inbox--; make_ready()
        :: state != READY && timer -> timer = false; give_up()
        :: state != READY && cancel -> cancel = false; give_up()
        od;
        state = RUNNING;
        assert(given[wait] == (result == ITEM) && !inbox);
        wait++
    od
}
