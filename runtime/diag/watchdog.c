/* Workers do nothing for the watchdog while it is awake: it reads the counts that their loops keep
 * anyway. It stays awake between requests, so that a quiet server does not wake it for each. */
#include "runtime/diag/watchdog.h"

#include "runtime/diag/glance.h"
#include "runtime/diag/sighting.h"
#include "runtime/log.h"
#include "runtime/settings.h"

#include <inttypes.h>

enum { LOOKS_PER_LIMIT = 4 };

#define LONGEST_PERIOD (250 * CP_MS)
#define LINGER (250 * CP_MS)

struct look {
    int64_t limit, elapsed;
    bool active;
    co_env_id_t stalled; /* an env with a new stall, or 0 */
    struct cp_identity culprit;
    char thread[CP_THREAD_NAME_SIZE];
};

/* Changes whenever the scheduler gives the thread to a coroutine or starts a task. */
static uint64_t moment_of(const struct cp_env *env) {
    _Static_assert(offsetof(struct cp_thread, budget) % sizeof(uintptr_t) == 0, "begins a word");
    int budget[2];
    cp_glance(budget, &env->thread->budget, sizeof budget);
    return cp_peek(&env->counters.turns) << 32 | (uint32_t)budget[0];
}

static void time_worker(struct cp_env *env, void *arg) {
    struct look *look = arg;
    struct cp_observed *notes = &env->observed;
    if (!cp_peek(&env->owner))
        return;
    uint64_t moment = moment_of(env);
    bool moved = moment != notes->moment;
    bool idle = cp_peek(&env->counters.idle_ns) < 0;
    look->active |= moved || !idle;
    if (!moved && idle && !notes->held) /* leaves a sleeping worker's cache lines alone */
        return;
    notes->moment = moment;
    notes->held = moved || idle ? 0 : notes->held + look->elapsed;
    notes->reported &= notes->held > 0;
}

/* Of the coroutines on the thread's call stack, a task is the one to name. */
static bool find_culprit(struct cp_env *env, struct cp_identity *culprit) {
    bool found = false;
    struct cp_coro *co;
    cp_spin_lock(&env->coros_lock);
    cds_list_for_each_entry (co, &env->coros, sibling) {
        if (cp_peek(&co->state) != CP_RUNNING || (found && culprit->task))
            continue;
        struct cp_coro record;
        cp_glance(&record, co, sizeof record);
        cp_identify(&record, culprit);
        found = true;
    }
    cp_spin_unlock(&env->coros_lock);
    return found && moment_of(env) == env->observed.moment;
}

static void take_stall(struct cp_env *env, void *arg) {
    struct look *look = arg;
    struct cp_observed *notes = &env->observed;
    if (look->stalled || notes->reported || notes->held < look->limit ||
        !find_culprit(env, &look->culprit))
        return;
    notes->reported = true;
    cp_count(&env->counters.stalls, 1);
    look->stalled = env->id;
    cp_thread_name(env, look->thread);
}

/* The log function runs with no lock held, so it may call co_dump. */
static void report_stalls(struct look *look) {
    for (cp_env_each(take_stall, look); look->stalled; cp_env_each(take_stall, look)) {
        char label[CP_LABEL_SIZE];
        cp_log("stall: %s has held worker \"%s\" (env %" PRIu64 ") for over %" PRId64
               " ms. Move long or blocking work to co_blocking, or raise COPOOL_STALL_MS",
               cp_label(&look->culprit, true, label), look->thread, look->stalled,
               look->limit / CP_MS);
        look->stalled = 0;
    }
}

static void leave_unwatched(struct cp_env *env, void *arg) {
    struct look *look = arg;
    if (!cp_peek(&env->owner))
        return;
    /* Store `unwatched` before loading `doze`. Pairs with the store-then-load that ends a loop's
     * sleep; otherwise a worker could wake and stall while the watchdog sleeps. */
    atomic_store(&env->observed.unwatched, true);
    look->active |= atomic_load(&env->inbox.doze) == CP_AWAKE;
}

int64_t cp_watchdog_look(struct cp_watchdog *watchdog) {
    struct look look = {.limit = cp_setting(CP_SET_STALL_MS) * CP_MS};
    if (look.limit <= 0)
        return CO_NEVER;
    int64_t period = CP_MIN(look.limit / LOOKS_PER_LIMIT, LONGEST_PERIOD);
    int64_t now = cp_now();
    /* A far longer gap was its own sleep, or a stop of the whole process: no coroutine's fault. */
    look.elapsed = CP_MIN(now - watchdog->looked_at, 2 * period);
    cp_env_each(time_worker, &look);
    watchdog->looked_at = cp_now();
    report_stalls(&look);

    if (!look.active && now - watchdog->active_at >= LINGER) {
        cp_env_each(leave_unwatched, &look);
        if (!look.active)
            return CO_NEVER;
    }
    if (look.active)
        watchdog->active_at = now;
    return period;
}
