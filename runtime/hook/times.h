/* The time structures that hooks are passed, in both of a 32-bit CPU's widths. */
#ifndef CP_RUNTIME_HOOK_TIMES_H
#define CP_RUNTIME_HOOK_TIMES_H

#include "runtime/base.h"

/* As programs built with _TIME_BITS=64 lay them out on i386. */
struct cp_timespec64 {
    int64_t tv_sec;
    int32_t tv_nsec, padding;
};

struct cp_timeval64 {
    int64_t tv_sec, tv_usec;
};

/* Negative for a time that is not valid, which libc is left to refuse. Saturates at CO_NEVER. */
static inline int64_t cp_nanoseconds(int64_t seconds, int64_t nanoseconds) {
    if (seconds < 0 || nanoseconds < 0 || nanoseconds >= CP_SECOND)
        return -1;
    return seconds >= CO_NEVER / CP_SECOND ? CO_NEVER : seconds * CP_SECOND + nanoseconds;
}

/* Of a timespec of either width. NULL is CO_NEVER. */
#define CP_NANOSECONDS(time) ((time) ? cp_nanoseconds((time)->tv_sec, (time)->tv_nsec) : CO_NEVER)

#define CP_STORE_NANOSECONDS(time, ns)                                                             \
    do {                                                                                           \
        if ((time) && (ns) != CO_NEVER) {                                                          \
            (time)->tv_sec = (__typeof__((time)->tv_sec))((ns) / CP_SECOND);                       \
            (time)->tv_nsec = (long)((ns) % CP_SECOND);                                            \
        }                                                                                          \
    } while (0)

#endif
