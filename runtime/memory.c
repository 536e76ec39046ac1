#include "runtime/memory.h"

#include "runtime/annotate.h"
#include "runtime/base.h"

#include <stdlib.h>
#include <string.h>

#if defined(HAVE_JEMALLOC) && !defined(CP_CHECKED)
#include <jemalloc/jemalloc.h>

/* jemalloc's size classes align these sizes by themselves. */
static void *allocate(size_t size) {
    return mallocx(size, 0);
}

static void deallocate(void *memory, size_t size) {
    sdallocx(memory, size, 0);
}

#define TEXT(x) #x
#define PURGE(arena) "arena." TEXT(arena) ".purge"

void cp_memory_trim(void) {
    (void)mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
    (void)mallctl(PURGE(MALLCTL_ARENAS_ALL), NULL, NULL, NULL, 0);
}
#else
#include <malloc.h>

static void *allocate(size_t size) {
    size_t alignment = CP_MIN(size & -size, (size_t)2 * CP_CACHE_LINE);
    return alignment < CP_CACHE_LINE ? malloc(size) : aligned_alloc(alignment, size);
}

static void deallocate(void *memory, size_t size) {
    (void)size;
    free(memory);
}

void cp_memory_trim(void) {
    malloc_trim(0);
}
#endif

void *cp_alloc(size_t size) {
    int saved = errno;
    void *memory = allocate(size);
    errno = saved;
    return memory;
}

void *cp_zalloc(size_t size) {
    void *memory = cp_alloc(size);
    return memory ? memset(memory, 0, size) : NULL;
}

void cp_free(void *memory, size_t size) {
    if (!memory)
        return;
    int saved = errno;
    deallocate(memory, size);
    errno = saved;
}
