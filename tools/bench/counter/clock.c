/* Slows the program's clock and its loops' naps by the factor SLOWDOWN, through the linker's
 * --wrap. Counting makes code several times slower, and the scheduler decides by the clock what is
 * worth stealing: at full speed it would take every task for a long one. */
#include "../common/bench.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>

int __real_clock_gettime(clockid_t clock, struct timespec *time);
long __real_syscall(long number, long a, long b, long c, long d, long e, long f);

static double slowdown = 1;

__attribute__((constructor)) static void read_slowdown(void) {
    const char *text = getenv("SLOWDOWN");
    slowdown = text ? strtod(text, NULL) : 1;
    CHECK(slowdown > 0);
}

static struct timespec scaled(const struct timespec *time, double factor) {
    int64_t ns = (int64_t)((double)timespec_ns(time) * factor);
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    int result = __real_clock_gettime(clock, time);
    *time = scaled(time, 1 / slowdown);
    return result;
}

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (number != SYS_epoll_pwait2 || !d)
        return __real_syscall(number, a, b, c, d, e, f);
    struct timespec timeout = scaled((struct timespec *)d, slowdown);
    return __real_syscall(number, a, b, c, (long)&timeout, e, f);
}
