#include "runtime/hooks_live.h"

#include "runtime/log.h"

_Atomic(enum cp_hooks_fate) cp_hooks_fate;

static const char *const advice[] = {
    [CP_HOOKS_NOT_BUILT] = "this library was built with --disable-hooks; use the co_* calls, or "
                           "build it without that option",
    [CP_HOOKS_BEHIND_LIBC] = "the loader searches libc first, as copool follows -lc or is only an "
                             "indirect dependency; link the program itself with `pkg-config "
                             "--libs copool`, ahead of any -lc, or name libcopool.so in LD_PRELOAD",
    [CP_HOOKS_OUT_OF_SCOPE] = "copool was loaded by dlopen, or its symbols were hidden; link the "
                              "program itself with `pkg-config --libs copool`, or name "
                              "libcopool.so in LD_PRELOAD",
};

/* Ahead of the constructors of a program that is linked with the archive. */
__attribute__((constructor(101))) static void probe(void) {
    int saved = errno;
    cp_poke(&cp_hooks_fate, cp_hooks_probe());
    errno = saved;
}

static CP_COLD bool explain(void) {
    static atomic_bool logged;
    if (cp_peek(&cp_hooks_fate) == CP_HOOKS_UNTRIED)
        probe();
    if (!cp_hooks_live() && !cp_peek(&logged) && !atomic_exchange(&logged, true))
        cp_log("hooks are not live, so libc's calls block the thread: %s",
               advice[cp_peek(&cp_hooks_fate)]);
    return cp_hooks_live();
}

bool co_hooks_live(void) {
    return cp_hooks_live() || explain();
}
