/* Reading what another thread may be writing, so that its hot paths need not synchronise. */
#ifndef CP_RUNTIME_DIAG_GLANCE_H
#define CP_RUNTIME_DIAG_GLANCE_H

#include <stddef.h>

/* Copies aligned whole words, each of them untorn. They must be mapped, and may be stale or at odds
 * with each other, so check whatever is followed. The sanitizers and valgrind do not see it. */
void cp_glance(void *to, const void *from, size_t size);

#endif
