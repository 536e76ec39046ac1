/* An env's loop. It runs on whichever context calls it: the main one, or a coroutine. */
#ifndef CP_RUNTIME_LOOP_H
#define CP_RUNTIME_LOOP_H

#include "runtime/env.h"

void cp_loop_init(struct cp_env *env);

/* Takes turns until one has run something, or until the time `until`; 0: one turn, no sleep. */
void cp_loop_step(struct cp_env *env, int64_t until);
/* Takes turns until the caller, a waiting main context, is woken. */
void cp_loop_until_woken(struct cp_env *env);

/* When the loop must next take a turn, if nothing arrives. */
static inline int64_t cp_loop_next_due(const struct cp_env *env) {
    int64_t timer = cp_wheel_next(&env->wheel);
    return CP_MIN(timer, env->stacks.trim_at);
}

static inline void cp_loop_set_clock(struct cp_env *env, int64_t now) {
    env->now = now;
    env->now_ms = (uint32_t)(now / CP_MS);
}

/* idle.c: waiting for work. */

/* Hands the fds' events to the poller, sleeping for one until the time `until`; 0: not at all.
 * Returns how many there were, the env's own apart. */
int cp_loop_poll(struct cp_env *env, int64_t until);
/* Spins or sleeps until there may be work, or until the time `until`. */
void cp_loop_idle(struct cp_env *env, int64_t until);
/* Tells senders to ring from now on. Returns false if the inbox has something already. */
bool cp_loop_announce_sleep(struct cp_env *env);

/* host.c: a loop that the host's own loop waits on. */

/* The outermost call of the loop returns: from now on the env's fd shows what is due. */
void cp_host_take_over(struct cp_env *env);
void cp_host_arm_timer(struct cp_env *env);

static inline void cp_loop_timer_added(struct cp_env *env) {
    if (CP_UNLIKELY(env->host_polls))
        cp_host_arm_timer(env);
}

#endif
