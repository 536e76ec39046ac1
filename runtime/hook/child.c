/* Starting child processes, and waiting for them. A stand-in thread watches without reaping, so it
 * serves any `pid` and option, needs no SIGCHLD handler, and takes nothing if its coroutine is
 * released. */
#include "runtime/hook/hook.h"
#include "runtime/io/fd.h"
#include "runtime/io/offload.h"

#include <sys/wait.h>
#include <unistd.h>

/* These run no fork handlers. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists
#define SPAWN_HOOK(name, parameters, arguments)                                                    \
    CP_HOOK(int, name, parameters) {                                                               \
        cp_fd_inherited();                                                                         \
        int result = CP_REAL(name) arguments;                                                      \
        cp_fd_inherited();                                                                         \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define POSIX_SPAWN_HOOK(name)                                                                     \
    SPAWN_HOOK(name,                                                                               \
               (pid_t * pid, const char *path, const void *actions, const void *attributes,        \
                char *const *argv, char *const *envp),                                             \
               (pid, path, actions, attributes, argv, envp))

POSIX_SPAWN_HOOK(posix_spawn)
POSIX_SPAWN_HOOK(posix_spawnp)
SPAWN_HOOK(system, (const char *command), (command))

struct watch {
    struct cp_job job;
    pid_t pid;
    int options;
};

static void run(struct cp_job *job) {
    const struct watch *watch = (struct watch *)job;
    pid_t pid = watch->pid ? watch->pid : -getpgrp();
    idtype_t type = pid > 0 ? P_PID : pid == -1 ? P_ALL : P_PGID;
    siginfo_t info;
    while (waitid(type, (id_t)(pid > 0 ? pid : -pid), &info, watch->options | WEXITED | WNOWAIT) &&
           errno == EINTR)
        continue;
}

/* Returns false if it could not park. */
static bool await_change(pid_t pid, int options) {
    static const struct cp_job_type type = {CP_LANE_STAND_IN, CP_STOP_NEVER, run,
                                            CP_JOB_WAITS("waitpid")};
    struct watch *watch = cp_job_create(&type, sizeof *watch);
    if (!watch)
        return false;
    watch->pid = pid;
    watch->options = options;
    int error = cp_job_run(&watch->job);
    cp_job_free(&watch->job);
    return !error;
}

CP_HOOK(pid_t, waitpid, (pid_t pid, int *status, int options)) {
    while (cp_hooked() && !(options & (WNOHANG | __WNOTHREAD))) {
        pid_t changed = CP_REAL(waitpid)(pid, status, options | WNOHANG);
        if (changed != 0)
            return changed;
        if (!await_change(pid, options))
            break;
    }
    return CP_REAL(waitpid)(pid, status, options);
}

CP_HOOK(pid_t, wait, (int *status)) {
    return cp_hooked() ? cp_hook_waitpid(-1, status, 0) : CP_REAL(wait)(status);
}
