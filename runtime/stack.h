/* Guarded stacks, carved from large mappings. Any thread may take or give one. */
#ifndef CP_RUNTIME_STACK_H
#define CP_RUNTIME_STACK_H

#include "runtime/base.h"

enum { CP_STACK_GUARD = 64 << 10, CP_CACHED_SIZES = 4 };

struct cp_arena;

/* An env's finished coroutines, each with its stack still warm. */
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

/* Returns the lowest address of `size` bytes, a multiple of the page size, with CP_STACK_GUARD
 * bytes of guard below. NULL if there is no stack to be had, which is logged. */
char *cp_stack_take(size_t size, struct cp_arena **arena);
/* Gives the stack's memory back to the kernel. */
void cp_stack_give(struct cp_arena *arena, char *stack);

size_t cp_stack_round(size_t size);

/* Set while few stacks may be left. cp_stacks_exhausted then says whether to refuse new tasks. */
extern atomic_bool cp_stacks_scarce;
bool cp_stacks_exhausted(void);

extern pthread_mutex_t cp_stacks_lock;

#endif
