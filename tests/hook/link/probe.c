/* Prints what co_hooks_live says, and whether a sleep that libc's name reaches really parks. */
#include <copool.h>

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int probe(void);

static bool woke;

/* By the loader's look-up, as a library that the program uses would come to it. */
static void *sleep_by_name(void *unused) {
    int (*sleep_us)(unsigned) = (int (*)(unsigned))dlsym(RTLD_DEFAULT, "usleep");
    co_enable_hook_sys();
    sleep_us(1000);
    woke = true;
    return unused;
}

static void *echo(void *fds) {
    char byte;
    bool done = co_read(*(int *)fds, &byte, 1) == 1 && co_write(*(int *)fds, &byte, 1) == 1;
    return done ? fds : NULL;
}

/* The co_* calls park in any case. Twice, so that the fds' numbers are reused. */
static bool echoes(void) {
    for (int round = 0; round < 2; round++) {
        int fds[2];
        char byte = 'x';
        co_task_t *task;
        void *result;
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds) || co_spawn(&task, NULL, echo, fds) ||
            co_sleep(CO_MS(1)) || co_write(fds[1], &byte, 1) != 1 ||
            co_read(fds[1], &byte, 1) != 1 || co_join(task, &result) || !result || close(fds[0]) ||
            close(fds[1]))
            return false;
    }
    return true;
}

int probe(void) {
    stCoRoutine_t *co;
    if (co_create(&co, NULL, sleep_by_name, NULL) != 0)
        return 1;
    co_resume(co);
    printf("%s %s\n", co_hooks_live() ? "live" : "lost", woke ? "blocks" : "parks");
    co_release(co);
    return !echoes();
}
