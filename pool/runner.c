/* The driver that a pool gives an env: which task starts next, and when. */
#include "pool/runner.h"

#include "runtime/share.h"

#include <sched.h>

enum source { OWN, PINNED, PLACED, ARRIVALS, SOURCES };
enum { SHARE_STACKS = 4, OLDEST_RUN = 128, IDLE_DEQUE_CAPACITY = 4096 };

#define RETRY_PERIOD (5 * CP_MS)
#define FETCH_PERIOD (4 * CP_US)
#define OLDEST_PERIOD CP_MS

static struct co_task *next_pinned(struct co_task *task) {
    struct cds_wfcq_node *node = task->message.node.next;
    return node ? caa_container_of(node, struct co_task, message.node) : NULL;
}

static void pin(struct cp_runner *runner, struct co_task *task) {
    task->message.node.next = NULL;
    if (runner->first)
        runner->last->message.node.next = &task->message.node;
    else
        runner->first = task;
    runner->last = task;
    if (runner->worker)
        cp_count(&runner->worker->pinned_waiting, 1);
}

void cp_runner_accept(struct cp_env *env, struct cp_message *message) {
    struct cp_runner *runner = cp_runner_attach(env);
    struct co_task *task = caa_container_of(message, struct co_task, message);
    if (runner->worker && runner->worker->pool == task->pool)
        cp_count(&runner->worker->pinned_received, 1);
    pin(runner, task);
    cp_env_has_tasks(env);
    cp_env_has_work(env);
}

/* Taking the oldest task ends as soon as one turns out to have a tree of its own. */
static struct co_task *take_own(struct cp_worker *worker) {
    if (CP_UNLIKELY(worker->oldest_left) && cp_deque_size(&worker->deque) <= worker->oldest_below) {
        worker->oldest_left--;
        return cp_deque_pop(&worker->deque, true);
    }
    worker->oldest_left = 0;
    return cp_deque_pop(&worker->deque, false);
}

static struct co_task *take_from_lane(struct cp_lane *lane, bool fetch) {
    struct co_task *task = NULL;
    if (fetch || cp_queue_first(&lane->out))
        cp_lane_take(lane, &task, 1, fetch);
    return task;
}

/* Each look at the senders' end takes a cache line from them. So after a look that brought several
 * tasks, the next waits a little, and finds more. */
static struct co_task *take_arrival(struct cp_env *env, struct cp_worker *worker) {
    struct cp_lane *lane = &worker->arrivals;
    struct co_task *task = take_from_lane(lane, false);
    if (task || env->now < worker->fetch_at || !cp_lane_size(lane))
        return task;
    task = take_from_lane(lane, true);
    if (cp_queue_first(&lane->out))
        worker->fetch_at = cp_after(FETCH_PERIOD);
    return task;
}

CP_INLINE struct co_task *take_from(struct cp_runner *runner, enum source source) {
    struct cp_worker *worker = runner->worker;
    if (source == PINNED) {
        struct co_task *task = runner->first;
        if (task)
            runner->first = next_pinned(task);
        if (task && worker)
            cp_count(&worker->pinned_waiting, -1);
        return task;
    }
    if (!worker)
        return NULL;
    if (source == OWN)
        return take_own(worker);
    if (source == PLACED)
        return cp_lane_size(&worker->placed) ? take_from_lane(&worker->placed, true) : NULL;
    return take_arrival(caa_container_of((void *)runner, struct cp_env, driver_room), worker);
}

/* A task's own children come first, which keeps trees shallow. Each turn favours one source for one
 * task, so that none starves. */
CP_INLINE struct co_task *take_any(struct cp_runner *runner, enum source *source) {
    struct co_task *task = NULL;
    if (CP_UNLIKELY(runner->favoured)) {
        *source = runner->favoured;
        runner->favoured = OWN;
        if ((task = take_from(runner, *source)))
            return task;
    }
    if ((task = take_from(runner, *source = OWN)) || (task = take_from(runner, *source = PINNED)) ||
        (task = take_from(runner, *source = PLACED)))
        return task;
    return take_from(runner, *source = ARRIVALS);
}

struct co_task *cp_runner_take(struct cp_env *env, int others) {
    struct cp_runner *runner = cp_runner_of(env);
    struct cp_worker *worker = runner->worker;
    for (;;) {
        enum source source;
        struct co_task *task = take_any(runner, &source);
        if (!task)
            env->tasks_waiting = false;
        if (!task || others <= 0 || source == PINNED || source == PLACED ||
            worker->pool->threads == 1 || cp_task_brief(task) ||
            !cp_place_elsewhere(worker, others, task))
            return task;
    }
}

static struct cp_shares *shares_of(struct cp_runner *runner, size_t stack_size) {
    struct cp_shares *set = runner->shares;
    while (set && set->stack_size != stack_size)
        set = set->next;
    if (!set && (set = cp_shares_create(SHARE_STACKS, stack_size))) {
        set->next = runner->shares;
        runner->shares = set;
    }
    return set;
}

struct cp_coro *cp_runner_start(struct cp_env *env, struct co_task *task) {
    struct cp_runner *runner = cp_runner_of(env);
    size_t size = cp_task_stack_size(task);
    struct cp_shares *shares = task->share_stack ? shares_of(runner, size) : NULL;
    struct cp_coro *co = task->share_stack && !shares ? NULL : cp_coro_create(env, size, shares);
    if (CP_UNLIKELY(!co)) {
        pin(runner, task);
        runner->retry_at = cp_after(RETRY_PERIOD);
        return NULL;
    }
    co->task = task;
    co->task_fn = task->fn;
    cp_coro_prepare(co, cp_carrier_main);
    cp_poke(&co->state, CP_RUNNING);
    runner->carriers++;
    cp_runner_publish(runner);
    return co;
}

