/* Keeps a coroutine whose calls never wait, because they are always ready or always fail, from
 * holding its thread. */
#include "runtime/env.h"
#include "runtime/wait.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

enum { FAILURES_PER_PAUSE = 64, SIGNALS = 64 };

/* How long a coroutine may run through ready calls. One that was resumed by hand gets longer:
 * its resumer may expect it to run until it really waits. */
#define SCHEDULED_RUN (100 * CP_US)
#define RESUMED_RUN CP_MS

uint64_t cp_blocked_signals(void) {
    uint64_t mask = 0;
    (void)syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    return mask;
}

/* Is the caller in a signal handler? Code with no unwind data can leave that open. */
enum in_handler { NO, YES, PERHAPS };

/* The unwinder gives the address 0 for what lies above a stack's first frame. */
static _Unwind_Reason_Code judge_frame(struct _Unwind_Context *frame, void *verdict) {
    int interrupted = 0;
    bool past_first = !_Unwind_GetIPInfo(frame, &interrupted);
    *(enum in_handler *)verdict = interrupted ? YES : past_first ? NO : PERHAPS;
    return interrupted ? _URC_NORMAL_STOP : _URC_NO_REASON;
}

/* A handler may call write(), and must not switch. Its signal is blocked while it runs, but the
 * program may have blocked that itself, so the stack has the last word. */
static enum in_handler in_signal_handler(const struct cp_env *env) {
    uint64_t blocked = cp_blocked_signals() & ~env->blocked_signals;
    int saved = errno;
    bool found = false;
    for (int signal = 1; signal <= SIGNALS && !found; signal++) {
        struct sigaction action;
        found = (blocked >> (signal - 1) & 1) && sigaction(signal, NULL, &action) == 0 &&
                action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    }
    enum in_handler verdict = found ? YES : NO;
    if (found && !cp_signals_deferred()) {
        verdict = PERHAPS;
        _Unwind_Backtrace(judge_frame, &verdict);
    }
    errno = saved;
    return verdict;
}

static bool others_may_run(const struct cp_env *env) {
    return env->loops || cp_thread.ready.first || env->wheel.armed || env->tasks_waiting ||
           env->poller;
}

/* The clock is read only once the coroutine has passed two checkpoints with no switch between. */
static bool has_run_long(struct cp_env *env, struct cp_coro *co) {
    uint64_t moment = cp_peek(&env->counters.turns) << 32 | (uint32_t)cp_thread.budget;
    if (env->hog.co != co || env->hog.moment != moment) {
        env->hog.co = co;
        env->hog.moment = moment;
        env->hog.since = 0;
        return false;
    }
    int64_t now = cp_now();
    if (!env->hog.since)
        env->hog.since = now;
    return now - env->hog.since > (co->resumer ? RESUMED_RUN : SCHEDULED_RUN);
}

static void step_aside(struct cp_env *env) {
    env->hog.co = NULL;
    cp_thread.budget = 0;
    co_sched_yield();
}

int cp_wait_checkpoint(struct cp_coro *co, bool interruptible) {
    struct cp_env *env = cp_env_of(co);
    co->credit = CP_CREDIT;
    co->failures = 0;
    if (env && !co->no_park && has_run_long(env, co) && others_may_run(env) &&
        in_signal_handler(env) == NO)
        step_aside(env);

    int error = interruptible ? cp_wait_error(co) : 0;
    if (error && env && in_signal_handler(env) == YES)
        return 0; /* the limit is that of the code it interrupted */
    if (!error || (co->flags & CP_OVERDUE))
        return error;
    co->flags |= CP_OVERDUE; /* the calls up to the next checkpoint may still finish */
    return 0;
}

int cp_wait_failed(struct cp_coro *co, int error) {
    cp_poke(&co->state, CP_RUNNING);
    co->flags &= (uint16_t)~CP_OVERDUE;
    co->credit = CP_CREDIT;
    if (++co->failures < FAILURES_PER_PAUSE)
        return error;
    co->failures = 0;
    cp_sleep_until(co, cp_after(CP_MS), false);
    return error;
}
