/* Stands between the library and the calls that can fail. */
#include "tests/faults/faults.h"
#include "tests/support/intercept.h"

#include <dlfcn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

/* The allocator is called before the sanitizer has started. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

struct plan *_Atomic plan_in_force;
atomic_int stacks_held;

/* Set once a thread has reached its function: a sanitizer's own start-up may not fail. */
static __thread bool exposed;

static EARLY bool fails(enum call call, int error) {
    struct plan *plan = exposed ? plan_in_force : NULL;
    int overdue = plan ? -plan->to_pass-- : -1;
    if (overdue < 0 || overdue >= plan->to_fail)
        return false;
    plan->failed[call]++;
    *__errno_location() = error;
    return true;
}

/* The leak checker overlooks the loader's blocks by their caller, which is now this file. */
static EARLY void *note_block(void *block) {
#ifdef __SANITIZE_ADDRESS__
    if (!exposed)
        __lsan_ignore_object(block);
#endif
    return block;
}

/* These replace the process's own, so they also fail what libc allocates on the library's behalf,
 * in fopen, getline, asprintf and the like. Behind them is a sanitizer's, or else the next. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists
#define ALLOCATOR(name, parameters, arguments)                                                     \
    void *__interceptor_##name parameters __attribute__((weak));                                   \
    EARLY void *name parameters {                                                                  \
        static void *(*real)parameters;                                                            \
        if (!real)                                                                                 \
            real = __interceptor_##name ? (void *)__interceptor_##name : dlsym(RTLD_NEXT, #name);  \
        return fails(ALLOCATION, ENOMEM) ? NULL : note_block(real arguments);                      \
    }
// NOLINTEND(bugprone-macro-parentheses)

ALLOCATOR(malloc, (size_t size), (size))
ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(realloc, (void *old, size_t size), (old, size))
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

/* The linker sends the archive's calls, and the scenarios', through these. */
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

#ifdef HAVE_JEMALLOC
WRAP(void *, mallocx, (size_t size, int flags)) {
    return fails(ALLOCATION, ENOMEM) ? NULL : __real_mallocx(size, flags);
}
#endif

WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset)) {
    return fails(MAPPING, ENOMEM) ? MAP_FAILED : __real_mmap(at, size, access, flags, fd, offset);
}

WRAP(int, mprotect, (void *at, size_t size, int access)) {
    return fails(MAPPING, ENOMEM) ? -1 : __real_mprotect(at, size, access);
}

struct start {
    co_fn_t fn;
    void *arg;
};

static void *expose_thread(void *arg) {
    struct start start = *(struct start *)arg;
    free(arg);
    exposed = true;
    return start.fn(start.arg);
}

WRAP(int, pthread_create, (pthread_t * thread, const pthread_attr_t *attr, co_fn_t fn, void *arg)) {
    if (fails(PTHREAD_CREATE, EAGAIN))
        return EAGAIN;
    bool was_exposed = exposed; /* one failure stands for all that could happen inside */
    exposed = false;
    struct start *start = malloc(sizeof *start);
    require(start);
    *start = (struct start){fn, arg};
    require(__real_pthread_create(thread, attr, expose_thread, start) == 0);
    exposed = was_exposed;
    return 0;
}

static bool system_call_fails(long number, int operation) {
    if (number == SYS_epoll_ctl)
        return (operation == EPOLL_CTL_ADD && fails(EPOLL_ADD, ENOSPC)) ||
               (operation == EPOLL_CTL_MOD && fails(EPOLL_CHANGE, ENOMEM));
    return (number == SYS_epoll_create1 && fails(EPOLL_CREATE, EMFILE)) ||
           (number == SYS_eventfd2 && fails(EVENTFD, EMFILE)) ||
           (number == SYS_timerfd_create && fails(TIMERFD, EMFILE));
}

long intercept(long number, long arguments[SYSCALL_ARGUMENTS]) {
    return system_call_fails(number, (int)arguments[1]) ? -1 : pass_to_kernel(number, arguments);
}

/* The process seems to be in a cgroup with a quota of one CPU. */
WRAP(FILE *, fopen, (const char *path, const char *mode)) {
    static char *const files[][2] = {
        {"/proc/self/cgroup", "0::/app\n"},
        {"/proc/self/mountinfo", "1 1 0:1 / /quota rw - cgroup2 none rw\n"},
        {"/quota/app/cpu.max", "100000 100000\n"},
        {"/quota/cpu.max", "max 100000\n"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(path, files[i][0]) == 0)
            return fmemopen(files[i][1], strlen(files[i][1]), "r");
    return __real_fopen(path, mode);
}

/* No leak checker sees stacks, so they are counted. */

WRAP(char *, cp_stack_take, (size_t size, void *arena)) {
    char *stack = __real_cp_stack_take(size, arena);
    stacks_held += stack != NULL;
    return stack;
}

WRAP(void, cp_stack_give, (void *arena, char *stack)) {
    stacks_held--;
    __real_cp_stack_give(arena, stack);
}
