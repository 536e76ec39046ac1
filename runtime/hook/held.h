/* Counts the thread-level locks that a coroutine holds. Its hooked calls then block the thread: if
 * it parked, a neighbour could deadlock on the lock, or walk into a recursive one. */
#ifndef CP_RUNTIME_HOOK_HELD_H
#define CP_RUNTIME_HOOK_HELD_H

#include "runtime/hook/hook.h"

CP_INLINE void cp_lock_taken(void) {
    struct cp_coro *co = cp_thread.current;
    if (co)
        co->no_park++;
}

/* The lock may have been taken by another, or before the thread had a record. */
CP_INLINE void cp_lock_dropped(void) {
    struct cp_coro *co = cp_thread.current;
    if (co && co->no_park)
        co->no_park--;
}

/* These pass on the result of one of libc's lock and unlock calls. */
CP_INLINE int cp_count_lock(int error) {
    if (CP_LIKELY(!error) || error == EOWNERDEAD)
        cp_lock_taken();
    return error;
}

CP_INLINE int cp_count_unlock(int error) {
    if (CP_LIKELY(!error))
        cp_lock_dropped();
    return error;
}

#endif
