/* Child processes. `waitpid` and `kill` mean the latest one. */
#include "tests/hook/differential/calls.h"

#include <co_routine.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static _Atomic pid_t child;

/* child CALL...: forks, and the child exits with the result of that call. */
static long fork_child(struct call *call) {
    int saved = errno;
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid == 0) {
        co_disable_hook_sys(); /* or a wait would go on with the scenario in this process too */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit((int)call_nested(call, 1) & 0xff);
    }
    child = pid;
    errno = saved;
    return 0;
}

/* aborts CALL...: 1 if that call, made in a copy of this thread or coroutine, aborts. */
static long expect_abort(struct call *call) {
    int saved = errno, status;
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        close(STDERR_FILENO);
        call_nested(call, 1);
        _exit(0);
    }
    REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid);
    errno = saved;
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

/* head FROM TO: another program copies five bytes. It fails if FROM does not block. */
static long spawn_head(struct call *call) {
    char name[] = "head", option[] = "-c5", *words[] = {name, option, NULL};
    int saved = errno;
    pid_t pid;
    posix_spawn_file_actions_t actions;
    REQUIRE(!posix_spawn_file_actions_init(&actions) &&
            !posix_spawn_file_actions_adddup2(&actions, fd_arg(call, 1), STDIN_FILENO) &&
            !posix_spawn_file_actions_adddup2(&actions, fd_arg(call, 2), STDOUT_FILENO) &&
            !posix_spawnp(&pid, name, &actions, NULL, words, environ) &&
            !posix_spawn_file_actions_destroy(&actions));
    child = pid;
    errno = saved;
    return 0;
}

/* waitpid FLAGS; `wait_any` and `wait_group` ask for -1 and 0. Gives 1 for the latest child. */
static long wait_for_child(struct call *call) {
    int status = -1;
    pid_t which = is(call, "waitpid") ? child : is(call, "wait_any") ? -1 : 0;
    pid_t pid = waitpid(which, &status, arg(call, 1));
    NOTE(call, "status=%x", status);
    return pid > 0 ? 1 + (pid != child) : pid;
}

static long signal_child(struct call *call) {
    REQUIRE(child > 0);
    return kill(child, arg(call, 1));
}

const struct verb process_verbs[] = {
    {"child", fork_child},  {"aborts", expect_abort},
    {"head", spawn_head},   {"waitpid wait_any wait_group", wait_for_child},
    {"kill", signal_child}, {0},
};
