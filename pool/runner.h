/* A runner starts tasks on one env, a worker's or any other. A carrier is the coroutine that runs
 * them: when one task ends, the next takes over its stack. */
#ifndef CP_POOL_RUNNER_H
#define CP_POOL_RUNNER_H

#include "pool/pool.h"
#include "runtime/switch.h"

struct cp_runner {
    struct cp_worker *worker;     /* NULL outside a pool */
    struct co_task *first, *last; /* pinned here, or waiting for a stack; linked by `message` */
    int carriers;
    int joining;       /* carriers that wait for their children */
    unsigned favoured; /* the source that the next task comes from, if it has one */
    unsigned retries;  /* times that `retry_at` has come */
    int64_t retry_at;  /* no task starts on a new stack before this time; CO_NEVER: none at all */
    struct cp_shares *shares;
};

static inline struct cp_runner *cp_runner_of(struct cp_env *env) {
    _Static_assert(sizeof(struct cp_runner) <= sizeof env->driver_room, "fits the env");
    return (struct cp_runner *)env->driver_room;
}

struct cp_runner *cp_runner_attach(struct cp_env *env);
/* A cp_message's `deliver` for a task that is pinned to the env. */
void cp_runner_accept(struct cp_env *env, struct cp_message *message);

/* The next task to start here, or NULL. `others`: the tasks already here, for placement. */
struct co_task *cp_runner_take(struct cp_env *env, int others);
/* A new carrier for the task; or NULL, and the task waits for a stack. */
struct cp_coro *cp_runner_start(struct cp_env *env, struct co_task *task);

/* carrier.c */
void cp_carrier_main(void *co);
bool cp_carrier_cancelled(struct cp_coro *co, bool watch);
void cp_carrier_moving(struct cp_coro *co, bool arrived);

static inline size_t cp_task_stack_size(struct co_task *task) {
    size_t own = task->has_extras ? cp_task_extras(task)->stack_size : 0;
    return own ? own : task->pool->stack_size;
}

/* Tells other workers how loaded this one is. */
CP_INLINE void cp_runner_publish(const struct cp_runner *runner) {
    if (!runner->worker)
        return;
    cp_poke(&runner->worker->load, runner->carriers - runner->joining);
    cp_poke(&runner->worker->carriers, runner->carriers);
}

/* cp_wait_park for a join: a parent is no load while it waits. */
CP_INLINE int cp_park_for_children(struct cp_coro *co) {
    if (!co->task)
        return cp_wait_park(co, CO_NEVER);
    struct cp_runner *runner = cp_runner_of(cp_env_of(co));
    runner->joining++;
    cp_runner_publish(runner);
    int result = cp_wait_park_fast(co);
    runner->joining--;
    cp_runner_publish(runner);
    return result;
}

#endif
