/* libco's life cycle and loop. Its handles are the runtime's own records under other names. */
#include "runtime/log.h"
#include "runtime/loop.h"
#include "runtime/settings.h"
#include "runtime/share.h"
#include "runtime/switch.h"

enum { DEFAULT_STACK_SIZE = 128 << 10, MAX_SHARE_STACKS = 1 << 20 };

static struct cp_coro *record(stCoRoutine_t *handle) {
    return (struct cp_coro *)handle;
}

/* 0 if it is too large. */
static size_t stack_bytes(int size) {
    if (size > CP_MAX_STACK)
        return 0;
    return cp_stack_round(size > 0 ? (size_t)size : DEFAULT_STACK_SIZE);
}

static void run(void *arg) {
    struct cp_coro *co = arg;
    cp_note_arrival(&co->notes);
    co->fn(co->arg);
    if (co->flags & CP_DOOMED)
        co->flags |= CP_ENDING;
    cp_locals_returned(co);
    if (co->flags & CP_DOOMED)
        cp_locals_destroy(co);
    cp_coro_exit(co, co->flags & CP_DOOMED);
}

int co_create(stCoRoutine_t **handle, const stCoRoutineAttr_t *attr, pfn_co_routine_t fn,
              void *arg) {
    size_t size = stack_bytes(attr ? attr->stack_size : 0);
    struct cp_shares *shares = attr ? (struct cp_shares *)attr->share_stack : NULL;
    if (!handle || (!size && !shares))
        return -EINVAL;
    *handle = NULL;
    int error = -ENOMEM;
    struct cp_env *env = cp_env_open(&error);
    struct cp_coro *co = env ? cp_coro_create(env, size, shares) : NULL;
    if (!co)
        return error;
    co->fn = fn;
    co->arg = arg;
    if (!fn) /* libco accepts it, and the coroutine ends at once */
        cp_poke(&co->state, CP_DONE);
    *handle = (stCoRoutine_t *)co;
    return 0;
}

/* Gets any coroutine but a suspended one of this thread ready to be resumed, if it can be. */
static CP_NOINLINE bool make_resumable(struct cp_coro *co) {
    if (!co || !cp_thread.env || cp_env_of(co) != cp_thread.env) {
        cp_log("co_resume has no effect on %s", co ? "a coroutine of another thread" : "NULL");
        return false;
    }
    unsigned state = cp_peek(&co->state);
    if (state == CP_RUNNING || (co->flags & CP_MAIN)) {
        cp_log("co_resume has no effect on a coroutine that is running");
        return false;
    }
    if (state == CP_NEW)
        cp_coro_prepare(co, run);
    else if (state == CP_READY || (state != CP_DONE && co->kind->resumable))
        cp_wait_abort(co);
    else
        return false;
    return true;
}

CP_INLINE void resume(struct cp_coro *co) {
    struct cp_coro *self = cp_thread.current;
    co->resumer = self;
    cp_poke(&co->state, CP_RUNNING);
    cp_switch(self, co);
}

static CP_NOINLINE void resume_carefully(struct cp_coro *co) {
    if (make_resumable(co))
        resume(co);
}

void co_resume(stCoRoutine_t *handle) {
    struct cp_coro *co = record(handle);
    if (CP_LIKELY(co && cp_env_of(co) == cp_thread.env && cp_peek(&co->state) == CP_SUSPENDED))
        resume(co);
    else
        resume_carefully(co);
}

CP_INLINE void suspend(struct cp_coro *co) {
    cp_poke(&co->state, CP_SUSPENDED);
    cp_switch(co, cp_give_way(cp_thread.env, co));
}

static CP_NOINLINE void yield_carefully(struct cp_coro *co) {
    if (!co || (co->flags & CP_MAIN)) {
        cp_log("co_yield has no effect outside a coroutine");
    } else if (co->flags & CP_DOOMED) {
        co->flags |= CP_ENDING;
        cp_locals_destroy(co);
        cp_coro_exit(co, true);
    } else if (cp_wait_watch(co)) { /* a cancelled task must come to its end */
        co_sched_yield();
    } else {
        co->kind = NULL;
        suspend(co);
    }
}

CP_INLINE void yield(void) {
    struct cp_coro *co = cp_thread.current;
    if (CP_UNLIKELY(!co || (co->flags & (CP_MAIN | CP_DOOMED | CP_CARRIER))))
        yield_carefully(co);
    else
        suspend(co);
}

void co_yield_ct(void) {
    yield();
}

void co_yield(stCoRoutine_t *handle) {
    (void)handle;
    yield();
}

void co_yield_env(stCoRoutineEnv_t *env) {
    (void)env;
    yield();
}

/* The flags of another thread's coroutine change under us, but `task` and `arena` do not. */
static bool from_co_create(const struct cp_coro *co, const char *call) {
    if (co && (co->task || !co->arena))
        cp_log("%s has no effect on a task or on a thread's main context", call);
    return co && !co->task && co->arena;
}

void co_release(stCoRoutine_t *handle) {
    if (from_co_create(record(handle), "co_release"))
        cp_coro_release(record(handle));
}

void co_free(stCoRoutine_t *handle) {
    co_release(handle);
}

void co_reset(stCoRoutine_t *handle) {
    struct cp_coro *co = record(handle);
    if (!from_co_create(co, "co_reset"))
        return;
    if (!cp_thread.env || cp_env_of(co) != cp_thread.env || cp_peek(&co->state) == CP_RUNNING) {
        cp_log("co_reset has no effect on a coroutine that is running or on another thread");
        return;
    }
    cp_wait_abandon(co);
    if (co->flags & CP_SHARED)
        cp_share_vacate(co);
    cp_poke(&co->state, co->fn ? CP_NEW : CP_DONE);
}

stCoRoutine_t *co_self(void) {
    return cp_thread.env ? (stCoRoutine_t *)cp_thread.current : NULL;
}

stCoRoutine_t *GetCurrThreadCo(void) {
    return co_self();
}

stCoRoutineEnv_t *co_get_curr_thread_env(void) {
    return (stCoRoutineEnv_t *)cp_thread.env;
}

stCoEpoll_t *co_get_epoll_ct(void) {
    return (stCoEpoll_t *)cp_env_open(NULL);
}

void co_eventloop(stCoEpoll_t *epoll, pfn_co_eventloop_t callback, void *arg) {
    (void)epoll; /* a thread can run only its own loop */
    for (struct cp_env *env; (env = cp_env_open(NULL));) {
        cp_loop_step(env, callback ? cp_after(CP_MS) : CO_NEVER);
        if (callback && callback(arg) == -1)
            return;
    }
}

stShareStack_t *co_alloc_sharestack(int count, int stack_size) {
    size_t size = stack_bytes(stack_size);
    if (count <= 0 || count > MAX_SHARE_STACKS || !size || cp_setting(CP_SET_STACK_GUARD) < 0) {
        errno = EINVAL;
        return NULL;
    }
    cp_self(); /* installs the fork handlers */
    struct cp_shares *set = cp_shares_create((unsigned)count, size);
    if (!set)
        errno = ENOMEM;
    return (stShareStack_t *)set;
}

int co_free_sharestack(stShareStack_t *stacks) {
    return stacks ? cp_shares_free((struct cp_shares *)stacks) : 0;
}

void co_log_err(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cp_vlog(format, arguments);
    va_end(arguments);
}
