// Each coroutine sees its own C++ exception state.
#include <copool.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

namespace {

void check(bool holds, const char *what) {
    if (!holds) {
        (void)std::fprintf(stderr, "failed: %s\n", what);
        std::abort();
    }
}

co_pool_t *pool;
int ids[] = {0, 1, 2, 3};

void move_on() {
    check(co_migrate(co_pool_env(pool, 1 - co_pool_worker())) == 0, "migrate");
}

template <void (*step)()> struct steps_while_unwinding {
    ~steps_while_unwinding() {
        step();
        check(std::uncaught_exceptions() == 1, "only its own exception is in flight");
    }
};

template <void (*step)()> void *catch_switch_and_rethrow(void *id) {
    check(!std::current_exception() && !std::uncaught_exceptions(), "it starts with none");
    try {
        try {
            steps_while_unwinding<step> guard;
            throw *static_cast<int *>(id);
        } catch (int) {
            step();
            throw;
        }
    } catch (int thrown) {
        check(thrown == *static_cast<int *>(id), "it rethrows its own exception");
    }
    step();
    check(!std::current_exception(), "none is left");
    return id;
}

void coroutines_keep_their_own(stShareStack_t *stacks) {
    stCoRoutineAttr_t attr;
    attr.share_stack = stacks;
    stCoRoutine_t *all[4];
    for (int &id : ids)
        check(co_create(&all[id], &attr, catch_switch_and_rethrow<co_yield_ct>, &id) == 0,
              "create");
    try {
        throw -1;
    } catch (int) {
        std::exception_ptr own = std::current_exception();
        for (int round = 0; round < 4; round++)
            for (stCoRoutine_t *co : all)
                co_resume(co);
        check(std::current_exception() == own, "the resumer keeps its own");
    }
    for (stCoRoutine_t *co : all)
        co_release(co);
}

void tasks_keep_their_own(co_fn_t fn) {
    co_group_t group = {};
    co_spawn_opts_t opts = {};
    opts.pool = pool;
    opts.group = &group;
    for (int &id : ids)
        check(co_spawn(nullptr, &opts, fn, &id) == 0, "spawn");
    check(co_group_wait(&group) == 0, "wait");
}

} // namespace

int main() {
    stShareStack_t *stacks = co_alloc_sharestack(1, 128 << 10);
    coroutines_keep_their_own(nullptr);
    coroutines_keep_their_own(stacks);
    co_free_sharestack(stacks);

    co_pool_opts_t opts = {};
    opts.threads = 2;
    check(co_pool_create(&pool, &opts) == 0, "pool");
    tasks_keep_their_own(catch_switch_and_rethrow<co_sched_yield>);
    tasks_keep_their_own(catch_switch_and_rethrow<move_on>);
    co_pool_free(pool);
}
