/* Stands between the library and the calls that can fail. */
#include "tests/faults/faults.h"

#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

struct plan *_Atomic plan_in_force;
atomic_int stacks_held;

static bool fails(enum call call, int error) {
    struct plan *plan = plan_in_force;
    int overdue = plan ? -plan->to_pass-- : -1;
    if (overdue < 0 || overdue >= plan->to_fail)
        return false;
    plan->failed[call]++;
    *__errno_location() = error;
    return true;
}

#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

WRAP(void *, malloc, (size_t size)) {
    return fails(ALLOCATION, ENOMEM) ? NULL : __real_malloc(size);
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t size)) {
    return fails(ALLOCATION, ENOMEM) ? NULL : __real_aligned_alloc(alignment, size);
}

#ifdef HAVE_JEMALLOC
WRAP(void *, mallocx, (size_t size, int flags)) {
    return fails(ALLOCATION, ENOMEM) ? NULL : __real_mallocx(size, flags);
}
#endif

WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset)) {
    return fails(MMAP, ENOMEM) ? MAP_FAILED : __real_mmap(at, size, access, flags, fd, offset);
}

WRAP(int, pthread_create, (pthread_t * thread, const pthread_attr_t *attr, co_fn_t fn, void *arg)) {
    return fails(PTHREAD_CREATE, EAGAIN) ? EAGAIN : __real_pthread_create(thread, attr, fn, arg);
}

/* Like libc's, it takes six arguments however many were passed. */
__attribute__((no_sanitize_address)) long __wrap_syscall(long number, ...);

WRAP(long, syscall, (long number, ...)) {
    long arg[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        arg[i] = va_arg(list, long);
    va_end(list);
    if ((number == SYS_epoll_create1 && fails(EPOLL_CREATE, EMFILE)) ||
        (number == SYS_epoll_ctl && (int)arg[1] == EPOLL_CTL_ADD && fails(EPOLL_CTL, ENOSPC)) ||
        (number == SYS_eventfd2 && fails(EVENTFD, EMFILE)) ||
        (number == SYS_timerfd_create && fails(TIMERFD, EMFILE)))
        return -1;
    return __real_syscall(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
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
