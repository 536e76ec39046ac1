/* A task: one cache line until it first runs, and a handle until it is joined or detached. */
#ifndef CP_POOL_TASK_H
#define CP_POOL_TASK_H

#include "runtime/wait.h"

/* Whoever makes it DONE and DETACHED with no NOTICE frees the task. */
enum cp_task_state {
    CP_TASK_DONE = 1,
    CP_TASK_DETACHED = 2,
    CP_TASK_CANCELLED = 4,
    CP_TASK_WATCHED = 8, /* it has parked, so a canceller must send a notice to `env` */
    CP_TASK_NOTICE = 16, /* `message` is on its way there */
    CP_TASK_AWAITED = 32 /* `waiters` may not be empty */
};

struct co_task {
    struct cp_message message;
    union {
        co_fn_t fn;              /* until it first parks or migrates */
        _Atomic co_env_id_t env; /* where it is watched; 0 after a migration */
    };
    union {
        void *arg;
        struct cp_coro *co; /* while it is watched */
        void *result;
    };
    struct cp_group *group;
    struct co_pool *pool; /* NULL if it was pinned to an env outside any pool */
    struct cp_waitq waiters;
    atomic_uint state;
    bool share_stack;
    bool has_extras; /* it is the head of a cp_task_extras */
};
_Static_assert(sizeof(struct co_task) <= CP_RECORD_SIZE, "fits a record");

/* The options that few tasks have. */
struct cp_task_extras {
    struct co_task task;
    int64_t deadline;
    size_t stack_size; /* 0: the pool's */
    size_t size;       /* of this allocation */
    char name[];
};

static inline struct cp_task_extras *cp_task_extras(struct co_task *task) {
    return caa_container_of(task, struct cp_task_extras, task);
}

/* Has the unstarted task no options, and the function and group of `last`? */
CP_INLINE bool cp_task_is_sibling(const struct co_task *task, const struct co_task *last) {
    return task->fn == last->fn && task->group == last->group && !task->has_extras &&
           !task->share_stack;
}

void cp_task_free_extras(struct co_task *task);

CP_INLINE void cp_task_free(struct co_task *task) {
    if (CP_UNLIKELY(task->has_extras))
        cp_task_free_extras(task);
    else
        cp_record_give(&cp_thread.records, task);
}

/* Publishes the result, wakes the waiters and lets go of the task. */
void cp_task_complete(struct co_task *task, void *result);
/* Lets cancellers find the running task on its present env. */
void cp_task_watch(struct co_task *task, struct cp_coro *co);
/* Marks it cancelled. If that returns true, call cp_task_notify, holding no lock. */
bool cp_task_mark_cancelled(struct co_task *task);
void cp_task_notify(struct co_task *task);

#endif
