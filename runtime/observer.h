/* What an env tells the diagnostics, on its own thread. runtime/diag defines these. */
#ifndef CP_RUNTIME_OBSERVER_H
#define CP_RUNTIME_OBSERVER_H

#include "runtime/base.h"

struct cp_env;

/* Their part of an env. */
struct cp_observed {
    struct cp_arena *signal_arena;
    char *signal_stack; /* NULL where the host has its own, or its own handler */

    atomic_bool unwatched; /* the watchdog sleeps: call cp_observe_wake on waking */
    /* The watchdog's notes, under cp_envs_lock, in a line that the env's thread does not use. */
    _Alignas(CP_CACHE_LINE) bool reported;
    uint64_t moment; /* when it last looked */
    int64_t held;    /* how long that moment has lasted */
};

/* The env has just joined the list of all envs, or has left it. */
void cp_observe_open(struct cp_env *env);
void cp_observe_close(struct cp_env *env);
void cp_observe_wake(struct cp_env *env) __attribute__((cold));

#endif
