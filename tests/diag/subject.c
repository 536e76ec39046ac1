/* A program for gdb and perf to look at. It parks some tasks, keeps a worker busy for as many
 * milliseconds of CPU time as its argument says, and calls all_set on the way. */
#include <copool.h>

#include <alloca.h>
#include <stdlib.h>
#include <time.h>

enum { SHARERS = 6 }; /* more than a worker has share stacks, so that some are swapped out */

static const char *const odd_names[] = {
    "say \"hi\"", "\"private\"", "C:\\new",           "C:\new", " two  blanks ", "disk",
    "disk full",  "caf\xc3\xa9", "odd\t\xc2\x85\xff", "2"};

static co_sem_t never;
static volatile size_t opaque = 24;
static long busy_ms;

__attribute__((noinline)) static void all_set(void) {
    opaque = 32;
}

/* Its array makes the compiler find the frame by the frame pointer. */
__attribute__((noinline)) static int inner_wait(long number) {
    volatile long ticket = 7000 + number;
    volatile char *room = alloca(opaque);
    room[0] = 1;
    return co_sem_wait(&never) + room[0] + (int)ticket;
}

__attribute__((noinline)) static void *outer_wait(void *number) {
    volatile char *room = alloca(opaque);
    room[0] = 1;
    return inner_wait((long)number) + room[0] ? NULL : number;
}

__attribute__((noinline)) static void inner_work(void) {
    all_set();
    while (clock() < busy_ms * (CLOCKS_PER_SEC / 1000))
        for (volatile int i = 0; i < 1000000; i++)
            continue;
}

static void *outer_work(void *unused) {
    co_sched_yield();
    inner_work();
    return opaque ? unused : NULL;
}

int main(int argc, char **argv) {
    busy_ms = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    co_pool_t *pool;
    if (co_pool_create(&pool, &(co_pool_opts_t){.name = "subject", .threads = 1}) != 0)
        return 1;
    co_spawn_opts_t opts = {.pool = pool, .env = co_pool_env(pool, 0)};
    int error = 0;
    for (long i = 0; i <= SHARERS; i++) {
        char name[] = "sharer 0";
        name[sizeof name - 2] = (char)('0' + i);
        opts.name = i ? name : "private";
        opts.share_stack = i > 0;
        error |= co_spawn(NULL, &opts, outer_wait, (void *)i);
    }
    opts.share_stack = false;
    for (size_t i = 0; i < sizeof odd_names / sizeof *odd_names; i++) {
        opts.name = odd_names[i];
        error |= co_spawn(NULL, &opts, outer_wait, NULL);
    }
    co_task_t *task;
    error |= co_spawn(&task, &(co_spawn_opts_t){.pool = pool, .env = opts.env}, outer_work, NULL);
    error = error ? error : co_join(task, NULL);
    co_pool_free(pool);
    return error != 0;
}
