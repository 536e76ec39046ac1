/* An arena is one mapping of up to 64 slots of one size: a guard, then a stack. A slot gets its
 * guard when it is first taken, and keeps it until the arena is unmapped. */
#include "runtime/stack.h"

#include "runtime/annotate.h"
#include "runtime/log.h"
#include "runtime/memory.h"
#include "runtime/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <urcu/list.h>

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

enum { ARENA_SLOTS = 64, ARENA_BYTES = 32 << 20, DEFAULT_MAX_MAP_COUNT = 65530 };

struct size_class {
    struct size_class *next;
    size_t size;
    struct cds_list_head open; /* arenas with a free slot; those with a guarded one come first */
    bool mapped;               /* it has an arena, and so keeps one for good */
};

struct cp_arena {
    struct cds_list_head link;
    struct size_class *class;
    char *base;
    size_t slot_size;
    uint64_t all, free, guarded, protected; /* sets of slots; `protected` ones by mprotect */
#ifdef CP_VALGRIND
    unsigned ids[ARENA_SLOTS];
#endif
};

pthread_mutex_t cp_stacks_lock = PTHREAD_MUTEX_INITIALIZER;
atomic_bool cp_stacks_scarce;

static struct size_class *classes;
static enum { UNPROBED, BY_ADVICE, BY_MPROTECT } guard_method;
/* An mprotect guard costs two mappings, of which the kernel allows only so many. */
static long protected_limit, protected_slots, protected_in_use;
static size_t failed_size; /* of the last stack that could not be had; 0 once one could */
static int64_t logged_at;

size_t cp_stack_round(size_t size) {
    size_t page = (size_t)getpagesize();
    return (size + page - 1) & ~(page - 1);
}

static size_t arena_bytes(const struct cp_arena *arena) {
    return arena->slot_size * (size_t)__builtin_popcountll(arena->all);
}

static struct size_class *class_of(size_t size) {
    struct size_class *class = classes;
    while (class && class->size != size)
        class = class->next;
    if (!class && (class = cp_alloc(sizeof *class))) {
        *class = (struct size_class){.next = classes, .size = size};
        CDS_INIT_LIST_HEAD(&class->open);
        classes = class;
    }
    return class;
}

