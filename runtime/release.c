/* co_release, from the coroutine's own thread or any other. */
#include "runtime/env.h"
#include "runtime/memory.h"
#include "runtime/wait.h"

struct release {
    struct cp_message message;
    struct cp_coro *co;
};

static void release_here(struct cp_env *env, struct cp_coro *co) {
    if (cp_peek(&co->state) == CP_RUNNING) {
        co->flags |= CP_DOOMED;
        return;
    }
    cp_wait_abandon(co);
    cp_coro_free(env, co);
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
        cp_coro_free(NULL, co);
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
    self->no_park++; /* destructors run inside the loop */
    release_here(env, co);
    self->no_park--;
}

void cp_coro_release(struct cp_coro *co) {
    struct cp_env *env = atomic_load_explicit(&co->env, memory_order_acquire);
    if (env && env == cp_thread.env) {
        release_here(env, co);
        return;
    }
    struct release *request;
    for (unsigned round = 0; !(request = cp_alloc(sizeof *request));)
        cp_backoff(&round);
    *request = (struct release){.message.deliver = deliver_release, .co = co};
    forward(request);
}
