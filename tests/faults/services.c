/* Scenarios of offload, signals and reports. */
#include "tests/faults/faults.h"

#include <sys/mman.h>

static void *same(void *arg) {
    return arg;
}

static void *call_blocking(void *pool) {
    void *result = NULL;
    if (ok(co_blocking(same, pool, &result)))
        require(result == pool);
    return NULL;
}

static bool offload(void) {
    return as_task(call_blocking);
}

static void *raise_signal(void *arg) {
    require(raise(SIGUSR1) == 0);
    return arg;
}

/* After an error it tries again, so the signal may not have been lost. */
static void *await_signal(void *pool) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    if (!ok(co_spawn(NULL, &(co_spawn_opts_t){.env = co_env_id()}, raise_signal, NULL)))
        return pool;
    int signal;
    while (!ok(signal = co_signal_wait(&set)))
        continue;
    require(signal == SIGUSR1);
    return pool;
}

static bool signals(void) {
    return as_task(await_signal);
}

/* Returns how many lines the report has, or 0 after an error, which must leave nothing written. */
static int lines_of(int (*report)(co_pool_t *pool, int fd), co_pool_t *pool) {
    static char text[1 << 16];
    int file = memfd_create("report", 0), lines = 0;
    bool written = ok(report(pool, file));
    ssize_t size = pread(file, text, sizeof text, 0);
    require(written ? size > BUFSIZ : size == 0); /* so the report's buffer has had to grow */
    while (size > 0)
        lines += text[--size] == '\n';
    co_close(file);
    return lines;
}

/* A report that claims success is as long as one that is made with nothing failing. */
static void require_whole(int (*report)(co_pool_t *pool, int fd), co_pool_t *pool) {
    int lines[2];
    struct plan *plan = plan_in_force;
    for (volatile int i = 0; i < 2; i++) { /* one call site, as a dump shows it */
        lines[i] = lines_of(report, pool);
        plan_in_force = NULL;
    }
    plan_in_force = plan;
    require(!lines[0] || lines[0] == lines[1]);
}

static bool metrics(void) {
    co_pool_t *pool;
    /* Each byte of the name takes five in a label. */
    co_pool_opts_t opts = {.name = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff",
                           .threads = 6};
    if (ok(co_pool_create(&pool, &opts))) {
        require_whole(co_pool_metrics, pool);
        co_pool_free(pool);
    }
    return untroubled();
}

static int dump_to(co_pool_t *pool, int fd) {
    (void)pool;
    return co_dump(fd);
}

static __attribute__((noinline)) void *yield_at_depth(void *depth) {
    void *volatile left = depth;
    if (left)
        yield_at_depth(as_pointer(as_number(left) - 1));
    else
        co_yield_ct();
    return left;
}

/* Each coroutine has a backtrace of its own, and so an entry. */
static bool dump(void) {
    stCoRoutine_t *made[20];
    size_t count = 0;
    while (count < COUNT_OF(made) &&
           ok(co_create(&made[count], NULL, yield_at_depth, as_pointer((intptr_t)count))))
        co_resume(made[count++]);
    if (count == COUNT_OF(made))
        require_whole(dump_to, NULL);
    while (count)
        co_release(made[--count]);
    return untroubled();
}

/* A task's dump takes a stack of its own. */
static void *dump_to_a_file(void *pool) {
    int file = memfd_create("dump", 0);
    require(ok(co_dump(file)) == (lseek(file, 0, SEEK_CUR) > 0));
    co_close(file);
    return pool;
}

static bool dump_from_a_task(void) {
    return as_task(dump_to_a_file);
}

const struct scenario service_scenarios[] = {
    {SCENARIO(offload)},          {SCENARIO(signals)},
    {SCENARIO(metrics)},          {SCENARIO(dump), .setting = "COPOOL_DUMP_SIGNAL=USR2"},
    {SCENARIO(dump_from_a_task)}, {0},
};
