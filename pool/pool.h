/* A pool and its workers. Each part of a worker has cache lines of its own, by who writes it. */
#ifndef CP_POOL_POOL_H
#define CP_POOL_POOL_H

#include "pool/backlog.h"
#include "runtime/env.h"

struct cp_worker {
    /* Fixed while it runs. */
    struct co_pool *pool;
    int index;
    co_env_id_t env_id;
    _Atomic(struct cp_env *) env; /* use it under RCU; NULL once the worker is stopping */
    pthread_t thread;

    /* Written by the worker; thieves write the deque's head. */
    _Alignas(2 * CP_CACHE_LINE) struct cp_deque deque;
    _Atomic uint64_t spawned, finished, steals;
    _Atomic uint64_t passed_on;       /* tasks put in a `placed` lane that were counted before */
    _Atomic uint64_t pinned_received; /* those of `pinned` that have left the inbox */
    atomic_int pinned_waiting;
    unsigned oldest_left; /* tasks to take from the deque's old end, */
    size_t oldest_below;  /* while it stays below this size */
    int64_t oldest_at;
    int64_t fetch_at; /* it leaves the senders' end of `arrivals` alone until then */
    bool kept_back;   /* it has not offered its one task to thieves, as it meant to start it next */
    struct {
        int64_t nap, next_look;
        int64_t pays_from; /* when its last loot will have been worth the taking; or 0 */
        int64_t rest, rests_until;
        uint64_t activity;
    } watching;

    _Alignas(2 * CP_CACHE_LINE) atomic_int load; /* started tasks, less those that await children */
    atomic_int carriers;
    _Alignas(2 * CP_CACHE_LINE) atomic_bool listening; /* idle: it will look at its lanes next */

    struct cp_lane arrivals; /* spawned from outside: any worker may start them */
    struct cp_lane placed;   /* sent here for balance: stolen only if this worker is stuck */

    _Alignas(2 * CP_CACHE_LINE) _Atomic uint64_t pinned; /* tasks spawned onto its env by name */
    struct {
        uint64_t taken;
        int64_t at; /* since when `placed` has stood at `taken`; 0 if it was empty */
        uint64_t finished;
        unsigned emptyings;
        int64_t looked_at; /* when those two were so */
    } seen;                /* the watcher's notes */
    co_stats_t last;       /* its env's counters, from just before `env` became NULL */
    _Atomic uint64_t busy_read, idle_read; /* the most that co_pool_stats has reported */
};

enum { CP_WATCH_NONE = -1, CP_WATCH_WANTED = -2, CP_BRIEF_FUNCTIONS = 256, CP_LASTING = 1 };

struct co_pool {
    int threads;
    size_t stack_size;
    size_t max_tasks;
    bool core_each;        /* there are CPUs enough for its workers to spin */
    bool inherited;        /* this is a forked child, which has none of its threads */
    atomic_bool stopping;  /* read under RCU: spawns from outside are refused */
    atomic_bool cancelled; /* the grace period of a shutdown is over */
    char name[256];
    co_pool_opts_t opts;

    /* See steal.c. */
    _Alignas(2 * CP_CACHE_LINE) atomic_int watcher; /* a worker's index, or a CP_WATCH_ value */
    atomic_size_t kick_depth;
    _Alignas(2 * CP_CACHE_LINE) _Atomic uint64_t sleepers[1024 / 64]; /* may have woken since */

    /* Functions whose tasks have all ended without waiting, and so are not worth placing. A slot is
     * written at most twice: with its function, and with CP_LASTING once a task of that has parked.
     */
    _Alignas(2 * CP_CACHE_LINE) atomic_uintptr_t brief[CP_BRIEF_FUNCTIONS];

    _Alignas(2 * CP_CACHE_LINE) atomic_size_t admitted;     /* counted only under `max_tasks` */
    _Atomic uint64_t spawned_elsewhere, finished_elsewhere; /* on no worker of ours */

    _Atomic uint64_t spawned_scraped; /* the most that co_pool_metrics has reported */

    pthread_mutex_t lock; /* guards the rest; its holder does not park */
    pthread_cond_t progress;
    int running; /* threads that have been created and not joined */
    int opened, ready, exited;
    int error;     /* why a worker could not start */
    bool launched; /* all have opened their envs, or failed to */
    bool dismissed;
    co_sem_t dismissal; /* posted once for each worker */
    struct cds_list_head watches;
    struct cds_list_head link; /* in the list of all pools */

    struct cp_worker workers[];
};