static bool has_tasks(struct cp_env *env) {
    struct cp_worker *worker = cp_runner_of(env)->worker;
    if (cp_runner_of(env)->first || !worker)
        return cp_runner_of(env)->first;
    return cp_deque_size(&worker->deque) || cp_lane_size(&worker->placed) ||
           (env->now >= worker->fetch_at && cp_lane_size(&worker->arrivals));
}

/* Each retry favours another source, or the task that found no stack could go first every time. */
static CP_COLD bool may_retry(const struct cp_env *env, struct cp_runner *runner) {
    if (runner->retry_at > env->now)
        return false;
    runner->retry_at = 0;
    runner->favoured = ++runner->retries % SOURCES;
    return true;
}

static struct cp_coro *next(struct cp_env *env) {
    struct cp_runner *runner = cp_runner_of(env);
    if (CP_UNLIKELY(runner->retry_at) && !may_retry(env, runner)) {
        env->tasks_waiting = false;
        return NULL;
    }
    struct co_task *task = cp_runner_take(env, runner->carriers - runner->joining);
    return task ? cp_runner_start(env, task) : NULL;
}

static void turn_of_worker(struct cp_env *env, struct cp_worker *worker) {
    struct co_pool *pool = worker->pool;
    if (env->tasks_waiting && worker->deque.buried &&
        env->now - worker->oldest_at > OLDEST_PERIOD) {
        worker->oldest_at = env->now;
        worker->oldest_left = OLDEST_RUN;
        worker->oldest_below = cp_deque_size(&worker->deque);
    }
    /* A loop inside a coroutine may return to it, and that is work too. */
    bool other_work = cp_thread.ready.first || cp_runner_of(env)->first || env->loops > 1;
    if (worker->kept_back && other_work) {
        worker->kept_back = false;
        if (cp_worker_backlog(worker))
            cp_steal_offer(pool, 0);
    }
    if (pool->threads == 1 || !cp_peek(&worker->listening) || !(env->tasks_waiting || other_work))
        return;

    /* Senders that saw us listening have left it to us to have their tasks watched. Store
     * `listening` before loading the backlog and `watcher`. Pairs with the post-then-load in
     * cp_worker_post, and with the store-then-look in give_up_role. */
    atomic_exchange(&worker->listening, false);
    cp_fence();
    uint64_t backlog = cp_worker_backlog(worker);
    worker->kept_back = backlog == 1 && !other_work;
    env->tasks_waiting |= backlog > 0;
    cp_steal_resign(worker);
    if (backlog && !worker->kept_back)
        cp_steal_offer(pool, (size_t)CP_MIN(backlog, 2U));
}

static void turn(struct cp_env *env) {
    struct cp_runner *runner = cp_runner_of(env);
    if (!env->tasks_waiting && runner->retry_at <= env->now && has_tasks(env))
        env->tasks_waiting = env->woken_by_inbox = true;
    runner->favoured = cp_peek(&env->counters.turns) % SOURCES;
    if (runner->worker)
        turn_of_worker(env, runner->worker);
}

static int64_t idle(struct cp_env *env, bool sleeping) {
    struct cp_runner *runner = cp_runner_of(env);
    struct cp_worker *worker = runner->worker;
    if (runner->retry_at > env->now)
        return runner->retry_at;
    if (has_tasks(env)) {
        if (sleeping)
            sched_yield(); /* a sender may be half way through, and need this CPU */
        return 0;
    }
    if (!worker)
        return CO_NEVER;
    if (env->now < worker->fetch_at)
        return sleeping ? 0 : CO_NEVER;
    if (sleeping)
        cp_deque_shrink(&worker->deque, IDLE_DEQUE_CAPACITY);
    if (worker->pool->threads == 1)
        return CO_NEVER;
    if (!cp_peek(&worker->listening))
        cp_poke(&worker->listening, true);
    return cp_steal_idle(worker, env, sleeping);
}

static bool busy(struct cp_env *env) {
    return cp_runner_of(env)->carriers || cp_runner_of(env)->first;
}

/* In a forked child the tasks are gone, and their pools count as shut down. */
static void forget_tasks(struct cp_env *env, struct cp_runner *runner) {
    struct cp_coro *co;
    if (runner->worker)
        cp_worker_dismiss_in_child(runner->worker);
    *runner = (struct cp_runner){.shares = runner->shares};
    cds_list_for_each_entry (co, &env->coros, sibling) {
        runner->carriers += co->task != NULL;
        co->flags &= (uint16_t)~CP_AT_HOME;
    }
}

static void detach(struct cp_env *env, bool forked) {
    struct cp_runner *runner = cp_runner_of(env);
    if (forked) {
        forget_tasks(env, runner);
        return;
    }
    for (struct cp_shares *set; (set = runner->shares);) {
        runner->shares = set->next;
        cp_shares_free(set);
    }
}

struct cp_runner *cp_runner_attach(struct cp_env *env) {
    static const struct cp_driver driver = {
        next, turn, idle, cp_carrier_cancelled, cp_carrier_moving, busy, detach};
#ifdef CP_WITH_HOOKS
    if (!env->driver)
        co_hooks_live(); /* tasks count on them, so it says why if they are not */
#endif
    env->driver = &driver;
    return cp_runner_of(env);
}
