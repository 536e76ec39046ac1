/* A waiter that lingers, in runtime/linger.c, against a waker on another thread that has claimed it
 * and has a word for it. The wait must end once, by one of the two ways, with the word in place. */
mtype = { STALE, LINGERING, HAS_WORD, DONE };
mtype result = STALE;
bool carried, copied; /* the word is in the record; it is where the waiter wants it */
byte posted;

active proctype waker() {
    mtype old;
    if
    :: result == LINGERING ->
        carried = true;
#ifdef WITHOUT_WAKERS_COMPARE
        old = LINGERING; result = HAS_WORD
#else
        atomic { old = result; if :: old == LINGERING -> result = HAS_WORD :: else fi }
#endif
    :: else
    fi;
    if
    :: old != LINGERING ->
        copied = true;
#ifdef WITHOUT_WAKERS_EXCHANGE
        old = result; result = DONE;
#else
        atomic { old = result; result = DONE };
#endif
        if :: old != LINGERING -> posted++ :: else fi
    :: else
    fi
}

active proctype waiter() {
    mtype old, seen;
    atomic { old = result; result = LINGERING };
    seen = result; /* the last look of its spin */
#ifdef WITHOUT_PUTTING_BACK
    old = STALE;
#endif
    if
    :: seen == LINGERING ->
#ifdef WITHOUT_WAITERS_COMPARE
        result = old
#else
        atomic { seen = result; if :: seen == LINGERING -> result = old :: else fi }
#endif
    :: else
    fi;
    if
    :: seen == HAS_WORD -> assert(carried); copied = true; seen = DONE
    :: seen == LINGERING -> posted > 0 -> posted--; seen = result
    :: else
    fi;
    assert(seen == DONE && copied);
    timeout -> assert(posted == 0)
}
