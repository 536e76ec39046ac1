/* Adding up the counters that workers keep for themselves. */
#include "pool/pool.h"

#include "runtime/rcu.h"

static uint64_t acquire(_Atomic uint64_t *counter) {
    return atomic_load_explicit(counter, memory_order_acquire);
}

static uint64_t minus(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

/* Reads the counts that subtract before those that add. A task is counted as spawned before it can
 * finish, and as posted before it is counted as passed on, so none that is live is missed. */
static void count_tasks(struct co_pool *pool, int first, int end, bool whole, co_stats_t *stats) {
    uint64_t passed_on = 0;
    stats->finished = whole ? acquire(&pool->finished_elsewhere) : 0;
    for (struct cp_worker *worker = pool->workers + first; worker < pool->workers + end; worker++) {
        stats->finished += acquire(&worker->finished);
        passed_on += acquire(&worker->passed_on);
    }
    uint64_t accepted = whole ? acquire(&pool->spawned_elsewhere) : 0;
    for (struct cp_worker *worker = pool->workers + first; worker < pool->workers + end; worker++)
        accepted += acquire(&worker->spawned) + acquire(&worker->pinned) +
                    acquire(&worker->arrivals.posted) + acquire(&worker->placed.posted);
    stats->spawned = minus(accepted, passed_on);
    stats->live = minus(stats->spawned, stats->finished);
}

uint64_t cp_pool_live(struct co_pool *pool) {
    co_stats_t stats;
    count_tasks(pool, 0, pool->threads, true, &stats);
    return stats.live;
}

void cp_stats_of_env(const struct cp_env *env, co_stats_t *stats) {
    const struct cp_counters *counters = &env->counters;
    int64_t idle = cp_peek(&counters->idle_ns);
    int64_t now = cp_now();
    idle += idle < 0 ? now : 0;
    *stats = (co_stats_t){.migrations = cp_peek(&counters->migrations),
                          .wakeups = cp_peek(&counters->wakeups),
                          .stalls = cp_peek(&counters->stalls),
                          .busy_ns = minus((uint64_t)(now - env->opened_at), (uint64_t)idle),
                          .idle_ns = (uint64_t)idle,
                          .stacks = cp_peek(&counters->stacks),
                          .stack_bytes = cp_peek(&counters->stack_bytes)};
}

uint64_t cp_never_falling(_Atomic uint64_t *highest, uint64_t value) {
    uint64_t seen = atomic_load(highest);
    while (seen < value && !atomic_compare_exchange_weak(highest, &seen, value))
        continue;
    return CP_MAX(seen, value);
}

static uint64_t count_queued(struct cp_worker *worker) {
    uint64_t received = acquire(&worker->pinned_received);
    uint64_t in_inbox = minus(acquire(&worker->pinned), received);
    return in_inbox + (uint64_t)cp_peek(&worker->pinned_waiting) + cp_worker_backlog(worker);
}

static void add_worker(struct cp_worker *worker, co_stats_t *total) {
    co_stats_t own;
    cp_rcu_enter();
    const struct cp_env *env = atomic_load(&worker->env);
    if (env)
        cp_stats_of_env(env, &own);
    else
        own = worker->last;
    cp_rcu_leave();
    total->queued += count_queued(worker);
    total->steals += cp_peek(&worker->steals);
    total->migrations += own.migrations;
    total->wakeups += own.wakeups;
    total->stalls += own.stalls;
    /* A loop dates a change between busy and idle a little before it shows. */
    total->busy_ns += cp_never_falling(&worker->busy_read, own.busy_ns);
    total->idle_ns += cp_never_falling(&worker->idle_read, own.idle_ns);
    total->stacks += env ? own.stacks : 0;
    total->stack_bytes += env ? own.stack_bytes : 0;
}

int co_pool_stats(co_pool_t *pool, int worker, co_stats_t *stats) {
    int error = stats ? cp_pool_or_default(&pool) : -EINVAL;
    if (error || worker < -1 || worker >= pool->threads)
        return error ? error : -EINVAL;
    *stats = (co_stats_t){0};
    bool whole = worker < 0;
    int first = whole ? 0 : worker;
    int end = whole ? pool->threads : worker + 1;
    count_tasks(pool, first, end, whole, stats);
    for (int i = first; i < end; i++)
        add_worker(&pool->workers[i], stats);
    if (!whole) /* tasks move between workers, so one worker's counts do not subtract */
        stats->live = stats->queued + (uint64_t)cp_peek(&pool->workers[worker].carriers);
    return 0;
}
