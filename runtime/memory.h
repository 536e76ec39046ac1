/* The allocator of the library's own records. It never changes errno. */
#ifndef CP_RUNTIME_MEMORY_H
#define CP_RUNTIME_MEMORY_H

#include <stddef.h>

/* `size` is not 0. A size that is a multiple of the cache line is aligned to one. NULL: no memory.
 */
void *cp_alloc(size_t size) __attribute__((malloc, alloc_size(1)));
void *cp_zalloc(size_t size) __attribute__((malloc, alloc_size(1)));
/* `size` is the one that was asked for. NULL is ignored. */
void cp_free(void *memory, size_t size);
/* Gives freed memory back to the kernel. For the end of a burst. */
void cp_memory_trim(void);

#endif
