/* Making and freeing coroutines. */
#include "runtime/coro.h"

#include "runtime/cache.h"
#include "runtime/memory.h"
#include "runtime/share.h"
#include "runtime/switch.h"

enum { SPREAD_RECORDS = 1 << 14, ALIGNED_RECORDS = 1 << 17 };

/* A record begins at a cache line, unless there are so many that memory matters more. While all may
 * fit in the cache, it takes an odd number of lines, so that their first lines use every set. */
static size_t record_size(uint64_t stacks) {
    size_t lines = (sizeof(struct cp_coro) + CP_CACHE_LINE - 1) / CP_CACHE_LINE;
    if (stacks > ALIGNED_RECORDS)
        return sizeof(struct cp_coro);
    return (stacks > SPREAD_RECORDS ? lines : lines | 1) * CP_CACHE_LINE;
}

static void count_stack(struct cp_env *env, const struct cp_coro *co, uint64_t change) {
    if (co->flags & CP_SHARED)
        return;
    cp_count(&env->counters.stacks, change);
    cp_count(&env->counters.stack_bytes, change * co->stack_size);
}

void cp_coro_link(struct cp_env *env, struct cp_coro *co) {
    cp_spin_lock(&env->coros_lock);
    cds_list_add_tail(&co->sibling, &env->coros);
    cp_spin_unlock(&env->coros_lock);
    count_stack(env, co, 1);
}

void cp_coro_unlink(struct cp_env *env, struct cp_coro *co) {
    cp_spin_lock(&env->coros_lock);
    cds_list_del(&co->sibling);
    cp_spin_unlock(&env->coros_lock);
    count_stack(env, co, UINT64_MAX);
}

char *cp_coro_stack(const struct cp_coro *co, size_t *size) {
    bool shared = co->flags & CP_SHARED;
    *size = shared ? co->share->set->stack_size : co->stack_size;
    return shared ? co->share->stack : co->stack;
}

bool cp_on_share_stack(const struct cp_coro *co, const void *address) {
    return (co->flags & CP_SHARED) &&
           (uintptr_t)address - (uintptr_t)co->share->stack < co->share->set->stack_size;
}

static struct cp_coro *allocate(size_t stack_size, struct cp_shares *shares, struct cp_env *env) {
    size_t size = shares ? sizeof(struct cp_coro) : record_size(cp_peek(&env->counters.stacks));
    struct cp_coro *co = cp_zalloc(size);
    if (!co)
        return NULL;
    co->size = (uint16_t)size;
    int error = shares ? cp_share_join(shares, co, env->id) : 0;
    if (shares && !error) {
        co->flags = CP_SHARED;
        return co;
    }
    if (!shares && (co->stack = cp_stack_take(stack_size, &co->arena))) {
        co->stack_size = (uint32_t)stack_size;
        env->stacks.made++;
        return co;
    }
    cp_free(co, size);
    /* Two threads cannot take turns on a stack, but a private one serves as well. */
    return error == -EBUSY ? allocate(shares->stack_size, NULL, env) : NULL;
}

void cp_coro_destroy(struct cp_env *env, struct cp_coro *co) {
    if (env)
        cp_coro_unlink(env, co);
    if (env && env->stacks.made && !(co->flags & CP_SHARED))
        env->stacks.made--;
    cp_note_context_gone(&co->notes);
    if (co->flags & CP_SHARED)
        cp_share_leave(co);
    else
        cp_stack_give(co->arena, co->stack);
    cp_free(co, co->size);
    if (env)
        cp_cache_count_ended(env);
}

struct cp_coro *cp_coro_create(struct cp_env *env, size_t stack_size, struct cp_shares *shares) {
    struct cp_coro *co = shares ? NULL : cp_cache_take(env, stack_size);
    if (co) {
        co->flags = 0;
    } else {
        if (!(co = allocate(stack_size, shares, env)))
            return NULL;
        co->waiter.co = co;
        cp_poke(&co->env, env);
        cp_poke(&co->state, CP_NEW); /* before a dump can see it */
        cp_coro_link(env, co);
    }
    cp_poke(&co->state, CP_NEW);
    return co;
}

void cp_coro_prepare(struct cp_coro *co, void (*entry)(void *)) {
    size_t size;
    char *stack = cp_coro_stack(co, &size);
    cp_note_context(&co->notes, stack, size);
    co->kind = NULL;
    co->flags &= (uint16_t)~CP_HAS_ERRNO;
    cp_coro_clear_limits(co);
    if (co->flags & CP_SHARED) {
        cp_share_prepare(co, entry);
        return;
    }
    cp_note_frames_gone(stack, size);
    co->sp = cp_context_make(cp_coro_top(co), entry, co);
}

void cp_coro_free(struct cp_env *env, struct cp_coro *co) {
    cp_poke(&co->state, CP_DONE);
    cp_locals_destroy(co);
    if (!env || !cp_cache_put(env, co))
        cp_coro_destroy(env, co);
}

void cp_coro_exit(struct cp_coro *co, bool release) {
    struct cp_env *env = cp_env_of(co);
    struct cp_coro *to = cp_give_way(env, co);
    cp_poke(&co->state, CP_DONE);
    if (co->flags & CP_SHARED)
        cp_share_vacate(co);
    if (release && !cp_cache_put(env, co))
        cp_switch_via(co, to, cp_coro_destroy);
    else
        cp_switch(co, to);
    __builtin_unreachable();
}
