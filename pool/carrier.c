/* A task's life on its coroutine: start, cancellation, migration and end. */
#include "pool/runner.h"

#include "pool/group.h"
#include "runtime/share.h"

/* `kind` stays this until the task first waits or yields. */
static const struct cp_wait_kind never_waited = {.name = "nothing"};

static struct cp_worker *home_worker(const struct cp_runner *runner, const struct co_task *task) {
    return runner->worker && runner->worker->pool == task->pool ? runner->worker : NULL;
}

static void set_name(struct cp_coro *co, const char *name) {
    struct cp_env *env = cp_env_of(co);
    cp_spin_lock(&env->coros_lock);
    co->name = name;
    co->flags = name ? co->flags | CP_NAMED : co->flags & (uint16_t)~CP_NAMED;
    cp_spin_unlock(&env->coros_lock);
}

static CP_NOINLINE void apply_extras(struct cp_coro *co, const struct cp_task_extras *extras) {
    if (extras->deadline)
        co_set_deadline(extras->deadline);
    if (extras->name[0])
        set_name(co, extras->name);
}

/* `place`: the carrier's CP_SHARED and CP_AT_HOME for this task. */
CP_INLINE void begin(struct cp_coro *co, struct co_task *task, unsigned place) {
    co->task = task;
    co->task_fn = task->fn;
    co->kind = &never_waited;
    co->flags = (uint16_t)(place | CP_CARRIER | CP_HOOKS | CP_UNWATCHED | CP_FRESH);
    cp_coro_clear_limits(co);
    *cp_env_of(co)->thread->errno_at = 0;
}

static unsigned at_home(const struct cp_runner *runner, const struct cp_coro *co,
                        const struct co_task *task) {
    bool usual = home_worker(runner, task) && !(co->flags & CP_SHARED) &&
                 co->stack_size == task->pool->stack_size && !task->pool->max_tasks;
    return usual ? CP_AT_HOME : 0;
}

static CP_NOINLINE void begin_any(struct cp_coro *co, struct co_task *task) {
    begin(co, task, (co->flags & CP_SHARED) | at_home(cp_runner_of(cp_env_of(co)), co, task));
    if (CP_UNLIKELY(task->has_extras))
        apply_extras(co, cp_task_extras(task));
}

/* The task turns out to last, and its `fn` is about to be overwritten. */
static void no_longer_fresh(struct cp_coro *co, struct co_task *task) {
    if (!(co->flags & CP_FRESH))
        return;
    co->flags &= (uint16_t)~CP_FRESH;
    if (task->pool && cp_task_brief(task))
        cp_poke(cp_brief_slot(task), CP_LASTING);
}

bool cp_carrier_cancelled(struct cp_coro *co, bool watch) {
    struct co_task *task = co->task;
    struct cp_group *group = task->group;
    if (watch) {
        no_longer_fresh(co, task);
        co->flags &= (uint16_t)~CP_UNWATCHED;
        if (group || !(cp_peek(&task->state) & CP_TASK_DETACHED))
            cp_task_watch(task, co);
        if (group && !(co->flags & CP_ENROLLED))
            cp_group_enrol(group, co);
    }
    return (atomic_load(&task->state) & CP_TASK_CANCELLED) ||
           (group && atomic_load(&group->cancelled)) ||
           (task->pool && atomic_load(&task->pool->cancelled)) || cp_env_of(co)->closing;
}

void cp_carrier_moving(struct cp_coro *co, bool arrived) {
    struct cp_runner *runner = cp_runner_attach(cp_env_of(co));
    runner->carriers += arrived ? 1 : -1;
    cp_runner_publish(runner);
    co->flags &= (uint16_t)~CP_AT_HOME;
    if (arrived) {
        co->flags |= (uint16_t)at_home(runner, co, co->task);
        return;
    }
    no_longer_fresh(co, co->task);
    co->flags |= CP_UNWATCHED;
    cp_poke(&co->task->env, 0);
}

CP_INLINE void count_at_home(struct cp_worker *worker, const struct cp_coro *co,
                             const struct co_task *task) {
    if (co->kind == &never_waited && !cp_peek(cp_brief_slot(task)))
        cp_poke(cp_brief_slot(task), (uintptr_t)task->fn);
    atomic_store_explicit(&worker->finished, cp_peek(&worker->finished) + 1, memory_order_release);
}

/* The pool may be freed once its last task is counted. */
static void count_finished(struct cp_runner *runner, struct cp_coro *co, struct co_task *task) {
    struct co_pool *pool = task->pool;
    if (pool && pool->max_tasks)
        atomic_fetch_sub(&pool->admitted, 1);
    if (home_worker(runner, task))
        count_at_home(runner->worker, co, task);
    else if (pool)
        atomic_fetch_add(&pool->finished_elsewhere, 1);
}

CP_INLINE void end(struct cp_runner *runner, struct cp_coro *co, struct co_task *task,
                   void *result) {
    if (CP_UNLIKELY(co->flags & CP_ENROLLED))
        cp_group_unenrol(task->group, co);
    if (CP_UNLIKELY(co->flags & CP_NAMED))
        set_name(co, NULL);
    count_finished(runner, co, task);
    co->task = NULL;
    /* With no handle and out of its group's list, no one else can come to touch it. */
    if (atomic_load_explicit(&task->state, memory_order_acquire) == CP_TASK_DETACHED)
        cp_task_free(task);
    else
        cp_task_complete(task, result);
}

