/* Workloads on libco's interface: coroutines that the program resumes itself. */
#include "tasks.h"

#include <alloca.h>

static long turns;

static stCoRoutine_t *create(const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, long id) {
    stCoRoutine_t *co;
    CHECK(co_create(&co, attr, fn, as_arg(id)) == 0);
    return co;
}

static void *yield_back(void *arg) {
    for (long i = N; i > 0; i--)
        co_yield_ct();
    turns = N;
    return arg;
}

WORKLOAD(switch) {
    stCoRoutine_t *co = create(NULL, yield_back, 0);
    int64_t start = begin();
    for (long i = N; i > 0; i--)
        co_resume(co);
    report_per_op(start);
    CHECK(turns == 0);
    co_resume(co);
    CHECK(turns == N);
}

static void *yield_with_locals(void *id) {
    volatile char *locals = alloca((size_t)K);
    char mark = (char)(long)id;
    locals[0] = locals[K - 1] = mark;
    while (locals[0] == mark && locals[K - 1] == mark) {
        turns++;
        co_yield_ct();
    }
    return NULL;
}

WORKLOAD(switch_shared) {
    stCoRoutineAttr_t attr = {.share_stack = co_alloc_sharestack(1, 128 * 1024)};
    CHECK(attr.share_stack);
    stCoRoutine_t *pair[2] = {create(&attr, yield_with_locals, 1),
                              create(&attr, yield_with_locals, 2)};
    int64_t start = begin();
    for (long i = 0; i < N; i++)
        co_resume(pair[i & 1]);
    report_per_op(start);
    CHECK(turns == N);
}

static stCoCond_t *cond;

static void *take_turns(void *side) {
    for (long i = 0; i < N; i++) {
        while ((turns & 1) != (long)side)
            co_cond_timedwait(cond, -1);
        turns++;
        co_cond_signal(cond);
    }
    return NULL;
}

static int until_done(void *arg) {
    (void)arg;
    return turns == 2 * N ? -1 : 0;
}

WORKLOAD(libco_cond) {
    cond = co_cond_alloc();
    CHECK(cond);
    int64_t start = begin();
    co_resume(create(NULL, take_turns, 0));
    co_resume(create(NULL, take_turns, 1));
    co_eventloop(co_get_epoll_ct(), until_done, NULL);
    report_per_op(start);
    CHECK(turns == 2 * N);
}