/* Told once when the pool begins to shut down. `stop` runs under a lock and must not wait. The
 * shutdown waits until every watch has been removed. */
struct cp_pool_watch {
    struct cds_list_head link;
    void (*stop)(struct cp_pool_watch *watch);
};

/* Returns 0, or -ESHUTDOWN if the shutdown has begun. */
int cp_pool_watch(co_pool_t *pool, struct cp_pool_watch *watch);
void cp_pool_unwatch(co_pool_t *pool, struct cp_pool_watch *watch);

/* NULL until it is started. */
extern _Atomic(struct co_pool *) cp_default_pool;

/* Replaces NULL by the default pool, started if need be. Returns 0 or -errno. */
int cp_pool_or_default(co_pool_t **pool);
/* The same, but prefers the calling task's pool. */
int cp_pool_resolve(co_pool_t **pool);

/* Tasks that were accepted and have not finished. Never too few. */
uint64_t cp_pool_live(struct co_pool *pool);

/* A detached spawn onto a lightly loaded worker. The caller watches the pool, so a shutdown does
 * not refuse it. */
int cp_spawn_handler(const co_spawn_opts_t *opts, co_fn_t fn, void *arg);

/* worker.c */

void *cp_worker_main(void *worker);
void cp_worker_dismiss_in_child(struct cp_worker *worker);

/* Its unstarted tasks, less the pinned ones. */
static inline uint64_t cp_worker_backlog(struct cp_worker *worker) {
    return cp_deque_size(&worker->deque) + cp_lane_size(&worker->arrivals) +
           cp_lane_size(&worker->placed);
}

static inline void cp_worker_passed_on(struct cp_worker *worker, uint64_t count) {
    atomic_store_explicit(&worker->passed_on, cp_peek(&worker->passed_on) + count,
                          memory_order_release);
}

/* stats.c */

void cp_stats_of_env(const struct cp_env *env, co_stats_t *stats);
/* Raises `highest` to `value`, and returns it. For a counter that may read too high for a moment:
 * Prometheus takes any fall for a restart. */
uint64_t cp_never_falling(_Atomic uint64_t *highest, uint64_t value);

/* place.c */

/* The least loaded of a few workers. */
struct cp_worker *cp_place_choose(struct co_pool *pool);
/* Sends the task to a peer that has clearly fewer than `load` tasks, if it finds one. */
bool cp_place_elsewhere(struct cp_worker *worker, int load, struct co_task *task);

static inline atomic_uintptr_t *cp_brief_slot(const struct co_task *task) {
    return &task->pool->brief[(uintptr_t)task->fn / 16 % CP_BRIEF_FUNCTIONS];
}

static inline bool cp_task_brief(const struct co_task *task) {
    return cp_peek(cp_brief_slot(task)) == (uintptr_t)task->fn;
}

/* steal.c */

/* Stealable tasks wait on a busy worker, which has made sure by a full barrier that others see
 * them. `depth` is how many, if that has just risen to a point where a thief may pay. */
void cp_steal_alert(struct co_pool *pool, size_t depth);
/* For the driver's `idle`, from a worker with no task of its own. */
int64_t cp_steal_idle(struct cp_worker *worker, struct cp_env *env, bool sleeping);
/* The worker has work to do, so it cannot watch. */
void cp_steal_resign(struct cp_worker *worker);

CP_INLINE bool cp_steal_wanted(struct co_pool *pool, size_t depth) {
    int watcher = atomic_load(&pool->watcher);
    return watcher == CP_WATCH_NONE || (watcher >= 0 && depth == cp_peek(&pool->kick_depth));
}

CP_INLINE void cp_steal_offer(struct co_pool *pool, size_t depth) {
    if (CP_UNLIKELY(cp_steal_wanted(pool, depth)))
        cp_steal_alert(pool, depth);
}

/* Puts the task in one of the worker's lanes. Inside an RCU read section. */
CP_INLINE void cp_worker_post(struct cp_worker *target, struct cp_lane *lane,
                              struct co_task *task) {
    struct co_pool *pool = target->pool;
    bool first = cp_lane_post(lane, task);
    struct cp_env *env = atomic_load_explicit(&target->env, memory_order_acquire);
    if (env) /* else the task has run already, and the pool is stopping */
        cp_env_ring(env);
    /* Load `listening` after the post. Pairs with the exchange-then-look in turn_of_worker: one of
     * the two sides sees to it that a task behind a busy worker is watched. */
    if (pool->threads > 1 && !atomic_load(&target->listening))
        cp_steal_offer(pool, first && lane == &target->arrivals ? 2 : 0);
}

#endif
