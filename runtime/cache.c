#include "runtime/cache.h"

#include "runtime/loop.h"
#include "runtime/memory.h"

enum {
    IDLE_KEEP = 16,
    IDLE_KEEP_BYTES = 2 << 20,
    GUEST_KEEP = 4096,  /* beyond the env's own: stacks that came by migration */
    LOOPLESS_KEEP = 64, /* where no loop runs, nothing would trim the cache */
    TRIM_BATCH = 256,
    BURST = 1024 /* coroutines that end before the allocator is asked to give memory back */
};

#define TRIM_PERIOD (500 * CP_MS)

static struct cp_coro *bin_pop(struct cp_stack_bin *bin) {
    struct cp_coro *co = bin->first;
    bin->first = co->next;
    bin->count--;
    bin->unused = CP_MIN(bin->unused, bin->count);
    return co;
}

static struct cp_stack_bin *bin_find(struct cp_env *env, size_t size) {
    for (struct cp_stack_bin *bin = env->stacks.bins; bin < env->stacks.bins + CP_CACHED_SIZES;
         bin++)
        if (bin->size == size)
            return bin;
    return NULL;
}

static CP_NOINLINE struct cp_stack_bin *bin_assign(struct cp_env *env, uint32_t size) {
    for (struct cp_stack_bin *bin = env->stacks.bins; bin < env->stacks.bins + CP_CACHED_SIZES;
         bin++) {
        if (!bin->count) {
            bin->size = size;
            bin->keep = CP_MIN((uint32_t)IDLE_KEEP, IDLE_KEEP_BYTES / size);
            return bin;
        }
    }
    return NULL;
}

struct cp_coro *cp_cache_take(struct cp_env *env, size_t stack_size) {
    struct cp_stack_bin *bin = bin_find(env, stack_size);
    return bin && bin->count ? bin_pop(bin) : NULL;
}

static void schedule_trim(struct cp_env *env) {
    if (env->stacks.trim_at == CO_NEVER) {
        env->stacks.trim_at = cp_now() + TRIM_PERIOD;
        cp_loop_timer_added(env);
    }
}

bool cp_cache_put(struct cp_env *env, struct cp_coro *co) {
    if ((co->flags & CP_SHARED) || cp_peek(&cp_stacks_scarce))
        return false;
    struct cp_stack_bin *bin = bin_find(env, co->stack_size);
    if (!bin && !(bin = bin_assign(env, co->stack_size)))
        return false;
    if (bin->count >= bin->keep) {
        size_t most = env->loops ? env->stacks.made + GUEST_KEEP
                                 : CP_MIN((uint32_t)LOOPLESS_KEEP, 4 * bin->keep);
        if (bin->count >= most)
            return false;
        schedule_trim(env);
    }
    co->flags = CP_CARRIER;
    co->next = bin->first;
    bin->first = co;
    bin->count++;
    return true;
}

void cp_cache_count_ended(struct cp_env *env) {
    if (++env->stacks.ended >= BURST)
        schedule_trim(env);
}

void cp_cache_trim(struct cp_env *env) {
    struct cp_stack_cache *stacks = &env->stacks;
    unsigned freed = 0;
    bool surplus = false;
    for (struct cp_stack_bin *bin = stacks->bins; bin < stacks->bins + CP_CACHED_SIZES; bin++) {
        while (bin->unused > 0 && bin->count > bin->keep) {
            if (++freed > TRIM_BATCH)
                return; /* still due: the next turn goes on */
            bin->unused--;
            cp_coro_destroy(env, bin_pop(bin));
        }
    }
    for (struct cp_stack_bin *bin = stacks->bins; bin < stacks->bins + CP_CACHED_SIZES; bin++) {
        bin->unused = bin->count;
        surplus |= bin->count > bin->keep;
    }
    stacks->trim_at = surplus ? env->now + TRIM_PERIOD : CO_NEVER;
    if (!surplus && stacks->ended >= BURST) {
        stacks->ended = 0;
        cp_memory_trim();
    }
}

void cp_cache_empty(struct cp_env *env) {
    for (struct cp_stack_bin *bin = env->stacks.bins; bin < env->stacks.bins + CP_CACHED_SIZES;
         bin++)
        while (bin->count)
            cp_coro_destroy(env, bin_pop(bin));
}
