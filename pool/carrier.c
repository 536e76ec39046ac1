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
    cp_spin_unlock(&env->coros_lock);
}

static CP_NOINLINE void apply_extras(struct cp_coro *co, const struct cp_task_extras *extras) {
    if (extras->deadline)
        co_set_deadline(extras->deadline);
    if (extras->name[0])
        set_name(co, extras->name);
}

CP_INLINE void begin(struct cp_runner *runner, struct cp_coro *co, struct co_task *task) {
    struct cp_worker *worker = home_worker(runner, task);
    if (CP_LIKELY(worker))
        cp_count(&worker->started, 1);
    else if (task->pool)
        atomic_fetch_add(&task->pool->started_elsewhere, 1);
    co->task = task;
    co->kind = &never_waited;
    co->flags = (co->flags & CP_SHARED) | CP_CARRIER | CP_HOOKS | CP_UNWATCHED | CP_FRESH;
    cp_coro_clear_limits(co);
    *cp_thread.errno_at = 0;
    cp_context_reset_fp();
    if (CP_UNLIKELY(task->has_extras))
        apply_extras(co, cp_task_extras(task));
}

/* The task turns out to last, and its `fn` is about to be overwritten. */
static void no_longer_fresh(struct cp_coro *co, struct co_task *task) {
    if (!(co->flags & CP_FRESH))
        return;
    co->flags &= (uint16_t)~CP_FRESH;
    if (task->pool && cp_peek(cp_brief_slot(task->pool, task->fn)) == task->fn)
        cp_poke(cp_brief_slot(task->pool, task->fn), NULL);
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
    if (arrived)
        return;
    no_longer_fresh(co, co->task);
    co->flags |= CP_UNWATCHED;
    cp_poke(&co->task->env, 0);
}

/* The pool may be freed once its last task is counted. */
CP_INLINE void count_finished(struct cp_runner *runner, struct cp_coro *co, struct co_task *task) {
    struct co_pool *pool = task->pool;
    struct cp_worker *worker = home_worker(runner, task);
    if (CP_UNLIKELY(pool && pool->max_tasks))
        atomic_fetch_sub(&pool->admitted, 1);
    if (CP_UNLIKELY(!worker)) {
        if (pool)
            atomic_fetch_add(&pool->finished_elsewhere, 1);
        return;
    }
    if (co->kind == &never_waited && cp_peek(cp_brief_slot(pool, task->fn)) != task->fn)
        cp_poke(cp_brief_slot(pool, task->fn), task->fn);
    atomic_store_explicit(&worker->finished, cp_peek(&worker->finished) + 1, memory_order_release);
}

CP_INLINE void end(struct cp_runner *runner, struct cp_coro *co, struct co_task *task,
                   void *result) {
    if (CP_UNLIKELY(co->flags & CP_ENROLLED))
        cp_group_unenrol(task->group, co);
    if (CP_UNLIKELY(co->name))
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

/* The task that takes over the carrier's stack. Those that are ready go before any. */
CP_INLINE struct co_task *follower(struct cp_env *env, struct cp_coro *co) {
    struct cp_runner *runner = cp_runner_of(env);
    if (env->ready.first || co->resumer || env->budget <= 0)
        return NULL;
    struct co_task *task = cp_runner_take(env, runner->carriers - runner->joining - 1);
    if (!task)
        return NULL;
    env->budget--;
    if (CP_LIKELY(fits(co, task)))
        return task;
    struct cp_coro *other = cp_runner_start(env, task);
    if (other) {
        other->kind = NULL;
        cp_ready_push(env, other);
    }
    return NULL;
}

/* Ends the task, maybe on another thread than it began on, and begins the next or ends the carrier.
 * While tasks of one group follow each other, the running one keeps the group open, so the ended
 * ones are subtracted together: `owed` counts them. */
static CP_NOINLINE size_t advance(struct cp_coro *co, void *result, size_t owed) {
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
    begin(runner, co, task);
    return owed;
}

static CP_NOINLINE void begin_first(struct cp_coro *co) {
    begin(cp_runner_of(cp_env_of(co)), co, co->task);
}

void cp_carrier_main(void *arg) {
    struct cp_coro *co = arg;
    cp_note_arrival(&co->notes);
    begin_first(co);
    for (size_t owed = 0;;) {
        void *result = co->task->fn(co->task->arg);
        if (CP_UNLIKELY(co->locals))
            cp_locals_destroy(co);
        owed = advance(co, result, owed);
    }
}
