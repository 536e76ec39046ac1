#include "runtime/wait.h"

#include "runtime/futex.h"
#include "runtime/loop.h"
#include "runtime/rcu.h"
#include "runtime/switch.h"

#include <string.h>

struct cp_waiter *cp_waitq_claim_many(struct cp_waitq *queue, size_t most) {
    struct cp_waiter *first = NULL;
    struct cp_waiter **link = &first;
    for (; most > 0 && (*link = cp_waitq_claim(queue)); most--)
        link = &(*link)->prev; /* `next` stays NULL, which tells `withdraw` that it is out */
    *link = NULL;
    return first;
}

void cp_waitq_withdraw(struct cp_coro *co) {
    struct cp_spinlock *lock = cp_lock_for(co->object);
    cp_spin_lock(lock);
    cp_waitq_remove(co->object, &co->waiter);
    cp_spin_unlock(lock);
}

static void stop_timer(struct cp_env *env, struct cp_coro *co) {
    if (co->timer.link)
        cp_wheel_remove(&env->wheel, &co->timer);
}

void cp_wait_tidy(struct cp_env *env, struct cp_coro *co) {
    if (CP_UNLIKELY(co->kind->many))
        co->kind->withdraw(co);
    stop_timer(env, co);
}

/* The last step of a wait that has left the CPU, on the coroutine's own thread. */
static void make_ready(struct cp_env *env, struct cp_coro *co) {
    stop_timer(env, co);
    if (CP_UNLIKELY(co->flags & CP_MAIN)) {
        cp_poke(&co->state, CP_READY);
        cp_thread.budget = 0; /* it runs the loop, so end the turn */
        return;
    }
    cp_ready_push(co);
    cp_env_has_work(env);
}

static void woken(struct cp_env *env, struct cp_coro *co) {
    cp_wait_tidy(env, co);
    make_ready(env, co);
}

static void deliver_wake(struct cp_env *env, struct cp_message *message) {
    struct cp_coro *co = caa_container_of(message, struct cp_coro, message);
    woken(env, co);
}

void cp_wait_post(struct cp_env *env, struct cp_coro *co) {
    co->message.deliver = deliver_wake;
    cp_env_post(env, &co->message);
}

/* The env outlives a claimed wait, and the read section covers the ring that follows the post. */
static CP_NOINLINE void wake_elsewhere(struct cp_env *env, struct cp_coro *co, int result) {
    /* The release here and in cp_wait_wake_with pairs with the acquires in linger.c. */
    if (atomic_exchange_explicit(&co->result, result, memory_order_release) == CP_LINGERING)
        return;
    cp_chaos_point();
    if (!env) {
        cp_futex_wake(caa_container_of(co, struct cp_thread, main));
        return;
    }
    cp_rcu_enter();
    cp_wait_post(env, co);
    cp_rcu_leave();
}

void cp_wait_wake(struct cp_coro *co, int result) {
    struct cp_env *env = cp_env_of(co);
    if (CP_LIKELY(env == cp_thread.env && env)) {
        cp_poke(&co->result, result);
        woken(env, co);
    } else {
        wake_elsewhere(env, co, result);
    }
}

/* One that lingers gets the word in the cache line that it spins on, and copies it itself. */
void cp_wait_wake_with(struct cp_coro *co, const void *word) {
    int lingering = CP_LINGERING;
    if (cp_peek(&co->result) == CP_LINGERING) {
        memcpy(&co->word, word, sizeof co->word);
        cp_chaos_point();
        if (atomic_compare_exchange_strong_explicit(&co->result, &lingering, CP_HAS_WORD,
                                                    memory_order_release, memory_order_relaxed))
            return;
    }
    memcpy(co->waiter.data, word, sizeof co->word);
    cp_wait_wake(co, 0);
}

void cp_wait_wake_all(struct cp_waiter *claimed, int result) {
    for (struct cp_waiter *next; claimed; claimed = next) {
        next = claimed->prev;
        cp_wait_wake(claimed->co, result);
    }
}

static const struct cp_wait_kind sleeps[] = {
    {.name = "sleep", .quiet = true}, {.name = "sleep", .quiet = true, .interruptible = true}};

/* No other thread can claim a sleeper. */
static bool is_sleep(const struct cp_coro *co) {
    return co->kind == &sleeps[co->kind->interruptible];
}

/* The claim that the coroutine's own thread makes. */
static bool give_up(struct cp_coro *co, int result) {
    if (cp_peek(&co->state) != CP_WAITING || (!is_sleep(co) && !cp_wait_claim(co)))
        return false;
    cp_chaos_point();
    if (co->kind->withdraw)
        co->kind->withdraw(co);
    bool hidden = co->kind->quiet && (result == CP_EXPIRED || result == CP_RESUMED);
    cp_poke(&co->result, hidden ? 0 : result);
    return true;
}