static bool arena_map(struct size_class *class) {
    struct cp_arena *arena = cp_zalloc(sizeof *arena);
    if (!arena)
        return false;
    arena->class = class;
    /* An odd number of pages, or all stack tops would compete for a few sets of the TLB. */
    arena->slot_size = (CP_STACK_GUARD + class->size) | (size_t)getpagesize();
    size_t slots = CP_MIN(ARENA_BYTES / arena->slot_size + 1, (size_t)ARENA_SLOTS);
    arena->all = arena->free = UINT64_MAX >> (ARENA_SLOTS - slots);
    arena->base = mmap(NULL, arena_bytes(arena), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (arena->base == MAP_FAILED) {
        cp_free(arena, sizeof *arena);
        return false;
    }
    (void)madvise(arena->base, arena_bytes(arena), MADV_NOHUGEPAGE);
    cp_note_mapping(arena->base, arena_bytes(arena), true);
    cds_list_add(&arena->link, &class->open);
    class->mapped = true;
    return true;
}

static void arena_unmap(struct cp_arena *arena) {
    cp_note_mapping(arena->base, arena_bytes(arena), false);
    (void)munmap(arena->base, arena_bytes(arena));
    cp_free(arena, sizeof *arena);
}

/* An emulator may accept the advice and install nothing: the kernel must fail to read a guard. */
static bool guard_by_advice(char *guard) {
    if (guard_method == BY_MPROTECT || madvise(guard, CP_STACK_GUARD, MADV_GUARD_INSTALL) != 0)
        return false;
#ifdef CP_VALGRIND
    guard_method = RUNNING_ON_VALGRIND ? BY_MPROTECT : guard_method; /* it would read the guards */
#elif defined(CP_ASAN)
    guard_method = BY_MPROTECT; /* as would the leak checker */
#endif
    if (guard_method == UNPROBED) {
        bool faults = syscall(SYS_faccessat, -1, guard, F_OK) != 0 && errno == EFAULT;
        guard_method = faults ? BY_ADVICE : BY_MPROTECT;
    }
    return guard_method == BY_ADVICE;
}

static long read_max_map_count(void) {
    char text[32] = "";
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    if (file) {
        (void)!fgets(text, sizeof text, file);
        (void)fclose(file);
    }
    long count = strtol(text, NULL, 10);
    return count > 0 ? count : DEFAULT_MAX_MAP_COUNT;
}

static bool guard_slot(struct cp_arena *arena, uint64_t slot, char *guard) {
    if (cp_setting(CP_SET_STACK_GUARD) != 0 && !guard_by_advice(guard)) {
        if (!protected_limit)
            protected_limit = read_max_map_count() / 16 * 7; /* an eighth is left to the host */
        if (protected_slots >= protected_limit || mprotect(guard, CP_STACK_GUARD, PROT_NONE) != 0)
            return false;
        protected_slots++;
        arena->protected |= slot;
    }
    arena->guarded |= slot;
    return true;
}

static bool near_mapping_limit(void) {
    return protected_limit && protected_in_use >= protected_limit - protected_limit / 16;
}

static char *take_slot(size_t size, struct cp_arena **from) {
    struct size_class *class = class_of(size);
    if (!class || (cds_list_empty(&class->open) && !arena_map(class)))
        return NULL;
    struct cp_arena *arena = cds_list_first_entry(&class->open, struct cp_arena, link);
    uint64_t ready = arena->free & arena->guarded;
    unsigned index = (unsigned)__builtin_ctzll(ready ? ready : arena->free);
    uint64_t slot = UINT64_C(1) << index;
    char *guard = arena->base + index * arena->slot_size;
    if (!ready && !guard_slot(arena, slot, guard))
        return NULL;

    arena->free &= ~slot;
    protected_in_use += (arena->protected & slot) != 0;
    if (!(arena->free & arena->guarded)) {
        cds_list_del_init(&arena->link);
        if (arena->free)
            cds_list_add_tail(&arena->link, &class->open);
    }
#ifdef CP_VALGRIND
    arena->ids[index] = cp_note_stack(guard + CP_STACK_GUARD, size);
#endif
    *from = arena;
    return guard + CP_STACK_GUARD;
}

/* Publishes whether stacks are scarce and unlocks. Says why they are, once in a while. */
static void unlock_and_report(void) {
    bool near_limit = near_mapping_limit();
    size_t failed = failed_size;
    long in_use = protected_in_use;
    bool scarce = near_limit || failed;
    bool report = scarce && (!logged_at || cp_now() - logged_at > 60 * CP_SECOND);
    if (report)
        logged_at = cp_now();
    if (scarce != cp_peek(&cp_stacks_scarce))
        cp_poke(&cp_stacks_scarce, scarce);
    pthread_mutex_unlock(&cp_stacks_lock);

    if (report && near_limit)
        cp_log("running out of stacks: %ld guarded ones nearly fill vm.max_map_count, so new tasks "
               "are refused. Raise that sysctl, use share stacks or Linux 6.13, or set "
               "COPOOL_STACK_GUARD=off",
               in_use);
    else if (report)
        cp_log("cannot map a stack of %zu bytes, so new tasks are refused. Raise the limit on "
               "memory, address space or vm.max_map_count, or lower COPOOL_STACK_SIZE",
               failed);
}

char *cp_stack_take(size_t size, struct cp_arena **arena) {
    int saved = errno;
    pthread_mutex_lock(&cp_stacks_lock);
    char *stack = take_slot(size, arena);
    failed_size = stack ? 0 : size;
    unlock_and_report();
    errno = saved;
    return stack;
}

/* A smaller size fails about when any does, and cp_stacks_exhausted tells of that. */
bool cp_stack_possible(size_t size) {
    if (size <= ARENA_BYTES)
        return true;
    int saved = errno;
    pthread_mutex_lock(&cp_stacks_lock);
    struct size_class *class = class_of(cp_stack_round(size));
    bool possible = class && (class->mapped || arena_map(class));
    if (!possible)
        failed_size = size;
    unlock_and_report();
    errno = saved;
    return possible;
}

void cp_stack_give(struct cp_arena *arena, char *stack) {
    int saved = errno;
    struct size_class *class = arena->class;
    size_t index = (size_t)(stack - arena->base) / arena->slot_size;
    uint64_t slot = UINT64_C(1) << index;
#ifdef CP_VALGRIND
    cp_note_stack_gone(arena->ids[index]);
#endif
    cp_note_frames_gone(stack, class->size);
    (void)madvise(stack, class->size, MADV_DONTNEED);

    pthread_mutex_lock(&cp_stacks_lock);
    arena->free |= slot;
    protected_in_use -= (arena->protected & slot) != 0;
    cds_list_del(&arena->link);
    bool surplus = arena->free == arena->all && !cds_list_empty(&class->open);
    if (surplus)
        protected_slots -= __builtin_popcountll(arena->protected);
    else
        cds_list_add(&arena->link, &class->open);
    unlock_and_report();
    if (surplus)
        arena_unmap(arena);
    errno = saved;
}

bool cp_stacks_exhausted(void) {
    pthread_mutex_lock(&cp_stacks_lock);
    bool near_limit = near_mapping_limit();
    size_t size = failed_size;
    pthread_mutex_unlock(&cp_stacks_lock);
    if (near_limit || !size)
        return near_limit;

    struct cp_arena *arena = NULL;
    char *stack = cp_stack_take(CP_MIN(size, (size_t)(128 << 10)), &arena);
    if (stack)
        cp_stack_give(arena, stack);
    return !stack;
}
