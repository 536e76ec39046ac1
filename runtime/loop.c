/* A turn gathers what has become ready, then runs it. Coroutines switch straight to each other
 * until the turn's budget is spent, and only then come back here. */
#include "runtime/loop.h"

#include "runtime/switch.h"

enum { FIRST_SLICE = 32, MAX_SLICE = 256, TIMER_BATCH = 256 };

#define TURN_TIME (100 * CP_US)
#define POLL_PERIOD (50 * CP_US) /* of a busy loop */

void cp_loop_init(struct cp_env *env) {
    env->slice = FIRST_SLICE;
    cp_loop_set_clock(env, cp_now());
    cp_wheel_init(&env->wheel, env->now);
}

static bool has_work(const struct cp_env *env, const struct cp_coro *self) {
    return cp_thread.ready.first || env->tasks_waiting || cp_peek(&self->state) == CP_READY;
}

/* A loop that is behind takes due timers a batch at a time, which stays in the cache until it runs.
 */
static void expire_timers(struct cp_env *env) {
    int enough = cp_thread.ready.count + TIMER_BATCH;
    for (int64_t due; (due = cp_wheel_next(&env->wheel)) <= env->now;) {
        if (cp_thread.ready.count >= enough)
            return;
        cp_wheel_expire(&env->wheel, due, cp_wait_timer_fired);
    }
    cp_wheel_expire(&env->wheel, env->now, cp_wait_timer_fired);
}

static void take_arrivals(struct cp_env *env) {
    if (cp_env_has_mail(env) && cp_env_receive(env))
        env->woken_by_inbox = true;
    expire_timers(env);
    if (env->driver)
        env->driver->turn(env);
}

static void gather(struct cp_env *env, struct cp_coro *self, int64_t until) {
    if (CP_UNLIKELY(env->stacks.trim_at <= env->now))
        cp_cache_trim(env);
    take_arrivals(env);
    bool busy = has_work(env, self);
    if (!busy && until > env->now) {
        cp_loop_idle(env, until);
        env->slice = CP_MIN(env->slice, FIRST_SLICE);
        take_arrivals(env);
        busy = true;
    }
    /* The host's loop finds the env's fd readable until a poll has emptied it. */
    bool polls =
        env->timer_fd >= 0 || (env->poller && (!busy || env->now - env->polled_at >= POLL_PERIOD));
    if (polls && cp_loop_poll(env, 0) && env->driver)
        env->driver->turn(env);
}

/* Runs ready coroutines, and unstarted tasks when there is none. Returns the budget it used. */
static int spend(struct cp_env *env, struct cp_coro *self, int budget) {
    int runs = 0;
    cp_thread.budget = budget;
    for (; cp_thread.budget > 0; runs++) {
        struct cp_coro *co;
        if (cp_thread.ready.first) {
            co = cp_ready_pop();
        } else {
            env->tasks_starved = false;
            if (!env->tasks_waiting || !(co = env->driver->next(env)))
                break;
        }
        cp_thread.budget--;
        struct cp_coro *outer = env->looper;
        env->looper = self;
        cp_switch(self, co);
        env->looper = outer;
    }
    return runs ? CP_MAX(budget - cp_thread.budget, runs) : 0;
}

/* Fits the budget to the work between switches, so that timers keep time beside heavy work and
 * light work seldom pays for a turn. */
static void adapt_slice(struct cp_env *env, int used) {
    int64_t now = cp_now();
    int64_t took = now - env->now;
    if (took > 2 * TURN_TIME)
        env->slice = (int)CP_MAX(1, CP_MIN(used, env->slice) * TURN_TIME / took);
    else if (took < TURN_TIME / 2 && used >= env->slice)
        env->slice = CP_MIN(2 * env->slice, MAX_SLICE);
    cp_loop_set_clock(env, now);
}

/* Returns whether it ran anything. */
static bool turn(struct cp_env *env, struct cp_coro *self, int64_t until) {
    cp_count(&env->counters.turns, 1);
    cp_ready_unhold();
    gather(env, self, until);
    cp_ready_settle(); /* only now: a destructor may have yielded or waited in there */

    int used = 0;
    if (env->tasks_starved && env->tasks_waiting) {
        cp_ready_hold();
        used = spend(env, self, env->slice);
        cp_ready_unhold();
    }
    env->tasks_starved = true; /* until the run queue runs empty */
    used += spend(env, self, CP_MAX(env->slice, cp_thread.ready.count));
    if (used)
        adapt_slice(env, used);
    return used > 0;
}

static void enter(struct cp_env *env) {
    env->loops++;
    if (env->host_polls) {
        env->host_polls = false;
        cp_poke(&env->inbox.doze, CP_AWAKE);
    }
    cp_loop_set_clock(env, cp_now());
}

static void leave(struct cp_env *env) {
    if (!--env->loops && env->timer_fd >= 0)
        cp_host_take_over(env);
}

void cp_loop_step(struct cp_env *env, int64_t until) {
    struct cp_coro *self = cp_thread.current;
    int saved = errno;
    enter(env);
    while (!turn(env, self, until) && env->now < until)
        cp_loop_set_clock(env, cp_now());
    leave(env);
    errno = saved;
}

void cp_loop_until_woken(struct cp_env *env) {
    struct cp_coro *self = cp_thread.current;
    enter(env);
    while (cp_peek(&self->state) != CP_READY)
        turn(env, self, CO_NEVER);
    leave(env);
}
