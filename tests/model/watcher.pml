/* The steal watcher: pool/steal.c, with idle() and turn_of_worker() of pool/runner.c, gather() of
 * runtime/loop.c and cp_worker_post().
 *
 * A sender posts tasks to any worker. Anything that a worker runs may hold it for ever. When all
 * has come to rest, no task may be left while a worker sleeps. A watcher's nap ends by itself, so
 * it is no sleep. Barriers are taken as given, and a scan of all workers is one step.
 *
 * Workers 0 and 1 run; worker 2 is stuck from the start. */
#ifndef NEWS
#define NEWS 2 /* tasks, and events of fds that make a coroutine ready */
#endif
#define me _pid
#define NONE 254
#define WANTED 255
#define unheard(worker) (backlog[worker] && !listening[worker])

byte watcher = NONE;
byte backlog[3];
bool listening[3];
bool sleeper[2] = true; /* they have slept before */
bool dozing[3], rung[3]; /* `doze` is not CP_AWAKE; it is CP_RUNG */
byte asleep, news = NEWS;

#ifdef WITHOUT_ASKING_IF_IT_LISTENS
#define will_answer(worker) dozing[worker]
#else
#define will_answer(worker) (dozing[worker] && listening[worker])
#endif

inline ring_a_sleeper() {
    do
    :: d_step {
            sleeper[0] || sleeper[1] ->
            i = (sleeper[0] -> 0 : 1);
            sleeper[i] = false
        };
        atomic {
            rung[i] = dozing[i];
            if :: will_answer(i) -> i = 0; break :: else -> i = 0 fi
        }
    :: else -> break
    od
}

inline alert_if(wanted) {
    if
    :: atomic { wanted && watcher == NONE -> watcher = WANTED }; ring_a_sleeper()
    :: else
    fi
}

inline give_up_role() {
#ifndef WITHOUT_LAST_LOOK
    if :: unheard(0) || unheard(1) || unheard(2) -> alert_if(true) :: else fi
#else
    skip
#endif
}

inline turn() {
    if
#ifndef WITHOUT_LATE_OFFER
    :: atomic { kept_back && ready -> kept_back = false }; alert_if(backlog[me])
#endif
    :: else
    fi;
    if
    :: atomic { listening[me] && (backlog[me] || ready) -> listening[me] = false };
        d_step { kept_back = backlog[me] == 1 && !ready; offer = backlog[me] && !kept_back };
        if
        :: atomic { watcher == me -> watcher = NONE }; give_up_role()
#ifndef WITHOUT_PASSING_ON
        :: watcher == WANTED -> ring_a_sleeper()
#endif
        :: else
        fi;
        if :: atomic { offer -> offer = false }; alert_if(true) :: else fi
    :: else
    fi
}

#define rob(victim) atomic { watcher == me && victim != me && backlog[victim] -> \
                             backlog[victim]--; backlog[me]++; goto awake }

inline doze() {
    if :: backlog[me] -> goto awake :: else fi;
    d_step { listening[me] = true; sleeper[me] = true };
    d_step { if :: watcher == WANTED -> watcher = me :: else fi };
    if
    :: rob(0)
    :: rob(1)
    :: rob(2)
    :: watcher == me && backlog[0] + backlog[1] + backlog[2] == backlog[me] ->
        watcher = NONE;
        give_up_role();
        asleep++
    :: atomic { watcher != me -> asleep++ }
    fi;
end_asleep:
    if
    :: atomic { rung[me] -> asleep-- }
    :: atomic { news -> news--; ready = true; asleep-- }
    fi;
awake:
    atomic { dozing[me] = false; rung[me] = false }
}

active [2] proctype worker() {
    byte i;
    bool ready, kept_back, offer;
    do
    :: turn();
        if :: atomic { !ready && !backlog[me] -> dozing[me] = true }; doze(); turn() :: else fi;
        if
        :: atomic { news && !ready -> news--; ready = true };
#ifndef WITHOUT_TURN_AFTER_POLL
            turn()
#endif
        :: skip
        fi;
        /* What is ready runs first. A task that the turn did not see waits for the next. */
        atomic {
            if
            :: ready -> ready = false; if :: goto end_stuck :: skip fi
            :: !ready && unheard(me) -> backlog[me]--; if :: goto end_stuck :: skip fi
            :: else
            fi
        }
    od;
end_stuck:
    false
}

active proctype sender() {
    byte i, target;
    do
    :: atomic {
            news -> news--;
            if :: target = 0 :: target = 1 :: target = 2 fi;
            backlog[target]++
        };
        rung[target] = dozing[target];
#ifndef WITHOUT_OFFER
        if :: atomic { !listening[target] -> target = 0 }; alert_if(true) :: else -> target = 0 fi
#endif
    :: !news -> break
    od;
    timeout -> assert(!asleep || backlog[0] + backlog[1] + backlog[2] == 0)
}
