/* The process's CPU quota, from cgroup v1 or v2. */
#ifndef CP_RUNTIME_CGROUP_H
#define CP_RUNTIME_CGROUP_H

#include <stdio.h>

/* Opens a file under /proc or a cgroup mount for reading, or returns NULL. */
typedef FILE *cp_open_fn(const char *path);

/* The tightest quota of the process's cgroup and its visible ancestors, in CPUs, rounded up.
 * INT_MAX if there is none, or it may not be read; -errno for want of memory or an fd. */
int cp_cgroup_cpus(cp_open_fn *open_file);

#endif
