/* How a thread with no env sleeps. Each wake ends exactly one wait, which may come after it. */
#ifndef CP_RUNTIME_FUTEX_H
#define CP_RUNTIME_FUTEX_H

#include "runtime/coro.h"

/* Returns true once woken, or false at the time `until`. */
bool cp_futex_wait(struct cp_thread *self, int64_t until);
void cp_futex_wake(struct cp_thread *thread);

#endif
