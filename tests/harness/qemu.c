/* Criterion runs each test by executing its own program again, which the kernel cannot do for
 * another CPU's. In a build for qemu-user, these calls go through the emulator. */
#include <stdarg.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef TEST_EMULATOR
enum { MOST_ARGUMENTS = 64 };

int execve(const char *path, char *const arguments[], char *const environment[]) {
    const char *command[MOST_ARGUMENTS + 4] = {TEST_EMULATOR, "-0", arguments[0], path};
    for (int i = 1; i < MOST_ARGUMENTS && arguments[i]; i++)
        command[i + 3] = arguments[i];
    /* The host's own programs need no emulator. */
    syscall(SYS_execve, path, arguments, environment);
    return (int)syscall(SYS_execve, TEST_EMULATOR, command, environment);
}

int execle(const char *path, const char *first, ...) {
    char *arguments[MOST_ARGUMENTS] = {(char *)first};
    va_list rest;
    va_start(rest, first);
    for (int i = 1; i < MOST_ARGUMENTS - 1 && arguments[i - 1]; i++)
        arguments[i] = va_arg(rest, char *);
    char **environment = va_arg(rest, char **);
    va_end(rest);
    return execve(path, arguments, environment);
}
#endif
