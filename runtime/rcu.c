/* liburcu's bp flavour, except in a forked child. There, liburcu may still list readers that the
 * fork left behind, and its fork handlers deadlock if the host installs them too. So a child counts
 * its readers instead. */
#include "runtime/rcu.h"

#include "runtime/coro.h"

#include <urcu/urcu-bp.h>

enum { STRIPE_BITS = 6 };

static bool forked;
static struct { _Alignas(CP_CACHE_LINE) atomic_uint readers; } stripes[1 << STRIPE_BITS];

static atomic_uint *own_stripe(void) {
    uint64_t hash = (uintptr_t)&cp_thread * UINT64_C(0x9e3779b97f4a7c15);
    return &stripes[hash >> (64 - STRIPE_BITS)].readers;
}

static __thread bool registered;

/* liburcu would do it on the first read, and may set errno as it makes room. */
static CP_COLD void register_thread(void) {
    int saved = errno;
    if (!forked)
        urcu_bp_register_thread();
    registered = true;
    errno = saved;
}

void cp_rcu_enter(void) {
    if (CP_UNLIKELY(!registered))
        register_thread();
    if (CP_UNLIKELY(forked))
        atomic_fetch_add(own_stripe(), 1);
    else
        urcu_bp_read_lock();
}

void cp_rcu_leave(void) {
    cp_note_release(&forked);
    if (CP_UNLIKELY(forked))
        atomic_fetch_sub(own_stripe(), 1);
    else
        urcu_bp_read_unlock();
}

/* Each test is a write, so that a reader which enters after it sees what was unpublished. */
static void await_stripes(void) {
    for (size_t i = 0; i < CAA_ARRAY_SIZE(stripes); i++)
        for (unsigned round = 0; atomic_fetch_add(&stripes[i].readers, 0);)
            cp_backoff(&round);
}

void cp_rcu_synchronize(void) {
    struct cp_coro *co = cp_self();
    int saved = errno;
    co->no_park++; /* liburcu sleeps in poll() while it holds a lock */
    if (forked)
        await_stripes();
    else
        urcu_bp_synchronize_rcu();
    co->no_park--;
    errno = saved;
    cp_note_acquire(&forked);
}

void cp_rcu_after_fork(void) {
    forked = true;
    for (size_t i = 0; i < CAA_ARRAY_SIZE(stripes); i++)
        cp_poke(&stripes[i].readers, 0);
}
