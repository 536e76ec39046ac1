/* Accepting a task: on the spawner's own worker, on another, or on a named env. */
#include "pool/group.h"
#include "pool/runner.h"
#include "runtime/memory.h"
#include "runtime/rcu.h"
#include "runtime/settings.h"

#include <string.h>

enum { MAX_NAME = 255, SUBMIT_RUN_BITS = 8 };

#define GOLDEN_RATIO 0x9e3779b9U /* its multiples spread evenly, with no division */

static const co_spawn_opts_t defaults;

static CP_NOINLINE struct co_task *allocate_extras(const co_spawn_opts_t *opts, size_t stack_size) {
    if (stack_size && !cp_stack_possible(stack_size))
        return NULL;
    size_t length = opts->name ? strnlen(opts->name, MAX_NAME) : 0;
    size_t size = sizeof(struct cp_task_extras) + length + 1;
    struct cp_task_extras *extras = cp_alloc(size);
    if (!extras)
        return NULL;
    extras->deadline = opts->deadline;
    extras->stack_size = cp_stack_round(stack_size);
    extras->size = size;
    if (length)
        memcpy(extras->name, opts->name, length);
    extras->name[length] = '\0';
    return &extras->task;
}

static CP_NOINLINE bool admit(struct co_pool *pool) {
    size_t admitted = cp_peek(&pool->admitted);
    while (admitted < pool->max_tasks)
        if (atomic_compare_exchange_weak(&pool->admitted, &admitted, admitted + 1))
            return true;
    return false;
}

struct request {
    co_task_t **handle;
    const co_spawn_opts_t *opts;
    co_fn_t fn;
    void *arg;
};

CP_INLINE void fill(struct co_task *task, struct request request, struct co_pool *pool) {
    task->fn = request.fn;
    task->arg = request.arg;
    task->group = (struct cp_group *)request.opts->group;
    task->pool = pool;
    task->waiters.first = NULL;
    task->share_stack = request.opts->share_stack;
    cp_poke(&task->state, request.handle ? 0 : CP_TASK_DETACHED);
}

/* After this the task must be queued. */
CP_INLINE struct co_task *accept_task(struct co_task *task, co_task_t **handle) {
    if (handle)
        *handle = task;
    if (task->group)
        cp_group_add(task->group);
    return task;
}

CP_INLINE int make(struct request request, struct co_pool *pool, size_t stack_size,
                   struct co_task **made) {
    const co_spawn_opts_t *opts = request.opts;
    bool has_extras = opts->name || opts->deadline || stack_size;
    struct co_task *task = CP_UNLIKELY(has_extras) ? allocate_extras(opts, stack_size)
                                                   : cp_record_take(&cp_thread.records);
    if (CP_UNLIKELY(!task))
        return -ENOMEM;
    task->has_extras = has_extras;
    if (CP_UNLIKELY(pool && pool->max_tasks && !admit(pool))) {
        cp_task_free(task);
        return -EAGAIN;
    }
    fill(task, request, pool);
    *made = accept_task(task, request.handle);
    return 0;
}

static CP_NOINLINE int offer(struct cp_worker *worker) {
    cp_steal_offer(worker->pool, cp_deque_size(&worker->deque));
    return 0;
}

CP_INLINE int queue_here(struct cp_env *env, struct cp_worker *worker, struct co_task *task) {
    cp_count(&worker->spawned, 1);
    cp_deque_push(&worker->deque, task);
    cp_env_has_tasks(env);
    if (!worker->deque.open)
        return 0;
    /* Store the deque's tail before loading `watcher`. Pairs with the fence in give_up_role. */
    cp_fence();
    return cp_steal_wanted(worker->pool, cp_deque_size(&worker->deque)) ? offer(worker) : 0;
}

static int spawn_here(struct request request, struct cp_env *env, struct cp_worker *worker) {
    struct co_task *task;
    if (!cp_deque_has_room(&worker->deque) && !cp_deque_grow(&worker->deque))
        return -ENOMEM;
    int error = make(request, worker->pool, request.opts->stack_size, &task);
    return error ? error : queue_here(env, worker, task);
}

