/* Making, shutting down and freeing pools, and the default pool. */
#include "pool/pool.h"

#include "runtime/log.h"
#include "runtime/memory.h"
#include "runtime/rcu.h"
#include "runtime/settings.h"

#include <string.h>

#define FIRST_PAUSE (50 * CP_US)
#define LAST_PAUSE (2 * CP_MS)

/* Taken in this order. */
static pthread_mutex_t default_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic(struct co_pool *) cp_default_pool;
static CDS_LIST_HEAD(pools);

static void before_fork(void) {
    pthread_mutex_lock(&default_lock);
    pthread_mutex_lock(&pools_lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&pools_lock);
    pthread_mutex_unlock(&default_lock);
}

static void after_fork_in_child(void) {
    for (struct cds_list_head *at = pools.next; at != &pools; at = at->next) {
        struct co_pool *pool = cds_list_entry(at, struct co_pool, link);
        pool->inherited = true;
        atomic_store(&pool->stopping, true);
        pthread_mutex_init(&pool->lock, NULL);
        pthread_cond_init(&pool->progress, NULL);
        for (int i = 0; i < pool->threads; i++)
            atomic_store(&pool->workers[i].env, NULL);
    }
    atomic_store(&cp_default_pool, NULL);
    after_fork();
}

static int fork_error;

static void install_fork_handlers(void) {
    fork_error = -pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static int set_up_process(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cp_self(); /* the runtime's handlers come first */
    pthread_once(&once, install_fork_handlers);
    return fork_error;
}

static size_t pool_bytes(int threads) {
    return sizeof(struct co_pool) + (size_t)threads * sizeof(struct cp_worker);
}

/* COPOOL_PIN=1 and =0 are easily typed for on and off. */
static void warn_of_one_cpu(const struct co_pool *pool) {
    static atomic_bool warned;
    if (pool->threads > 1 && cp_setting(CP_SET_PIN) == 1 && !atomic_exchange(&warned, true))
        cp_log("COPOOL_PIN puts all %d workers on CPU %d. A digit there is a CPU; the switch is "
               "on or off",
               pool->threads, cp_setting_pin_cpu(0));
}

static int configure(const co_pool_opts_t *opts, struct co_pool **made) {
    int64_t threads = opts->threads ? opts->threads : cp_setting(CP_SET_THREADS);
    if (!opts->threads && threads < 0)
        return (int)threads;
    int64_t stack_size =
        opts->stack_size ? (int64_t)opts->stack_size : cp_setting(CP_SET_STACK_SIZE);
    if (threads < 1 || threads > CP_MAX_THREADS || stack_size < CP_MIN_STACK ||
        stack_size > CP_MAX_STACK || cp_setting(CP_SET_PIN) < 0)
        return -EINVAL;
    if (!cp_stack_possible((size_t)stack_size))
        return -ENOMEM;
    struct co_pool *pool = cp_zalloc(pool_bytes((int)threads));
    if (!pool)
        return -ENOMEM;
    pool->threads = (int)threads;
    pool->stack_size = cp_stack_round((size_t)stack_size);
    pool->max_tasks = opts->max_tasks;
    pool->opts = *opts;
    const char *name = opts->name ? opts->name : "copool";
    memcpy(pool->name, name, strnlen(name, sizeof pool->name - 1));
    int64_t cores = cp_setting(CP_SET_PIN) ? cp_setting(CP_SET_PIN) : cp_usable_cpus();
    pool->core_each = threads <= cores;
    warn_of_one_cpu(pool);
    cp_poke(&pool->watcher, CP_WATCH_NONE);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->progress, NULL);
    CDS_INIT_LIST_HEAD(&pool->watches);
    for (int i = 0; i < pool->threads; i++) {
        pool->workers[i].pool = pool;
        pool->workers[i].index = i;
        pool->workers[i].deque.open = threads > 1;
        cp_lane_init(&pool->workers[i].arrivals);
        cp_lane_init(&pool->workers[i].placed);
    }
    pthread_mutex_lock(&pools_lock);
    cds_list_add_tail(&pool->link, &pools);
    pthread_mutex_unlock(&pools_lock);
    *made = pool;
    return 0;
}

static void destroy(struct co_pool *pool) {
    pthread_mutex_lock(&pools_lock);
    cds_list_del(&pool->link);
    pthread_mutex_unlock(&pools_lock);
    for (int i = 0; i < pool->threads; i++)
        cp_deque_shrink(&pool->workers[i].deque, 0);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->progress);
    cp_free(pool, pool_bytes(pool->threads));
}

/* Holding the lock. */
static void await_workers(struct co_pool *pool, const int *count) {
    while (*count < pool->running)
        pthread_cond_wait(&pool->progress, &pool->lock);
}

/* Holding the lock, once all have exited. */
static void join_workers(struct co_pool *pool) {
    while (pool->running > 0)
        pthread_join(pool->workers[--pool->running].thread, NULL);
}

/* Blocks the thread rather than parks, since a spawn may start the default pool. */
static int launch(struct co_pool *pool) {
    struct cp_coro *co = cp_self();
    co->no_park++;
    pthread_mutex_lock(&pool->lock);
    while (pool->running < pool->threads && !pool->error) {
        struct cp_worker *worker = &pool->workers[pool->running];
        pool->error = -pthread_create(&worker->thread, NULL, cp_worker_main, worker);
        pool->running += !pool->error;
    }
    await_workers(pool, &pool->opened);
    pool->launched = true;
    pthread_cond_broadcast(&pool->progress);
    int error = pool->error;
    await_workers(pool, error ? &pool->exited : &pool->ready);
    if (error)
        join_workers(pool);
    pthread_mutex_unlock(&pool->lock);
    co->no_park--;
    return error;
}

