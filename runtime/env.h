/* An env: one thread's epoll instance, timers, run queue and inbox.
 *
 *   who                        may touch
 *   its own thread             everything
 *   any thread, under RCU      `id` and `inbox`
 *   inside cp_env_each         those, `counters`, `thread`, and `coros` under `coros_lock` */
#ifndef CP_RUNTIME_ENV_H
#define CP_RUNTIME_ENV_H

#include "runtime/coro.h"
#include "runtime/spinlock.h"
#include "runtime/stack.h"

#include <sys/epoll.h>

/* What runs tasks on an env. The loop knows nothing else about pools. */
struct cp_driver {
    /* A coroutine that will run unstarted tasks, or NULL if none can start now. */
    struct cp_coro *(*next)(struct cp_env *env);
    /* Called once a turn, after the poll. */
    void (*turn)(struct cp_env *env);
    /* The loop has nothing to run. Returns 0 if there are tasks after all, else the time by which
     * to ask again. Called again and again while it spins, and with `sleeping` just before it
     * sleeps, when the inbox is already open to cp_env_ring. */
    int64_t (*idle)(struct cp_env *env, bool sleeping);
    /* Has the coroutine's task been cancelled? With `watch`, a later cancel will reach it. */
    bool (*cancelled)(struct cp_coro *co, bool watch);
    /* The coroutine is about to migrate away from, or has arrived at, its env. */
    void (*moving)(struct cp_coro *co, bool arrived);
    /* Has the env tasks that must finish before it closes? */
    bool (*busy)(struct cp_env *env);
    /* Frees the driver's state: the env is closing, or this is a forked child. */
    void (*detach)(struct cp_env *env, bool forked);
};

/* What handles the fds in an env's epoll instance. */
struct cp_poller {
    /* Runs in the loop and must not wait. An event's data is never 0, which is the env's own. */
    void (*dispatch)(struct cp_env *env, const struct epoll_event *events, int count);
    /* The env is closing, and no coroutine waits any more. */
    void (*detach)(struct cp_env *env);
    /* In a forked child, whose env has a fresh, empty epoll instance. */
    void (*after_fork)(struct cp_env *env);
};

struct cp_run_queue {
    struct cp_coro *first, *last;
};

enum cp_doze {
    CP_AWAKE,
    CP_ASLEEP, /* the next sender must write the eventfd */
    CP_RUNG
};

/* Written by the env's thread alone, with cp_count. */
struct cp_counters {
    _Atomic uint64_t turns;      /* of the loop */
    _Atomic uint64_t wakeups;    /* from a sleep */
    _Atomic uint64_t migrations; /* arrivals */
    _Atomic uint64_t stacks, stack_bytes;
    _Atomic int64_t idle_ns;    /* finished sleeps and spins */
    _Atomic int64_t idle_since; /* when the present one began; 0 while busy */
    _Atomic uint64_t stalls;    /* written by the watchdog */
};

struct cp_env {
    /* First what every switch touches. */
    struct cp_run_queue ready;
    int budget;             /* switches and task starts left in this turn */
    bool tasks_waiting;     /* the driver may have unstarted tasks */
    bool host_polls;        /* the host's loop waits on `epoll_fd` now, so new work must ring */
    bool closing;           /* its tasks are cancelled */
    bool forked_away;       /* it belongs to a thread that a fork left behind */
    struct cp_coro *looper; /* the context that runs the loop, while it has switched away */
    int64_t now;            /* the clock at the start of this turn */
    struct cp_thread *thread;

    const struct cp_driver *driver;
    void *driver_state;
    const struct cp_poller *poller; /* NULL until an fd is added: the loop then skips epoll */
    void *poller_state;

    struct cp_run_queue held; /* ready, but waiting while starved tasks catch up */
    int slice;                /* the budget of a turn, adapted so that one takes about 100 us */
    bool tasks_starved;       /* the last turn ended before it came to the unstarted tasks */
    bool woken_by_inbox;
    int backlog; /* switches still owed to the last poll's events */
    int64_t polled_at;
    int64_t spin_ns;
    struct cp_spin_history {
        unsigned misses, skips;
    } spins;

    int epoll_fd;
    int timer_fd; /* -1 until co_env_fd */
    int64_t timer_fd_at;
    struct cp_stack_cache stacks;
    struct cp_coro *scratch; /* its stack serves switches that must first leave their own */
    struct cp_coro *leaving; /* the coroutine that such a switch has left */
    int64_t opened_at;
    struct cp_counters counters;

    struct cp_spinlock coros_lock;
    struct cds_list_head coros; /* all but the main context; cached ones are CP_DONE carriers */

    _Alignas(2 * CP_CACHE_LINE) struct {
        struct __cds_wfcq_head head;
        struct cds_wfcq_tail tail;
        atomic_uint doze;
        int event_fd;
    } inbox;

    _Alignas(2 * CP_CACHE_LINE) co_env_id_t id;
    _Atomic(struct cp_env *) next_in_bucket;
    struct cds_list_head peer; /* in the list of all envs */
    struct cp_message sweep;
    atomic_bool sweep_posted;

    _Alignas(CP_CACHE_LINE) struct cp_wheel wheel;
    struct epoll_event events[512];
};

/* The calling thread's env, made if need be. On failure: NULL, and -errno in *error if given. */
struct cp_env *cp_env_open(int *error);

/* The open env with that id, or NULL. Call inside an RCU read section, and use it only there. */
struct cp_env *cp_env_find(co_env_id_t id);

/* Calls visit(env, arg) for every env, none of which closes meanwhile. `visit` must not wait. */
void cp_env_each(void (*visit)(struct cp_env *env, void *arg), void *arg);

/* The lowest fd from `from` up that an env owns, or -1. Takes no lock: safe in a vfork child. */
int cp_env_next_own_fd(int from);

/* Queues `message`, and wakes the env if it sleeps. Call inside an RCU read section. */
void cp_env_post(struct cp_env *env, struct cp_message *message);
/* Wakes the env if it sleeps, for work published by a seq_cst write. Inside a read section. */
void cp_env_ring(struct cp_env *env);
/* Finds the env and posts to it. Returns 0 or -ESRCH. */
int cp_env_send(co_env_id_t id, struct cp_message *message);

#endif