/* A pool's own tasks keep it alive, as does a serve, and they may spawn to the end. For others, the
 * read section makes a shutdown wait until their tasks are counted. */
static bool refused(const struct cp_coro *co, struct co_pool *pool, bool serving) {
    if (!pool || !atomic_load_explicit(&pool->stopping, memory_order_acquire))
        return false;
    return pool->inherited || !(serving || (co->task && co->task->pool == pool));
}

/* A run of tasks goes to one worker, so that it is woken once for them. */
CP_INLINE void post_arrival(struct co_pool *pool, struct co_task *task) {
    uint32_t run = (cp_thread.submitted++ >> SUBMIT_RUN_BITS) * GOLDEN_RATIO;
    struct cp_worker *target = &pool->workers[(uint64_t)run * (uint32_t)pool->threads >> 32];
    cp_worker_post(target, &target->arrivals, task);
}

static int spawn_in_pool(struct request request, struct cp_coro *co, bool serving) {
    struct co_pool *pool = request.opts->pool;
    int error = pool ? 0 : cp_pool_resolve(&pool);
    if (error)
        return error;
    struct cp_env *env = cp_env_of(co);
    struct cp_worker *own = env ? cp_runner_of(env)->worker : NULL;
    struct co_task *task;
    if (own && own->pool == pool && !serving && co->task && co->task->pool == pool)
        return spawn_here(request, env, own);
    cp_rcu_enter();
    if (refused(co, pool, serving)) {
        error = -ESHUTDOWN;
    } else if (own && own->pool == pool && !serving) {
        error = spawn_here(request, env, own);
    } else if (!(error = make(request, pool, request.opts->stack_size, &task))) {
        struct cp_worker *target = serving ? cp_place_choose(pool) : NULL;
        if (target)
            cp_worker_post(target, &target->placed, task);
        else
            post_arrival(pool, task);
    }
    cp_rcu_leave();
    return error;
}

static int spawn_on_found_env(struct request request, struct cp_coro *co, struct cp_env *env,
                              bool serving) {
    struct cp_worker *worker = cp_peek(&env->owner);
    struct co_pool *pool = request.opts->pool;
    if (!pool)
        pool = worker ? worker->pool : NULL;
    if (!pool && co->task && !(co->task->pool && co->task->pool->inherited))
        pool = co->task->pool;
    if (refused(co, pool, serving))
        return -ESHUTDOWN;
    int64_t stack_size = (int64_t)request.opts->stack_size;
    if (!pool && !stack_size && (stack_size = cp_setting(CP_SET_STACK_SIZE)) < 0)
        return -EINVAL;

    struct co_task *task;
    int error = make(request, pool, (size_t)stack_size, &task);
    if (error)
        return error;
    if (pool)
        atomic_fetch_add(
            worker && worker->pool == pool ? &worker->pinned : &pool->spawned_elsewhere, 1);
    task->message.deliver = cp_runner_accept;
    if (env == cp_thread.env)
        cp_runner_accept(env, &task->message);
    else
        cp_env_post(env, &task->message);
    return 0;
}

static int spawn_on_env(struct request request, struct cp_coro *co, bool serving) {
    cp_rcu_enter();
    struct cp_env *env = cp_env_find(request.opts->env);
    int error = env ? spawn_on_found_env(request, co, env, serving) : -ESRCH;
    cp_rcu_leave();
    return error == -ESRCH && refused(co, request.opts->pool, serving) ? -ESHUTDOWN : error;
}

