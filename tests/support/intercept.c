#include "tests/support/intercept.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <unistd.h>

/* Like libc's, it takes six arguments however many were passed. */
__attribute__((no_sanitize_address)) long syscall(long number, ...) {
    long arguments[SYSCALL_ARGUMENTS];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    return intercept(number, arguments);
}

long pass_to_kernel(long number, const long arguments[SYSCALL_ARGUMENTS]) {
    static long (*_Atomic real)(long, ...);
    if (!real)
        real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                arguments[5]);
}
