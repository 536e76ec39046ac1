/* The COPOOL_ environment variables, read once, on first use. */
#ifndef CP_RUNTIME_SETTINGS_H
#define CP_RUNTIME_SETTINGS_H

#include <stdint.h>

enum cp_setting {
    CP_SET_THREADS,          /* workers, with `auto` resolved */
    CP_SET_STACK_SIZE,       /* bytes */
    CP_SET_PIN,              /* how many CPUs workers are pinned to; 0: off */
    CP_SET_SPIN_US,          /* 0: never */
    CP_SET_BLOCKING_THREADS, /* at least 1 */
    CP_SET_STACK_GUARD,      /* 0 or 1 */
    CP_SET_STALL_MS,         /* 0: never */
    CP_SET_DUMP_SIGNAL,      /* a signal's number; 0: none */
    CP_SETTINGS
};

enum { CP_MAX_THREADS = 1024, CP_MIN_STACK = 16 << 10, CP_MAX_STACK = 1 << 30 };

/* The setting's value, or -EINVAL if it is bad; the first such call logs why. Never parks.
 * CP_SET_THREADS may also fail as cp_usable_cpus does. */
int64_t cp_setting(enum cp_setting which);

/* The CPU for a worker, where CP_SET_PIN is positive. The list is dealt round robin. */
int cp_setting_pin_cpu(int worker);

/* The smaller of the process's CPU affinity and its cgroup quota, rounded up; at least 1.
 * -errno for want of memory or an fd, and then a later call tries again. */
int cp_usable_cpus(void);

#endif
