/* co_signal_wait. A handler counts the signals, as only a handler sees them on every thread. */
#include "runtime/io/address_wait.h"

static atomic_uint pending[NSIG];
static atomic_uintptr_t arrivals; /* of all signals; its address names the wait */

static void count_signal(int signal) {
    atomic_fetch_add(&pending[signal], 1);
    atomic_fetch_add(&arrivals, 1);
    cp_address_notify(&arrivals);
}

static size_t any_since(void *address, void *seen) {
    (void)address;
    return atomic_load(&arrivals) == (uintptr_t)seen ? 0 : SIZE_MAX;
}

static void forget_pending(void) {
    for (int signal = 1; signal < NSIG; signal++)
        cp_poke(&pending[signal], 0);
}

/* The child of a fork has no signal pending. */
static void watch_forks(void) {
    (void)pthread_atfork(NULL, NULL, forget_pending);
}

/* A fault would come again as soon as its handler returned. */
static bool is_wanted(const sigset_t *set, int signal) {
    return signal != SIGKILL && signal != SIGSTOP && signal != SIGSEGV && signal != SIGBUS &&
           signal != SIGILL && signal != SIGFPE && sigismember(set, signal) == 1;
}

/* At each wait, as the program may have set another action since. Returns whether the set has a
 * signal that can be waited for. */
static bool catch_all(const sigset_t *set) {
    const struct sigaction action = {.sa_handler = count_signal,
                                     .sa_flags = SA_RESTART | cp_on_signal_stack()};
    bool any = false;
    for (int signal = 1; signal < NSIG; signal++) {
        if (is_wanted(set, signal) && sigaction(signal, &action, NULL) == 0) {
            cp_relay_accept(signal);
            any = true;
        }
    }
    return any;
}

/* The lowest pending signal of the set, or 0. */
static int take_pending(const sigset_t *set) {
    for (int signal = 1; signal < NSIG; signal++)
        for (unsigned count = atomic_load(&pending[signal]); count && is_wanted(set, signal);)
            if (atomic_compare_exchange_weak(&pending[signal], &count, count - 1))
                return signal;
    return 0;
}

int co_signal_wait(const sigset_t *set) {
    static const struct cp_address_kind kind = {{CP_ADDRESS_WAIT("signal"), .interruptible = true},
                                                any_since};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct cp_coro *co = cp_self();
    pthread_once(&once, watch_forks);
    if (!set || !catch_all(set))
        return -EINVAL;
    int error = cp_wait_tick(co, true);
    while (!error) {
        uintptr_t seen = atomic_load(&arrivals);
        int signal = take_pending(set);
        if (signal)
            return signal;
        error = cp_relay_start();
        if (!error && cp_address_enter(co, &kind, &arrivals, (void *)seen))
            error = cp_wait_park(co, CO_NEVER);
    }
    return error;
}
