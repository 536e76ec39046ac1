/* What a handle can do: wait, join, detach and cancel. */
#include "pool/task.h"

#include "pool/runner.h"
#include "runtime/memory.h"

void cp_task_free_extras(struct co_task *task) {
    cp_free(task, cp_task_extras(task)->size);
}

static void free_if_unused(struct co_task *task, unsigned state) {
    if ((state & (CP_TASK_DONE | CP_TASK_DETACHED | CP_TASK_NOTICE)) ==
        (CP_TASK_DONE | CP_TASK_DETACHED)) {
        cp_self(); /* the thread's records are freed when it exits */
        cp_task_free(task);
    }
}

void cp_task_complete(struct co_task *task, void *result) {
    task->result = result;
    unsigned state = cp_peek(&task->state);
    while (!(state & CP_TASK_AWAITED)) {
        if (atomic_compare_exchange_weak(&task->state, &state, state | CP_TASK_DONE)) {
            free_if_unused(task, state | CP_TASK_DONE);
            return;
        }
    }
    struct cp_spinlock *lock = cp_lock_for(&task->waiters);
    cp_spin_lock(lock);
    struct cp_waiter *waiters = cp_waitq_claim_many(&task->waiters, SIZE_MAX);
    state = atomic_fetch_or(&task->state, CP_TASK_DONE);
    cp_spin_unlock(lock);
    free_if_unused(task, state | CP_TASK_DONE);
    cp_wait_wake_all(waiters, 0);
}

/* This and cp_task_mark_cancelled both write `state`, so the later one sees the earlier. */
void cp_task_watch(struct co_task *task, struct cp_coro *co) {
    task->co = co;
    cp_poke(&task->env, cp_env_of(co)->id);
    cp_chaos_point();
    atomic_fetch_or(&task->state, CP_TASK_WATCHED);
}

bool cp_task_mark_cancelled(struct co_task *task) {
    unsigned state = cp_peek(&task->state);
    unsigned marks;
    do {
        if (state & (CP_TASK_CANCELLED | CP_TASK_DONE))
            return false;
        marks = CP_TASK_CANCELLED | (state & CP_TASK_WATCHED ? CP_TASK_NOTICE : 0);
    } while (!atomic_compare_exchange_weak(&task->state, &state, state | marks));
    return marks & CP_TASK_NOTICE;
}

/* `env` is NULL if the notice could not be sent: a closed env has cancelled its tasks, and a task
 * that has moved looks at its state before it parks again. */
static void deliver_notice(struct cp_env *env, struct cp_message *message) {
    struct co_task *task = caa_container_of(message, struct co_task, message);
    if (env && cp_peek(&task->env) == env->id && !(cp_peek(&task->state) & CP_TASK_DONE))
        cp_wait_recheck(task->co);
    unsigned others = ~(unsigned)CP_TASK_NOTICE;
    free_if_unused(task, atomic_fetch_and(&task->state, others) & others);
}

void cp_task_notify(struct co_task *task) {
    co_env_id_t id = cp_peek(&task->env);
    struct cp_env *own = cp_thread.env;
    task->message.deliver = deliver_notice;
    cp_chaos_point();
    if (own && own->id == id)
        deliver_notice(own, &task->message);
    else if (cp_env_send(id, &task->message) != 0)
        deliver_notice(NULL, &task->message);
}

void co_cancel(co_task_t *task) {
    if (task && cp_task_mark_cancelled(task))
        cp_task_notify(task);
}

void co_detach(co_task_t *task) {
    if (task)
        free_if_unused(task, atomic_fetch_or(&task->state, CP_TASK_DETACHED) | CP_TASK_DETACHED);
}

static int await(struct co_task *task, bool interruptible) {
    static const struct cp_wait_kind kinds[] = {
        {.name = "task", .lingers = true, .withdraw = cp_waitq_withdraw},
        {.name = "task", .lingers = true, .withdraw = cp_waitq_withdraw, .interruptible = true}};
    if (atomic_load_explicit(&task->state, memory_order_acquire) & CP_TASK_DONE)
        return 0;
    struct cp_coro *co = cp_self();
    if (co->task == task)
        return -EDEADLK;
    struct cp_spinlock *lock = cp_lock_for(&task->waiters);
    cp_spin_lock(lock);
    if (atomic_fetch_or(&task->state, CP_TASK_AWAITED) & CP_TASK_DONE) {
        cp_spin_unlock(lock);
        return 0;
    }
    cp_wait_begin(co, &kinds[interruptible], &task->waiters);
    cp_waitq_push(&task->waiters, &co->waiter);
    cp_spin_unlock(lock);
    return cp_park_for_children(co);
}

int co_task_wait(co_task_t *task) {
    return task ? await(task, true) : -EINVAL;
}

int co_join(co_task_t *task, void **result) {
    int error = co_task_wait(task);
    if (error == -EINVAL || error == -EDEADLK)
        return error;
    if (error) {
        co_cancel(task);
        await(task, false);
    }
    if (result)
        *result = task->result;
    co_detach(task);
    return error;
}
