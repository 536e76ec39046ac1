/* For tests in which tasks share one worker: if one blocks it, the others never finish. */
#ifndef TESTS_HOOK_NEIGHBOURS_H
#define TESTS_HOOK_NEIGHBOURS_H

#include "tests/support/callers.h"

#include <sys/mman.h>
#include <time.h>

/* Starts a task on the pool's only worker, and returns once it has parked or ended. */
static inline co_task_t *spawn_and_settle(co_pool_t *pool, co_fn_t fn, void *arg) {
    return spawn_parked((co_spawn_opts_t){.pool = pool}, fn, arg);
}

static inline struct timespec time_in(clockid_t clock, int ms) {
    struct timespec time;
    clock_gettime(clock, &time);
    int64_t ns = time.tv_nsec + CO_MS(ms);
    return (struct timespec){time.tv_sec + (time_t)(ns / CO_MS(1000)), (long)(ns % CO_MS(1000))};
}

static inline bool has_come(clockid_t clock, struct timespec time) {
    struct timespec now = time_in(clock, 0);
    return now.tv_sec != time.tv_sec ? now.tv_sec > time.tv_sec : now.tv_nsec >= time.tv_nsec;
}

static inline void *shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED);
    return memory;
}

static inline void *note_turn(void *ran) {
    co_sched_yield();
    *(bool *)ran = true;
    return NULL;
}

/* Evaluates `call`, and expects that a neighbour did, or did not, get to run meanwhile. */
#define expect_parking(parks, call)                                                                \
    do {                                                                                           \
        bool neighbour_ran = false;                                                                \
        stCoRoutine_t *neighbour = start_coroutine(note_turn, &neighbour_ran);                     \
        call;                                                                                      \
        expect_eq(neighbour_ran, parks);                                                           \
        co_release(neighbour);                                                                     \
    } while (0)

#endif
