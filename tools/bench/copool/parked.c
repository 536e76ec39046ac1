/* Workloads on many parked tasks: their memory, and their timers. */
#include "tasks.h"

#include <stdatomic.h>

static co_sem_t gate;
static co_group_t parked_group;
static atomic_long parked;

static void wait_at_gate(void) {
    parked++;
    CHECK(co_sem_wait(&gate) == 0);
    parked--;
}

/* Returns once N tasks wait at the gate. */
static void park_all(co_fn_t fn, bool share_stack) {
    co_spawn_opts_t opts = {.group = &parked_group, .share_stack = share_stack};
    for (long i = 0; i < N; i++)
        CHECK(co_spawn(NULL, &opts, fn, as_arg(i)) == 0);
    while (parked < N)
        CHECK(co_sleep(CO_MS(1)) == 0);
}

static void release_all(void) {
    co_sem_post(&gate, (unsigned)N);
    CHECK(co_group_wait(&parked_group) == 0 && parked == 0);
}

static void *keep_a_local(void *arg) {
    void *volatile local = arg;
    wait_at_gate();
    CHECK(local == arg);
    return NULL;
}

static void measure_parked(bool share_stack) {
    memory_begin();
    park_all(keep_a_local, share_stack);
    memory_end();
    release_all();
}

static void *park_private(void *arg) {
    measure_parked(false);
    return arg;
}

static void *park_shared(void *arg) {
    measure_parked(true);
    return arg;
}

WORKLOAD(memory) {
    run_tasks(1, park_private);
}

WORKLOAD(memory_shared) {
    run_tasks(1, park_shared);
}

static void sleep_ms(int ms) {
    CHECK(co_sleep(CO_MS(ms)) == 0);
}

static void *sleeper(void *arg) {
    wait_at_gate();
    timers_sleeper(sleep_ms);
    return arg;
}

static void *start_sleepers(void *arg) {
    park_all(sleeper, false);
    timers_begin();
    release_all();
    return arg;
}

WORKLOAD(timers) {
    run_tasks(1, start_sleepers);
}
