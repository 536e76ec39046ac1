/* Guarded stacks, carved from large mappings. Any thread may take or give one. */
#ifndef CP_RUNTIME_STACK_H
#define CP_RUNTIME_STACK_H

#include "runtime/base.h"

enum { CP_STACK_GUARD = 64 << 10 };

struct cp_arena;

/* Returns the lowest address of `size` bytes, a multiple of the page size, with CP_STACK_GUARD
 * bytes of guard below. NULL if there is no stack to be had, which is logged. */
char *cp_stack_take(size_t size, struct cp_arena **arena);
/* Gives the stack's memory back to the kernel. */
void cp_stack_give(struct cp_arena *arena, char *stack);

size_t cp_stack_round(size_t size);
/* False, which is logged, if a task would wait for ever for so large a stack. */
bool cp_stack_possible(size_t size);

/* Set while few stacks may be left. cp_stacks_exhausted then says whether to refuse new tasks. */
extern atomic_bool cp_stacks_scarce;
bool cp_stacks_exhausted(void);

extern pthread_mutex_t cp_stacks_lock;

#endif
