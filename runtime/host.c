/* Embedding in a host's loop. The host waits on the epoll instance, which the eventfd makes
 * readable for work and a timerfd for timers. */
#include "runtime/loop.h"

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static void arm(struct cp_env *env, int64_t due) {
    if (due == env->timer_fd_at)
        return;
    env->timer_fd_at = due;
    struct itimerspec setting = {0};
    if (due != CO_NEVER)
        setting.it_value = cp_timespec(CP_MAX(due, 1));
    (void)timerfd_settime(env->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

void cp_host_arm_timer(struct cp_env *env) {
    int64_t due = cp_loop_next_due(env);
    arm(env, CP_MIN(due, env->timer_fd_at));
}

void cp_host_take_over(struct cp_env *env) {
    env->host_polls = true;
    bool idle = cp_loop_announce_sleep(env) && !cp_thread.ready.first && !env->tasks_waiting;
    int64_t ask_by = idle && env->driver ? env->driver->idle(env, true) : CO_NEVER;
    if (!idle || !ask_by)
        cp_env_ring(env);
    int64_t due = cp_loop_next_due(env);
    if (env->timer_fd_at <= env->now)
        env->timer_fd_at = -1; /* it has fired, and the poll has taken its event */
    arm(env, ask_by ? CP_MIN(due, ask_by) : due);
}

int co_env_fd(void) {
    int error = 0;
    struct cp_env *env = cp_env_open(&error);
    if (!env)
        return error;
    if (env->timer_fd < 0) {
        int fd = (int)syscall(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        if ((fd = cp_env_adopt_fd(env, fd)) < 0)
            return fd;
        env->timer_fd = fd;
        env->timer_fd_at = CO_NEVER;
        if (!env->loops)
            cp_host_take_over(env);
    }
    return env->epoll_fd;
}

int co_env_step(int64_t max_wait) {
    int error = 0;
    struct cp_env *env = cp_env_open(&error);
    if (!env)
        return error;
    env->stepped = true;
    cp_loop_step(env, max_wait > 0 ? cp_after(max_wait) : 0);
    return 0;
}
