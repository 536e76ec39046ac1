/* An env: one thread's epoll instance, timers and inbox. Its run queue is in cp_thread.
 *
 *   who                        may touch
 *   its own thread             everything
 *   any thread, under RCU      `id`, `owner`, `inbox`, `counters` and `opened_at`
 *   inside cp_env_each         those, `thread`, `tid`, and `coros` under `coros_lock`
 */
#ifndef CP_RUNTIME_ENV_H
#define CP_RUNTIME_ENV_H

#include "runtime/cache.h"
#include "runtime/coro.h"
#include "runtime/observer.h"
#include "runtime/spinlock.h"
#include "runtime/stack.h"

#include <sys/epoll.h>

/* What runs tasks on an env. The loop knows nothing else about pools. */
struct cp_driver {
    /* A coroutine that will run unstarted tasks, or NULL if none can start now. */
    struct cp_coro *(*next)(struct cp_env *env);
    /* Called in every turn, and last after whatever may have made a coroutine ready. */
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

/* So few coroutines, once fetched, stay in the cache until they run. */
enum { CP_WARM_BATCH = 32 };

/* What handles the fds in an env's epoll instance. */
struct cp_poller {
    /* Runs in the loop and must not wait. An event's data is never 0, which is the env's own. */
    void (*dispatch)(struct cp_env *env, const struct epoll_event *events, int count);
    /* The env is closing, and no coroutine waits any more. */
    void (*detach)(struct cp_env *env);
    /* In a forked child, whose env has a fresh, empty epoll instance. */
    void (*after_fork)(struct cp_env *env);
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
    _Atomic int64_t idle_ns; /* of sleeps and spins. Negative during one: add the present time */
    _Atomic uint64_t stalls; /* written by the watchdog */
};

struct cp_env {
    bool tasks_waiting;     /* the driver may have unstarted tasks */
    bool host_polls;        /* the host's loop waits on `epoll_fd` now, so new work must ring */
    bool closing;           /* its tasks are cancelled */
    struct cp_coro *looper; /* the context that runs the loop, while it has switched away */
    int64_t now;            /* the clock at the start of this turn */
    uint32_t now_ms;
    struct cp_thread *thread;

    void *last_item; /* where the last to park may be handed data: a hint for prefetching */
    const struct cp_driver *driver;
    const struct cp_poller *poller; /* NULL until an fd is added: the loop then skips epoll */
    void *poller_state;

    int slice;          /* the budget of a turn, adapted so that one takes about 100 us */
    bool tasks_starved; /* the last turn ended before it came to the unstarted tasks */
    bool woken_by_inbox;
    bool stepped; /* the host has called co_env_step, and may do so seldom */
    int loops;    /* calls that run the loop now, one inside the other */
    int64_t polled_at;
    int64_t spin_ns;
    struct cp_spin_history spins, lingers;
    struct {
        struct cp_coro *co; /* who passed the last checkpoint, */
        uint64_t moment;    /* at which switch, */
        int64_t since;      /* and since when it has been seen to run without one */
    } hog;
    uint64_t blocked_signals; /* the thread's mask when the env opened */

    atomic_int epoll_fd; /* cp_env_vacate_fd changes the fds from any thread */
    atomic_int timer_fd; /* -1 until co_env_fd */
    int64_t timer_fd_at;
    struct cp_stack_cache stacks;
    struct cp_arena *scratch_arena;
    char *scratch_top;       /* of the stack for switches that must first leave their own */
    struct cp_coro *leaving; /* the coroutine that such a switch has left, */
    void (*on_left)(struct cp_env *env, struct cp_coro *co); /* and what becomes of it */
    int64_t opened_at;
    struct cp_counters counters;
    struct cp_observed observed;
    pid_t tid;

    struct cp_queue received; /* taken from the inbox, and not delivered yet */

    struct cp_spinlock coros_lock;
    struct cds_list_head coros; /* all but the main context; cached ones are CP_DONE carriers */

