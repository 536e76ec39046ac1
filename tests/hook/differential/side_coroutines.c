/* The sides under test: each step is a coroutine of this thread, with hooks on. A call that blocks
 * rather than parks keeps the next step from starting, so the scenario never ends. */
#include "tests/hook/differential/calls.h"
#include "tests/hook/differential/play.h"

#include <copool.h>
#include <sys/resource.h>

enum { STACK_SIZE = 256 * 1024, SETTLING_TURNS = 4 };

static stCoRoutineAttr_t attributes = {.stack_size = STACK_SIZE};

static void *run(void *actor) {
    co_enable_hook_sys();
    actor_perform(actor);
    return NULL;
}

static long thread_sleeps(void) {
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

/* A short timeout may pass while the thread is preempted, so not having parked proves nothing. */
static bool start(struct actor *actor) {
    stCoRoutine_t *coroutine;
    REQUIRE(co_create(&coroutine, &attributes, run, actor) == 0);
    long before = thread_sleeps();
    co_resume(coroutine);
    return !actor->done || thread_sleeps() == before;
}

static bool start_on_share_stack(struct actor *actor) {
    if (!attributes.share_stack)
        attributes.share_stack = co_alloc_sharestack(1, STACK_SIZE);
    REQUIRE(attributes.share_stack);
    return start(actor);
}

static void finish(struct actor *actor) {
    while (!actor->done)
        co_env_step(CO_NEVER);
}

/* Gives a call that should go on waiting the chance to return. */
static void settle(struct actor *actors, int count) {
    for (int i = 0; i < count; i++)
        for (int turn = 0; turn < SETTLING_TURNS && !actors[i].done && !actors[i].reported; turn++)
            co_env_step(0);
}

const struct side on_coroutines = {"coroutines", start, finish, settle};
const struct side on_share_stack = {"a share stack", start_on_share_stack, finish, settle};