CP_INLINE bool fits(const struct cp_coro *co, struct co_task *task) {
    if (CP_UNLIKELY(co->flags & CP_SHARED))
        return task->share_stack && co->share->set->stack_size == cp_task_stack_size(task);
    return !task->share_stack && co->stack_size == cp_task_stack_size(task);
}

/* Not inlined: it uses cp_thread, and the caller may have changed threads. */
static CP_NOINLINE void start_apart(struct cp_env *env, struct co_task *task) {
    struct cp_coro *other = cp_runner_start(env, task);
    if (other) {
        other->kind = NULL;
        cp_ready_push(other);
    }
}

/* The task that takes over the carrier's stack. Those that are ready go before any. */
CP_INLINE struct co_task *follower(struct cp_env *env, struct cp_coro *co) {
    struct cp_runner *runner = cp_runner_of(env);
    struct cp_thread *thread = env->thread;
    if (thread->ready.first || co->resumer || thread->budget <= 0 || runner->retry_at == CO_NEVER)
        return NULL;
    struct co_task *task = cp_runner_take(env, runner->carriers - runner->joining - 1);
    if (!task)
        return NULL;
    thread->budget--;
    if (CP_LIKELY(fits(co, task)))
        return task;
    start_apart(env, task);
    return NULL;
}

/* Ends the task, maybe on another thread than it began on, and begins the next or ends the carrier.
 * While tasks of one group follow each other, the running one keeps the group open, so the ended
 * ones are subtracted together: `owed` counts them. */
static CP_NOINLINE size_t advance_to_any(struct cp_coro *co, void *result, size_t owed) {
    if (CP_UNLIKELY(co->locals))
        cp_locals_destroy(co);
    struct cp_env *env = cp_env_of(co);
    struct cp_runner *runner = cp_runner_of(env);
    struct cp_group *group = co->task->group;
    end(runner, co, co->task, result);
    struct co_task *task = follower(env, co);
    owed++;
    if (!task || task->group != group) {
        if (group)
            cp_group_subtract(group, owed);
        owed = 0;
    }
    if (!task) {
        runner->carriers--;
        cp_runner_publish(runner);
        cp_coro_exit(co, true);
    }
    begin_any(co, task);
    return owed;
}

/* The same, for a run of plain, detached siblings that never wait: the bulk of a fan-out, or of
 * what a thread submits. */
CP_INLINE size_t advance_to_sibling(struct cp_coro *co, struct co_task *next, size_t owed) {
    struct cp_env *env = cp_env_of(co);
    env->thread->budget--;
    count_at_home(cp_runner_of(env)->worker, co, co->task);
    cp_record_push(&env->thread->records, co->task);
    begin(co, next, CP_AT_HOME);
    return owed + 1;
}

/* The worker's deque is empty. As in cp_runner_take, arrivals are the last source, and one that may
 * last is first offered to the other workers. */
static CP_NOINLINE size_t advance_to_arrival(struct cp_coro *co, void *result, size_t owed) {
    struct cp_runner *runner = cp_runner_of(cp_env_of(co));
    struct cp_lane *lane = &runner->worker->arrivals;
    bool due =
        cp_queue_first(&lane->out) && !runner->first && !cp_lane_size(&runner->worker->placed);
    bool stays = runner->carriers - runner->joining <= 1 || cp_task_brief(co->task);
    struct co_task *next = due && stays ? cp_lane_pop_sibling(lane, co->task) : NULL;
    return next ? advance_to_sibling(co, next, owed) : advance_to_any(co, result, owed);
}

/* Apart from the carrier's own frame, which each parked task on a share stack pays for. All its
 * calls are tail calls, so it saves few registers. */
static CP_NOINLINE size_t advance(struct cp_coro *co, void *result, size_t owed) {
    struct co_task *task = co->task;
    if (co->kind != &never_waited || co->locals || !(co->flags & CP_AT_HOME) || task->has_extras ||
        atomic_load_explicit(&task->state, memory_order_acquire) != CP_TASK_DETACHED)
        return advance_to_any(co, result, owed);
    struct cp_env *env = cp_env_of(co);
    struct cp_runner *runner = cp_runner_of(env);
    struct cp_worker *worker = runner->worker;
    if (env->thread->ready.first || env->thread->budget <= 0 || runner->favoured ||
        worker->oldest_left || !cp_records_have_room(&env->thread->records))
        return advance_to_any(co, result, owed);
    if (cp_deque_empty(&worker->deque))
        return advance_to_arrival(co, result, owed);
    struct co_task *next = cp_deque_pop_sibling(&worker->deque, task);
    return CP_LIKELY(next) ? advance_to_sibling(co, next, owed) : advance_to_any(co, result, owed);
}

void cp_carrier_main(void *arg) {
    struct cp_coro *co = arg;
    cp_note_arrival(&co->notes);
    begin_any(co, co->task);
    for (size_t owed = 0;;) {
        cp_context_reset_fp();
        void *result = co->task->fn(co->task->arg);
        owed = advance(co, result, owed);
    }
}
