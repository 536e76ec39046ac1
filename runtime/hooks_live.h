/* Whether libc's names reach this library in this process. */
#ifndef CP_RUNTIME_HOOKS_LIVE_H
#define CP_RUNTIME_HOOKS_LIVE_H

#include "runtime/base.h"

enum cp_hooks_fate {
    CP_HOOKS_UNTRIED, /* the library's constructors have not run */
    CP_HOOKS_LIVE,
    CP_HOOKS_NOT_BUILT,
    CP_HOOKS_BEHIND_LIBC,
    CP_HOOKS_OUT_OF_SCOPE
};

extern _Atomic(enum cp_hooks_fate) cp_hooks_fate;

/* Asks the loader. A build has one definition: with the hooks, or in their place. */
enum cp_hooks_fate cp_hooks_probe(void);

/* co_hooks_live without the log line. Safe anywhere; false until constructors have run. */
CP_INLINE bool cp_hooks_live(void) {
    return cp_peek(&cp_hooks_fate) == CP_HOOKS_LIVE;
}

#endif
