/* A coroutine that parks when its thread has nothing else to do first spins on its own `result`. A
 * waker on another thread that finds it doing so is done with one write, and the wake passes the
 * inbox, the loop and two switches by.
 *
 *   waiter                                   waker, once it has the claim
 *   exchange `result` for CP_LINGERING       exchange `result` for the real one
 *   spin                                     if that gave anything but CP_LINGERING, post the wake
 *   put the old value back, if it still can
 *
 * The old value is the real result if the waker came first. */
#include "runtime/switch.h"

#include <string.h>

enum { MOST_PAUSES = 128, LONGEST_PAUSE_NS = 64 };

static bool worthwhile(struct cp_env *env, const struct cp_coro *co) {
    return co->kind->lingers && !co->resumer && cp_thread.budget > 0 && env->spin_ns &&
           cp_spin_worthwhile(&env->lingers);
}

/* Returns the result, or CP_LINGERING if no wake came this way. */
static int spin(struct cp_env *env, struct cp_coro *co) {
    int64_t pauses = CP_MIN(env->spin_ns / LONGEST_PAUSE_NS, MOST_PAUSES);
    int old = atomic_exchange_explicit(&co->result, CP_LINGERING, memory_order_relaxed);
    cp_chaos_point();
    /* Both acquires pair with the release in wake_elsewhere: we then see what the waker gave us. */
    int result = CP_LINGERING;
    for (; pauses > 0 && !cp_queue_first(&env->inbox.queue); pauses--) {
        cp_cpu_relax();
        if ((result = atomic_load_explicit(&co->result, memory_order_acquire)) != CP_LINGERING)
            return result;
    }
    if (!pauses)
        cp_spin_record(&env->lingers, false);
    cp_chaos_point();
    atomic_compare_exchange_strong_explicit(&co->result, &result, old, memory_order_acquire,
                                            memory_order_acquire);
    return result;
}

/* Returns whether the wait is over. Apart from cp_linger, whose frame may stay while it is parked.
 */
static CP_NOINLINE bool linger(struct cp_env *env, struct cp_coro *co) {
    if (!worthwhile(env, co))
        return false;
    void *item = co->waiter.data; /* the waker is about to take that cache line */
    co->no_park++;                /* a signal handler must not wait inside this wait */
    int result = spin(env, co);
    co->no_park--;
    if (result == CP_LINGERING)
        return false;

    cp_waiter_prefetch(&co->waiter);
    if (result == CP_HAS_WORD) {
        memcpy(item, &co->word, sizeof co->word);
        cp_poke(&co->result, 0);
    }
    cp_wait_tidy(env, co);
    cp_poke(&co->state, CP_RUNNING);
    cp_spin_record(&env->lingers, true);
    cp_thread.budget--;
    return true;
}

int cp_linger(struct cp_env *env, struct cp_coro *co) {
    return linger(env, co) ? cp_peek(&co->result) : cp_switch(co, cp_successor(env, co));
}
