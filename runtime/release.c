/* co_release, from the coroutine's own thread or any other. */
#include "runtime/env.h"
#include "runtime/memory.h"
#include "runtime/wait.h"

enum { LEAST_STACK = 128 << 10 };

struct release {
    struct cp_message message;
    struct cp_coro *co;
};

/* The rest of a release whose destructors are running. Its caller owns it, as that may migrate in
 * one of them, or be stopped there for good. */
struct remainder {
    struct cp_local local;
    struct cp_coro *co;
};

static void release_remainder(struct cp_local *local) {
    struct remainder *remainder = caa_container_of(local, struct remainder, local);
    struct cp_coro *co = remainder->co;
    cp_free(remainder, sizeof *remainder);
    cp_coro_release(co);
}

/* `co` is in no queue, and of the caller's env or of none. */
static void dispose(struct cp_coro *co) {
    struct cp_coro *self = cp_thread.current;
    bool may_stop = co->locals && self && !(self->flags & CP_MAIN);
    struct remainder *remainder = may_stop ? cp_alloc(sizeof *remainder) : NULL;
    if (!remainder) {
        cp_coro_free(cp_env_of(co), co);
        return;
    }
    remainder->co = co;
    cp_local_add(self, &remainder->local, release_remainder);
    cp_poke(&co->state, CP_DONE);
    cp_locals_destroy(co);
    cp_local_remove(self, &remainder->local);
    release_remainder(&remainder->local);
}

static void release_here(struct cp_coro *co) {
    if (cp_peek(&co->state) == CP_RUNNING) {
        co->flags |= CP_DOOMED;
        return;
    }
    cp_wait_abandon(co);
    dispose(co);
}

static void *free_coroutine(void *co) {
    struct cp_coro *self = cp_self();
    self->no_park++; /* it must not migrate */
    self->flags |= CP_ENDING;
    cp_coro_free(cp_env_of(self), co);
    self->flags |= CP_DOOMED;
    return NULL;
}

/* A destructor may wait, which a main context that is in a wait already cannot do. So they run on a
 * coroutine of their own. Returns false if none can be made. */
static bool release_aside(struct cp_coro *co) {
    size_t size;
    stCoRoutine_t *helper;
    cp_coro_stack(co, &size);
    const stCoRoutineAttr_t attr = {.stack_size = (int)CP_MAX(size, (size_t)LEAST_STACK)};
    if (co_create(&helper, &attr, free_coroutine, co) != 0)
        return false;
    cp_wait_abandon(co);
    co_resume(helper);
    return true;
}

/* Follows the coroutine, which may migrate or lose its env meanwhile. Takes over `request`. */
static void forward(struct release *request) {
    struct cp_coro *co = request->co;
    struct cp_env *env = NULL;
    for (unsigned round = 0;; cp_backoff(&round)) {
        pthread_mutex_lock(&cp_envs_lock);
        env = atomic_load_explicit(&co->env, memory_order_acquire);
        bool settled = !env || !env->orphaning;
        if (env && settled)
            cp_env_post(env, &request->message);
        pthread_mutex_unlock(&cp_envs_lock);
        if (settled)
            break;
    }
    if (!env) {
        cp_free(request, sizeof *request);
        dispose(co);
    }
}

static void deliver_release(struct cp_env *env, struct cp_message *message) {
    struct release *request = caa_container_of(message, struct release, message);
    struct cp_coro *co = request->co;
    if (atomic_load_explicit(&co->env, memory_order_acquire) != env) {
        forward(request);
        return;
    }
    cp_free(request, sizeof *request);
    struct cp_coro *self = cp_thread.current;
    bool has_destructors = cp_peek(&co->state) != CP_RUNNING && co->locals;
    if (has_destructors && cp_peek(&self->state) != CP_RUNNING && release_aside(co))
        return;
    self->no_park++; /* destructors run inside the loop */
    release_here(co);
    self->no_park--;
}

void cp_coro_release(struct cp_coro *co) {
    struct cp_env *env = atomic_load_explicit(&co->env, memory_order_acquire);
    if (env && env == cp_thread.env) {
        release_here(co);
        return;
    }
    struct release *request;
    for (unsigned round = 0; !(request = cp_alloc(sizeof *request));)
        cp_backoff(&round);
    *request = (struct release){.message.deliver = deliver_release, .co = co};
    forward(request);
}