static CP_NOINLINE int spawn_carefully(co_task_t **handle, const co_spawn_opts_t *opts, co_fn_t fn,
                                       void *arg, bool serving) {
    struct request request = {handle, opts, fn, arg};
    struct cp_coro *co = cp_self();
    if (handle)
        *handle = NULL;
    if (!fn || opts->stack_size > CP_MAX_STACK ||
        (opts->stack_size && opts->stack_size < CP_MIN_STACK))
        return -EINVAL;
    if ((co->flags & CP_SHARED) &&
        (cp_on_share_stack(co, arg) || cp_on_share_stack(co, opts->group)))
        return -EINVAL;
    if (cp_peek(&cp_stacks_scarce) && !opts->share_stack && cp_stacks_exhausted())
        return -ENOMEM;
    return opts->env ? spawn_on_env(request, co, serving) : spawn_in_pool(request, co, serving);
}

/* Does it ask for no more than a pool, a group and a share stack, with a record at hand? */
CP_INLINE bool is_plain(const co_spawn_opts_t *opts, co_fn_t fn) {
    uint64_t unusual = opts->env | (uintptr_t)opts->name | (uint64_t)opts->deadline |
                       opts->stack_size | cp_peek(&cp_stacks_scarce);
    return fn && !unusual && cp_thread.records.count;
}

CP_INLINE struct co_task *make_plain(struct request request, struct co_pool *pool) {
    struct co_task *task = cp_record_pop(&cp_thread.records);
    task->has_extras = false;
    fill(task, request, pool);
    return task;
}

static CP_COLD int turn_away(struct co_task *task, co_task_t **handle) {
    cp_task_free(task);
    if (handle)
        *handle = NULL;
    return -ESHUTDOWN;
}

/* The common case outside any pool. */
static CP_NOINLINE int submit(co_task_t **handle, const co_spawn_opts_t *opts, co_fn_t fn,
                              void *arg) {
    struct cp_coro *co = cp_thread.current;
    struct cp_env *env = cp_thread.env;
    struct co_pool *pool = opts->pool;
    if (!pool)
        pool = atomic_load_explicit(&cp_default_pool, memory_order_acquire);
    if (CP_UNLIKELY(!co || co->task || (co->flags & CP_SHARED) ||
                    (env && cp_runner_of(env)->worker) || !pool || pool->max_tasks ||
                    !is_plain(opts, fn)))
        return spawn_carefully(handle, opts, fn, arg, false);
    struct co_task *task = make_plain((struct request){handle, opts, fn, arg}, pool);
    cp_rcu_enter();
    if (CP_UNLIKELY(atomic_load_explicit(&pool->stopping, memory_order_acquire))) {
        cp_rcu_leave();
        return turn_away(task, handle);
    }
    post_arrival(pool, accept_task(task, handle));
    cp_rcu_leave();
    return 0;
}

/* The common case inside one makes no call: a task spawns into its own pool. */
CP_INLINE int spawn(co_task_t **handle, const co_spawn_opts_t *opts, co_fn_t fn, void *arg) {
    struct cp_coro *co = cp_thread.current;
    if (CP_UNLIKELY(!co) || CP_UNLIKELY(!(co->flags & CP_AT_HOME)))
        return submit(handle, opts, fn, arg);
    struct cp_env *env = cp_thread.env;
    struct cp_worker *worker = cp_runner_of(env)->worker;
    if (CP_UNLIKELY(!is_plain(opts, fn) || (opts->pool && opts->pool != worker->pool) ||
                    !cp_deque_has_room(&worker->deque)))
        return spawn_carefully(handle, opts, fn, arg, false);
    struct co_task *task = make_plain((struct request){handle, opts, fn, arg}, worker->pool);
    return queue_here(env, worker, accept_task(task, handle));
}

int co_spawn(co_task_t **task, const co_spawn_opts_t *opts, co_fn_t fn, void *arg) {
    return spawn(task, opts ? opts : &defaults, fn, arg);
}

int co_go(co_fn_t fn, void *arg) {
    return spawn(NULL, &defaults, fn, arg);
}

int cp_spawn_handler(const co_spawn_opts_t *opts, co_fn_t fn, void *arg) {
    return spawn_carefully(NULL, opts ? opts : &defaults, fn, arg, true);
}
