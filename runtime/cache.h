/* An env's finished coroutines, each with its private stack still warm. Its own thread only. */
#ifndef CP_RUNTIME_CACHE_H
#define CP_RUNTIME_CACHE_H

#include "runtime/coro.h"

enum { CP_CACHED_SIZES = 4 };

struct cp_stack_cache {
    struct cp_stack_bin {
        struct cp_coro *first;
        uint32_t size;
        uint32_t count;
        uint32_t unused; /* the least that `count` has been since the last trim */
        uint32_t keep;   /* how many stay when the env is idle */
    } bins[CP_CACHED_SIZES];
    int64_t trim_at; /* CO_NEVER while there is nothing to give back */
    size_t made;     /* stacks that the env has taken, less those it has given back */
    size_t ended;    /* coroutines freed since memory was last given back */
};

/* NULL if there is none with a stack of that size. */
struct cp_coro *cp_cache_take(struct cp_env *env, size_t stack_size);
/* Returns false if it has no use for the coroutine, which may still be running. */
bool cp_cache_put(struct cp_env *env, struct cp_coro *co);
/* A coroutine has been destroyed. After a burst of them, a trim gives their memory back. */
void cp_cache_count_ended(struct cp_env *env);
/* Destroys those that were not needed lately, or all of them. */
void cp_cache_trim(struct cp_env *env);
void cp_cache_empty(struct cp_env *env);

#endif