    _Alignas(2 * CP_CACHE_LINE) struct {
        struct cp_queue queue;
        atomic_uint doze;
        atomic_int event_fd;
    } inbox;

    _Alignas(2 * CP_CACHE_LINE) co_env_id_t id;
    _Atomic(void *) owner; /* the worker that it belongs to, or NULL */
    _Atomic(struct cp_env *) next_in_bucket;
    struct cds_list_head peer; /* in the list of all envs */
    struct cp_message sweep;
    atomic_bool sweep_posted;
    bool orphaning; /* under cp_envs_lock: it is letting go of its coroutines */

    _Alignas(CP_CACHE_LINE) char driver_room[128]; /* so that attaching a driver cannot fail */
    struct cp_wheel wheel;
    struct epoll_event events[512];
};

/* The calling thread's env, made if need be. On failure: NULL, and -errno in *error if given. */
struct cp_env *cp_env_open(int *error);

/* The calling thread's signal mask: bit 0 is signal 1. */
uint64_t cp_blocked_signals(void);

/* The first half of closing: refuses new work, cancels the env's tasks and runs them out. */
void cp_env_finish(struct cp_env *env);
/* Ends the calling thread's env, from its main context. */
void cp_env_close(struct cp_env *env);

/* Opens the epoll instance and the eventfd, with an empty inbox. Returns 0 or -errno. */
int cp_env_open_fds(struct cp_env *env);
/* Adds an fd of the env's own to its epoll instance, or closes it. Returns the fd or -errno. */
int cp_env_adopt_fd(struct cp_env *env, int fd);
void cp_env_close_fds(struct cp_env *env);

/* Makes each coroutine of this env, or of every env, notice that it has been cancelled. */
void cp_env_sweep(struct cp_env *env);
void cp_env_sweep_all(void);

/* Guards the list of all envs, and keeps each coroutine's env from closing. */
extern pthread_mutex_t cp_envs_lock;
/* Under that lock: the env that follows `env`, or the first after NULL. NULL at the end. */
struct cp_env *cp_env_after(struct cp_env *env);

/* Gives the env an id and lists it. */
void cp_env_publish(struct cp_env *env);
/* From the next grace period on, cp_env_find does not find it. Hold cp_envs_lock. */
void cp_env_unpublish(struct cp_env *env);

/* The open env with that id, or NULL. Call inside an RCU read section, and use it only there. */
struct cp_env *cp_env_find(co_env_id_t id);

/* Calls visit(env, arg) for every env, none of which closes meanwhile. `visit` must not wait. */
void cp_env_each(void (*visit)(struct cp_env *env, void *arg), void *arg);

/* The lowest fd from `from` up that an env owns, or -1. Takes no lock: safe in a vfork child. */
int cp_env_next_own_fd(int from);
/* Moves an env's fd to another number, ahead of a dup2 onto `fd`. Blocks the thread. Returns 0,
 * -EMFILE, -ENOMEM, or -EBUSY while that env is being opened. */
int cp_env_vacate_fd(int fd);

/* Queues `message`, and wakes the env if it sleeps. Call inside an RCU read section. */
void cp_env_post(struct cp_env *env, struct cp_message *message);
void cp_env_ring_sleeper(struct cp_env *env);

/* Wakes the env if it sleeps, for work published by a seq_cst write. Inside a read section. */
CP_INLINE void cp_env_ring(struct cp_env *env) {
    /* Load `doze` after the write that published the work. Pairs with the store-then-look in
     * cp_loop_announce_sleep; otherwise each side can miss the other, and the loop sleeps on it. */
    if (CP_UNLIKELY(atomic_load(&env->inbox.doze) == CP_ASLEEP))
        cp_env_ring_sleeper(env);
}

/* Finds the env and posts to it. Returns 0 or -ESRCH. */
int cp_env_send(co_env_id_t id, struct cp_message *message);

/* Delivers what has arrived. Returns whether there was anything. */
bool cp_env_receive(struct cp_env *env);
bool cp_env_has_mail(struct cp_env *env);

#endif
