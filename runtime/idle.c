/* What a loop does when it has nothing to run: spin a little if that has paid, then sleep. */
#include "runtime/loop.h"

#include "arch/context.h"

#include <limits.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

#define SPIN_POLL_PERIOD (4 * CP_US)

static atomic_bool no_epoll_pwait2;

/* An idle loop polls again once it has run them, so it can take its events a few at a time. */
static size_t most_events(const struct cp_env *env, bool sleeps) {
    return sleeps && !env->stepped ? CP_WARM_BATCH : CAA_ARRAY_SIZE(env->events);
}

static int epoll_ms(struct cp_env *env, int timeout_ms) {
    size_t most = most_events(env, timeout_ms != 0);
    return (int)syscall(SYS_epoll_pwait, env->epoll_fd, env->events, most, timeout_ms, NULL, 0);
}

static int epoll_ns(struct cp_env *env, int64_t timeout) {
    if (!cp_peek(&no_epoll_pwait2) && !cp_on_valgrind()) {
        const int64_t time[2] = {timeout / CP_SECOND, timeout % CP_SECOND};
        int count = (int)syscall(SYS_epoll_pwait2, env->epoll_fd, env->events,
                                 most_events(env, true), time, NULL, 0);
        if (count >= 0 || (errno != ENOSYS && errno != EPERM))
            return count;
        cp_poke(&no_epoll_pwait2, true);
    }
    /* Before Linux 5.11: whole milliseconds in epoll, and the rest in a later call, in ppoll. */
    if (timeout >= CP_MS)
        return epoll_ms(env, (int)CP_MIN(timeout / CP_MS, INT_MAX));
    struct pollfd ready = {.fd = env->epoll_fd, .events = POLLIN};
    long time[2] = {0, (long)timeout};
    return syscall(SYS_ppoll, &ready, 1, time, NULL, 0) > 0 ? epoll_ms(env, 0) : 0;
}

int cp_loop_poll(struct cp_env *env, int64_t until) {
    int found;
    if (until > env->now) {
        found = until == CO_NEVER ? epoll_ms(env, -1) : epoll_ns(env, until - env->now);
        cp_loop_set_clock(env, cp_now());
    } else {
        found = epoll_ms(env, 0);
    }
    env->polled_at = env->now;

    int count = 0;
    for (int i = 0; i < found; i++)
        if (env->events[i].data.u64)
            env->events[count++] = env->events[i];
    if (count)
        env->poller->dispatch(env, env->events, count);
    return count;
}

bool cp_loop_announce_sleep(struct cp_env *env) {
    /* Store `doze` before looking for work. Pairs with the publish-then-load in cp_env_ring. */
    cp_poke(&env->inbox.doze, CP_ASLEEP);
    cp_fence();
    cp_chaos_point();
    return !cp_env_has_mail(env);
}

static int64_t ask_driver(struct cp_env *env, bool sleeping) {
    return env->driver ? env->driver->idle(env, sleeping) : CO_NEVER;
}

/* Returns whether work came, or the time `until`. */
static bool spin(struct cp_env *env, int64_t until) {
    int64_t end = env->now + env->spin_ns;
    while (env->now < end) {
        for (int i = 0; i < 8; i++) {
            if (cp_env_has_mail(env))
                return true;
            cp_cpu_relax();
        }
        cp_loop_set_clock(env, cp_now());
        if (!ask_driver(env, false))
            return true;
        bool poll_due = env->poller && env->now - env->polled_at >= SPIN_POLL_PERIOD;
        if (env->now >= until || (poll_due && cp_loop_poll(env, 0))) {
            env->woken_by_inbox = false; /* timers and fds are not worth spinning for */
            return true;
        }
    }
    return false;
}

static void doze(struct cp_env *env, int64_t until) {
    if (cp_loop_announce_sleep(env)) {
        int64_t ask_by = ask_driver(env, true);
        until = CP_MIN(until, ask_by);
        if (until > env->now) {
            cp_loop_poll(env, until);
            cp_count(&env->counters.wakeups, 1);
            env->woken_by_inbox = cp_peek(&env->inbox.doze) == CP_RUNG;
        }
    } else if (!cp_env_receive(env)) {
        sched_yield(); /* a sender is half way through */
    }
    /* Store `doze` before loading `unwatched`. Pairs with the watchdog's store-then-load. */
    atomic_store(&env->inbox.doze, CP_AWAKE);
    if (CP_UNLIKELY(atomic_load(&env->observed.unwatched)))
        cp_observe_wake(env);
}

void cp_loop_idle(struct cp_env *env, int64_t until) {
    int64_t began = env->now;
    int64_t due = cp_loop_next_due(env);
    until = CP_MIN(until, due);
    cp_count(&env->counters.idle_ns, -began);

    bool found = false;
    if (env->woken_by_inbox && env->spin_ns && cp_spin_worthwhile(&env->spins)) {
        found = spin(env, until);
        cp_spin_record(&env->spins, found);
    }
    if (!found)
        doze(env, until);

    cp_loop_set_clock(env, env->now == began ? cp_now() : env->now);
    cp_count(&env->counters.idle_ns, env->now);
}
