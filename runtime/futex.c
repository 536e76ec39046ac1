#include "runtime/futex.h"

#include "arch/context.h"
#include "runtime/settings.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { IDLE, ASLEEP, WOKEN };

static void spin(struct cp_thread *self, int64_t until) {
    int64_t limit = cp_setting(CP_SET_SPIN_US) * CP_US;
    if (limit <= 0 || !cp_spin_worthwhile(&self->spins))
        return;
    int64_t end = CP_MIN(until, cp_after(limit));
    while (cp_peek(&self->futex) != WOKEN && cp_now() < end)
        cp_cpu_relax();
    cp_spin_record(&self->spins, cp_peek(&self->futex) == WOKEN);
}

bool cp_futex_wait(struct cp_thread *self, int64_t until) {
    spin(self, until);
    struct timespec end = cp_timespec(CP_MAX(until, 0));
    const long timeout[2] = {(long)end.tv_sec, end.tv_nsec};
    bool untimed = until == CO_NEVER && !cp_signals_deferred(); /* a signal ends a timed wait */
    unsigned seen = IDLE;
    atomic_compare_exchange_strong(&self->futex, &seen, ASLEEP);
    /* The acquire pairs with cp_futex_wake: the waiter then sees its result. */
    while (atomic_load_explicit(&self->futex, memory_order_acquire) != WOKEN) {
        seen = ASLEEP;
        if (syscall(SYS_futex, &self->futex, FUTEX_WAIT_BITSET_PRIVATE, ASLEEP,
                    untimed ? NULL : timeout, NULL, FUTEX_BITSET_MATCH_ANY) != 0 &&
            errno == ETIMEDOUT && atomic_compare_exchange_strong(&self->futex, &seen, IDLE))
            return false;
    }
    cp_poke(&self->futex, IDLE);
    return true;
}

/* The thread may be gone by the system call, which reads no memory: at worst it wakes a stranger,
 * as any futex user must expect. */
void cp_futex_wake(struct cp_thread *thread) {
    if (atomic_exchange(&thread->futex, WOKEN) != ASLEEP)
        return;
    int saved = errno;
    (void)syscall(SYS_futex, &thread->futex, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    errno = saved;
}
