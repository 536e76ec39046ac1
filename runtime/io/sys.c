#include "runtime/io/sys.h"

long cp_libc_syscall(long number, long a, long b, long c, long d, long e, long f) {
    int saved = errno;
    long result = syscall(number, a, b, c, d, e, f);
    if (CP_UNLIKELY(result == -1)) {
        result = -errno;
        errno = saved;
    }
    return result;
}
