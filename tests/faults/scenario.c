/* What the scenarios share. */
#include "tests/faults/faults.h"

static atomic_bool trouble;

bool granted(bool success) {
    if (!success)
        trouble = true;
    return success;
}

bool succeeded(long result, const char *call, const char *file, int line) {
    if (result < 0) {
        errno = (int)-result;
        if (errno != ENOMEM && errno != EAGAIN && errno != EMFILE && errno != ENOSPC)
            give_up(call, file, line);
    }
    return granted(result >= 0);
}

bool untroubled(void) {
    return !atomic_exchange(&trouble, false);
}

bool run_task(co_spawn_opts_t opts, co_fn_t fn, void *arg) {
    co_task_t *task;
    if (!ok(co_spawn(&task, &opts, fn, arg)))
        return false;
    result_of(task);
    return true;
}

/* The failures of a pool's start have scenarios of their own. */
bool with_pool(void (*fn)(co_pool_t *)) {
    struct plan *plan = atomic_exchange(&plan_in_force, NULL);
    co_pool_t *pool = pool_of(2);
    plan_in_force = plan;
    fn(pool);
    co_pool_free(pool);
    return untroubled();
}

static co_fn_t only_task;

static void run_only_task(co_pool_t *pool) {
    run_task((co_spawn_opts_t){.pool = pool}, only_task, pool);
}

bool as_task(co_fn_t fn) {
    only_task = fn;
    return with_pool(run_only_task);
}
