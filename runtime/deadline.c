/* The caller's clock, sleep, deadline and shield. */
#include "runtime/wait.h"

int64_t co_now(void) {
    return cp_now();
}

int co_sleep(int64_t duration) {
    struct cp_coro *co = cp_self();
    if (duration > 0)
        return cp_sleep_until(co, cp_after(duration), true);
    int error = cp_wait_tick(co, true);
    co_sched_yield();
    return error;
}

static int64_t set_deadline(struct cp_coro *co, int64_t when) {
    int64_t previous = co->deadline;
    co->deadline = when;
    /* A cancelled reader must stop even if it renews its deadline before each call. */
    co->flags &= (uint16_t) ~(co->flags & CP_CANCELLED ? CP_DEADLINE : CP_DEADLINE | CP_OVERDUE);
    if (when != CO_NEVER)
        co->flags |= CP_DEADLINE;
    return previous;
}

int64_t co_set_deadline(int64_t when) {
    return set_deadline(cp_self(), when);
}

int64_t co_limit_deadline(int64_t when) {
    struct cp_coro *co = cp_self();
    return when < co->deadline ? set_deadline(co, when) : co->deadline;
}

int64_t co_shield_begin(void) {
    struct cp_coro *co = cp_self();
    co->shields++;
    return set_deadline(co, CO_NEVER);
}

void co_shield_end(int64_t deadline) {
    struct cp_coro *co = cp_self();
    if (co->shields)
        co->shields--;
    set_deadline(co, deadline);
}
