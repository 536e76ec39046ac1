#include "runtime/diag/monitor.h"

#include "runtime/diag/overflow.h"
#include "runtime/diag/watchdog.h"
#include "runtime/env.h"
#include "runtime/log.h"
#include "runtime/settings.h"

#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next three */
static size_t users;
static pthread_t thread;
static atomic_uintptr_t term; /* a monitor ends when this is no longer the one that it was given */
static __thread enum { OUTSIDE, USER, MONITOR } role;

static atomic_uint bell;
static atomic_bool dump_wanted;
static struct sigaction hosts_action;

void cp_monitor_ring(void) {
    int saved = errno;
    atomic_fetch_add(&bell, 1);
    (void)syscall(SYS_futex, &bell, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    errno = saved;
}

static void on_dump_signal(int signal, siginfo_t *info, void *context) {
    atomic_store(&dump_wanted, true);
    cp_monitor_ring();
    if (hosts_action.sa_handler == SIG_DFL || hosts_action.sa_handler == SIG_IGN)
        return;
    if (hosts_action.sa_flags & SA_SIGINFO)
        hosts_action.sa_sigaction(signal, info, context);
    else
        hosts_action.sa_handler(signal);
}

static int dump_signal(void) {
    int64_t signal = cp_setting(CP_SET_DUMP_SIGNAL);
    return (int)CP_MAX(signal, 0);
}

/* The dump signal must be heard even if all of the host's threads block it. */
static void unblock_dump_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    if (dump_signal() && sigaddset(&set, dump_signal()) == 0)
        pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void *monitor(void *own_term) {
    struct cp_watchdog watchdog = {0};
    role = MONITOR; /* an env that the log function makes here must not keep it alive */
    unblock_dump_signal();
    for (;;) {
        unsigned rings = atomic_load(&bell);
        if (atomic_load(&term) != (uintptr_t)own_term)
            return NULL;
        int error = atomic_exchange(&dump_wanted, false) ? co_dump(STDERR_FILENO) : 0;
        if (error)
            cp_log("cannot write the dump: %s", strerror(-error));
        int64_t pause = cp_watchdog_look(&watchdog);
        const long timeout[2] = {0, (long)pause}; /* it is under a second */
        (void)syscall(SYS_futex, &bell, FUTEX_WAIT_PRIVATE, rings,
                      pause == CO_NEVER ? NULL : timeout, NULL, 0);
    }
}

static int start(void) {
    atomic_store(&dump_wanted, false);
    return cp_thread_create(&thread, "copool-monitor", monitor, (void *)atomic_load(&term));
}

/* The child has no worker. It keeps the forking thread's env, and so its need for dumps. */
static void after_fork_in_child(void) {
    int saved = errno;
    pthread_mutex_init(&lock, NULL);
    atomic_fetch_add(&term, 1);
    users = role == USER && dump_signal() && start() == 0;
    role = users ? USER : OUTSIDE;
    if (cp_thread.env)
        cp_thread.env->observed.reported = false;
    errno = saved;
}

/* The handler stays for good: a signal that comes between two pools must not end the process. */
static void set_up_process(void) {
    if (pthread_atfork(NULL, NULL, after_fork_in_child) != 0)
        cp_log("no memory for fork handlers: a forked child must exec");
    if (!dump_signal())
        return;
    struct sigaction action = {.sa_sigaction = on_dump_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | cp_on_signal_stack()};
    (void)sigaction(dump_signal(), NULL, &hosts_action);
    action.sa_mask = hosts_action.sa_mask;
    (void)sigaction(dump_signal(), &action, NULL);
}

static int enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (role != OUTSIDE)
        return 0;
    cp_self(); /* the runtime's fork handlers come first */
    pthread_once(&once, set_up_process);
    pthread_mutex_lock(&lock);
    int error = users ? 0 : start();
    role = error ? OUTSIDE : USER;
    users += !error;
    pthread_mutex_unlock(&lock);
    return error;
}

int cp_monitor_enter(void) {
    int64_t stall_ms = cp_setting(CP_SET_STALL_MS);
    if (cp_setting(CP_SET_DUMP_SIGNAL) < 0 || stall_ms < 0)
        return -EINVAL;
    return stall_ms || dump_signal() ? enter() : 0;
}

void cp_monitor_leave(void) {
    if (role != USER)
        return;
    role = OUTSIDE;
    pthread_mutex_lock(&lock);
    pthread_t ending = thread;
    bool last = --users == 0;
    if (last)
        atomic_fetch_add(&term, 1);
    pthread_mutex_unlock(&lock);
    if (!last)
        return;
    cp_monitor_ring();
    pthread_join(ending, NULL);
}

void cp_observe_open(struct cp_env *env) {
    cp_overflow_arm(env);
    int error = dump_signal() ? enter() : 0;
    if (error)
        cp_log("COPOOL_DUMP_SIGNAL: cannot start a thread: %s", strerror(-error));
}

void cp_observe_close(struct cp_env *env) {
    cp_monitor_leave();
    cp_overflow_disarm(env);
}

void cp_observe_wake(struct cp_env *env) {
    atomic_store(&env->observed.unwatched, false);
    cp_monitor_ring();
}
