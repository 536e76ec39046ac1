/* One-time initialisers count as locks: a neighbour that came to the same one would block. */
#include "runtime/hook/held.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Runs when an exception passes too, as the library is compiled with -fexceptions. */
static void leave(const int *scope) {
    (void)scope;
    cp_lock_dropped();
}

CP_HOOK(int, pthread_once, (pthread_once_t * once, void (*initialise)(void))) {
    __attribute__((cleanup(leave), unused)) int scope = 0;
    cp_lock_taken();
    return CP_REAL(pthread_once)(once, initialise);
}

CP_HOOK(void, call_once, (void *once, void (*initialise)(void))) {
    __attribute__((cleanup(leave), unused)) int scope = 0;
    cp_lock_taken();
    CP_REAL(call_once)(once, initialise);
}

/* C++ statics. The C++ runtime's own functions may be out of reach: these names displace them in a
 * static libstdc++, and a C program's plug-in keeps its libstdc++ to itself. The guard is then
 * worked here. The ABI fixes its first byte; the next two are used as libstdc++ uses them. */

enum { DONE = 1, BUSY = 1 << 8, AWAITED = 1 << 16 };

static int acquire_guard(atomic_int *guard) {
    int saved = errno;
    int seen = 0;
    while (!atomic_compare_exchange_strong(guard, &seen, BUSY) && !(seen & DONE)) {
        if (atomic_compare_exchange_strong(guard, &seen, seen | AWAITED))
            (void)syscall(SYS_futex, guard, FUTEX_WAIT, seen | AWAITED, NULL);
        seen = 0;
    }
    errno = saved;
    return !(seen & DONE);
}

static void settle_guard(atomic_int *guard, int state) {
    if (atomic_exchange(guard, state) & AWAITED)
        (void)syscall(SYS_futex, guard, FUTEX_WAKE, INT_MAX);
}

/* Found at load time or never: the loader's lock may be held by a thread that waits for a guard. */
#define IS_FOUND(name) cp_peek(&cp_import_##name.address)

/* Weak, to give way to the definitions in a static C++ or sanitizer runtime. */
#define GUARD_HOOK(type, name)                                                                     \
    __attribute__((weak)) type cp_hook_##name(atomic_int *guard) __asm__(#name);                   \
    CP_HOOK(type, name, (atomic_int * guard))

GUARD_HOOK(int, __cxa_guard_acquire) {
    int ours =
        IS_FOUND(__cxa_guard_acquire) ? CP_REAL(__cxa_guard_acquire)(guard) : acquire_guard(guard);
    if (ours)
        cp_lock_taken();
    return ours;
}

GUARD_HOOK(void, __cxa_guard_release) {
    cp_lock_dropped();
    if (IS_FOUND(__cxa_guard_release))
        CP_REAL(__cxa_guard_release)(guard);
    else
        settle_guard(guard, DONE);
}

GUARD_HOOK(void, __cxa_guard_abort) {
    cp_lock_dropped();
    if (IS_FOUND(__cxa_guard_abort))
        CP_REAL(__cxa_guard_abort)(guard);
    else
        settle_guard(guard, 0);
}
