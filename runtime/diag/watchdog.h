/* Finds workers that one coroutine holds for COPOOL_STALL_MS. */
#ifndef CP_RUNTIME_DIAG_WATCHDOG_H
#define CP_RUNTIME_DIAG_WATCHDOG_H

#include <stdint.h>

/* Ready when zeroed. */
struct cp_watchdog {
    int64_t looked_at;
    int64_t active_at; /* when a worker was last seen to have done anything */
};

/* Logs and counts new stalls. Returns how long to wait before the next look. That is CO_NEVER once
 * all workers have slept for a while: the first to wake then calls cp_observe_wake. */
int64_t cp_watchdog_look(struct cp_watchdog *watchdog);

#endif