static bool known_cancelled(struct cp_coro *co, bool watch) {
    if (co->task && !(co->flags & CP_CANCELLED) && cp_env_of(co)->driver->cancelled(co, watch))
        co->flags |= CP_CANCELLED;
    return co->flags & CP_CANCELLED;
}

bool co_cancelled(void) {
    return known_cancelled(cp_self(), false);
}

bool cp_wait_watch(struct cp_coro *co) {
    return known_cancelled(co, co->flags & CP_UNWATCHED) && !co->shields;
}

/* Not inlined: its clock read would keep cp_wait_park from ending in a tail call. */
static CP_NOINLINE int interruption(struct cp_coro *co, bool watch) {
    if (known_cancelled(co, watch) && !co->shields)
        return -ECANCELED;
    return (co->flags & CP_DEADLINE) && co->deadline <= cp_now() ? -ETIMEDOUT : 0;
}

int cp_wait_error(struct cp_coro *co) {
    return interruption(co, false);
}

/* The result of a wait whose time limit, `when`, has come. */
static int expiry(struct cp_coro *co, int64_t when) {
    bool late = (co->flags & CP_DEADLINE) && co->kind->interruptible && co->deadline <= when;
    return late ? cp_wait_error(co) : CP_EXPIRED;
}

void cp_wait_timer_fired(struct cp_timer *timer) {
    struct cp_coro *co = caa_container_of(timer, struct cp_coro, timer);
    __builtin_prefetch(co->sp);
    __builtin_prefetch((char *)co->sp + CP_CACHE_LINE);
    __builtin_prefetch(&co->since_ms);
    if (give_up(co, expiry(co, timer->when)))
        make_ready(cp_env_of(co), co);
}

void cp_wait_recheck(struct cp_coro *co) {
    if (!known_cancelled(co, false) || co->shields)
        return;
    unsigned state = cp_peek(&co->state);
    bool stop = state == CP_WAITING && co->kind->interruptible && give_up(co, -ECANCELED);
    if (stop || state == CP_SUSPENDED) /* a task that yielded might never be resumed */
        make_ready(cp_env_of(co), co);
}

void cp_wait_abort(struct cp_coro *co) {
    struct cp_env *env = cp_env_of(co);
    if (give_up(co, CP_RESUMED))
        make_ready(env, co);
    for (unsigned round = 0; cp_peek(&co->state) == CP_CLAIMED;)
        if (!cp_env_receive(env))
            cp_backoff(&round);
    if (cp_peek(&co->state) != CP_READY)
        return;
    if (!(co->flags & CP_MAIN))
        cp_ready_remove(co);
    cp_poke(&co->state, CP_SUSPENDED);
}

void cp_wait_abandon(struct cp_coro *co) {
    unsigned state = cp_peek(&co->state);
    if (state != CP_WAITING && state != CP_CLAIMED && state != CP_READY)
        return;
    cp_wait_abort(co);
    if (co->kind && co->kind->abandon && cp_peek(&co->result) >= 0)
        co->kind->abandon(co);
    cp_locals_abandon(co);
}

static void park_thread(struct cp_coro *co, int64_t until) {
    while (!cp_futex_wait(&cp_thread, until)) {
        if (give_up(co, expiry(co, until)))
            return;
        until = CO_NEVER; /* a waker has the claim */
    }
    if (co->kind->many)
        co->kind->withdraw(co);
}

static CP_NOINLINE int park_main(struct cp_coro *co, int64_t until) {
    struct cp_env *env = cp_env_of(co);
    int saved = errno;
    if (env)
        cp_loop_until_woken(env);
    else
        park_thread(co, until);
    cp_poke(&co->state, CP_RUNNING);
    errno = saved;
    return cp_peek(&co->result);
}

/* Where no loop keeps the clock that tells co_dump when a wait began. Apart, as interruption is. */
static CP_NOINLINE void note_the_time(struct cp_env *env) {
    env->now_ms = (uint32_t)(cp_now() / CP_MS);
}

int cp_wait_park(struct cp_coro *co, int64_t until) {
    cp_chaos_point();
    if ((co->flags & (CP_DEADLINE | CP_CANCELLED | CP_UNWATCHED)) && co->kind->interruptible) {
        int error = interruption(co, co->flags & CP_UNWATCHED);
        if (error && give_up(co, error))
            return cp_wait_failed(co, error);
        until = error ? CO_NEVER : CP_MIN(until, co->deadline);
    }
    struct cp_env *env = cp_env_of(co);
    if (env && !env->loops)
        note_the_time(env);
    if (env && until != CO_NEVER) {
        cp_wheel_add(&env->wheel, &co->timer, until);
        cp_loop_timer_added(env);
    }
    return !env || (co->flags & CP_MAIN) ? park_main(co, until) : cp_suspend(env, co);
}

int cp_sleep_until(struct cp_coro *co, int64_t until, bool interruptible) {
    cp_wait_begin(co, &sleeps[interruptible], NULL);
    return cp_wait_park(co, until);
}
