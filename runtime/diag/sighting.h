/* Looking at another thread's coroutines while it runs. It takes no part, so it may be stuck or
 * outside its loop. Call these inside cp_env_each, and for a coroutine under `coros_lock`. */
#ifndef CP_RUNTIME_DIAG_SIGHTING_H
#define CP_RUNTIME_DIAG_SIGHTING_H

#include "runtime/diag/unwind.h"
#include "runtime/env.h"

enum { CP_NAME_SIZE = 136, CP_LABEL_SIZE = CP_NAME_SIZE + 32, CP_THREAD_NAME_SIZE = 64 };

/* Who a coroutine is. It holds no pointer to it. */
struct cp_identity {
    bool task;
    uintptr_t function;      /* what it runs; 0 if it has a name */
    char name[CP_NAME_SIZE]; /* escaped */
};

struct cp_sighting {
    struct cp_identity who;
    const char *doing;  /* "waiting for", "running", ... */
    const char *wait;   /* the kind of wait, or "" */
    uint32_t waited_ms; /* 0 unless it waits */
    struct cp_trace trace;
};

/* `record` is the caller's own, or a copy from cp_glance. */
void cp_identify(const struct cp_coro *record, struct cp_identity *who);
/* Writes `task "name"`, or `coroutine function()`. Needs no lock. See cp_symbol_demangle. */
char *cp_label(const struct cp_identity *who, bool demangle, char label[CP_LABEL_SIZE]);

/* Returns false for a record that only keeps a stack for later use. */
bool cp_sight(struct cp_unwinder *unwinder, struct cp_env *env, const struct cp_coro *co,
              struct cp_sighting *sighting);

/* The escaped name of the env's thread; empty without /proc. */
char *cp_thread_name(const struct cp_env *env, char name[CP_THREAD_NAME_SIZE]);

#endif