int co_pool_create(co_pool_t **pool, const co_pool_opts_t *opts) {
    static const co_pool_opts_t defaults;
    if (!pool)
        return -EINVAL;
    *pool = NULL;
    int saved = errno;
    int error = set_up_process();
    if (!error && !(error = configure(opts ? opts : &defaults, pool)) && (error = launch(*pool))) {
        destroy(*pool);
        *pool = NULL;
    }
    errno = saved;
    return error;
}

int cp_pool_or_default(co_pool_t **pool) {
    if (*pool || (*pool = atomic_load_explicit(&cp_default_pool, memory_order_acquire)))
        return 0;
    int error = set_up_process();
    if (error)
        return error;
    if (!cp_logging())
        pthread_mutex_lock(&default_lock);
    else if (pthread_mutex_trylock(&default_lock) != 0) /* the line may come from that very start */
        return -EAGAIN;
    if (!(*pool = cp_peek(&cp_default_pool)) && !(error = co_pool_create(pool, NULL)))
        atomic_store_explicit(&cp_default_pool, *pool, memory_order_release);
    pthread_mutex_unlock(&default_lock);
    return error;
}

int cp_pool_resolve(co_pool_t **pool) {
    struct co_task *task = cp_self()->task;
    if (!*pool && task && task->pool && !task->pool->inherited)
        *pool = task->pool;
    return cp_pool_or_default(pool);
}

int co_pool_threads(co_pool_t *pool) {
    int error = cp_pool_or_default(&pool);
    return error ? error : pool->threads;
}

co_env_id_t co_pool_env(co_pool_t *pool, int worker) {
    if (cp_pool_or_default(&pool) != 0 || worker < 0 || worker >= pool->threads)
        return 0;
    return pool->workers[worker].env_id;
}

int cp_pool_watch(co_pool_t *pool, struct cp_pool_watch *watch) {
    pthread_mutex_lock(&pool->lock);
    bool stopping = atomic_load(&pool->stopping);
    if (!stopping)
        cds_list_add_tail(&watch->link, &pool->watches);
    pthread_mutex_unlock(&pool->lock);
    return stopping ? -ESHUTDOWN : 0;
}

void cp_pool_unwatch(co_pool_t *pool, struct cp_pool_watch *watch) {
    pthread_mutex_lock(&pool->lock);
    cds_list_del(&watch->link);
    pthread_mutex_unlock(&pool->lock);
}

static void refuse_outsiders(struct co_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    if (!atomic_exchange(&pool->stopping, true)) {
        struct cp_pool_watch *watch;
        cds_list_for_each_entry (watch, &pool->watches, link) {
            watch->stop(watch);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    cp_rcu_synchronize();
}

static bool no_tasks(struct co_pool *pool) {
    return cp_pool_live(pool) == 0;
}

static bool unused(struct co_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    bool unwatched = cds_list_empty(&pool->watches);
    pthread_mutex_unlock(&pool->lock);
    return unwatched && no_tasks(pool);
}

static bool dismiss_and_join(struct co_pool *pool) {
    struct cp_coro *co = cp_self();
    co->no_park++;
    pthread_mutex_lock(&pool->lock);
    if (!pool->dismissed)
        co_sem_post(&pool->dismissal, (unsigned)pool->threads);
    pool->dismissed = true;
    bool gone = pool->exited == pool->threads;
    if (gone)
        join_workers(pool);
    pthread_mutex_unlock(&pool->lock);
    co->no_park--;
    return gone;
}

/* Asking again and again spares the workers a shared count of tasks. */
static bool poll_until(struct co_pool *pool, bool (*done)(struct co_pool *), int64_t end) {
    for (int64_t pause = FIRST_PAUSE; !done(pool); pause = CP_MIN(2 * pause, LAST_PAUSE)) {
        int64_t now = cp_now();
        if (now >= end)
            return false;
        cp_sleep_until(cp_self(), CP_MIN(now + pause, end), false);
    }
    return true;
}

static bool called_from(const struct co_pool *pool) {
    const struct cp_coro *co = cp_self();
    const struct cp_worker *worker = cp_thread.env ? cp_peek(&cp_thread.env->owner) : NULL;
    return (co->task && co->task->pool == pool) || (worker && worker->pool == pool);
}

int co_pool_shutdown(co_pool_t *pool, int64_t grace) {
    int error = cp_pool_or_default(&pool);
    if (error || pool->inherited)
        return error;
    if (called_from(pool))
        return -EDEADLK;
    int64_t end = cp_after(CP_MAX(grace, 0));
    refuse_outsiders(pool);
    if (!poll_until(pool, unused, end)) {
        error = no_tasks(pool) ? 0 : -ETIMEDOUT;
        atomic_store(&pool->cancelled, true);
        cp_env_sweep_all();
    }
    poll_until(pool, unused, CO_NEVER);
    poll_until(pool, dismiss_and_join, CO_NEVER);
    return error;
}

/* The default pool's memory stays, since any thread may still hold it; the next use starts a new
 * one. So does an inherited pool's, which the task that forked may still count itself in. */
void co_pool_free(co_pool_t *pool) {
    struct co_pool *target = pool ? pool : atomic_load(&cp_default_pool);
    if (!target || target->inherited)
        return;
    if (co_pool_shutdown(target, 0) == -EDEADLK)
        cp_log("co_pool_free has no effect from inside the pool");
    else if (pool)
        destroy(pool);
    else
        atomic_compare_exchange_strong(&cp_default_pool, &target, NULL);
}
