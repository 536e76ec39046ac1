/* Stealing. While any worker may have a backlog, one idle worker is the pool's watcher: it looks at
 * the others now and then, and takes tasks that their owner has not got to. Other idle workers
 * sleep, and spawners pay for a wake-up only when there is no watcher.
 *
 *   NONE    no backlog is known. Whoever makes one, sets WANTED and rings a sleeper
 *   WANTED  the next worker to be idle takes the role
 *   index   that worker has it. It gives it up by setting NONE and then looking once more */
#include "pool/pool.h"

#include "arch/context.h"
#include "runtime/rcu.h"

enum { MAX_LOOT = 256, FIRST_KICK_DEPTH = 2, LAST_KICK_DEPTH = 64 };

#define PATIENCE (2 * CP_US)    /* a backlog that its owner clears within this is left alone */
#define STUCK_AFTER (2 * CP_MS) /* and placed tasks are, for this long */
#define LOOK_PERIOD (5 * CP_US) /* while spinning */
#define MOVE_COST 300           /* ns that the two workers lose for each stolen task */
#define FIRST_NAP (50 * CP_US)
#define LAST_NAP CP_MS

/* Returns whether the worker was asleep, or about to be, and will take the role or pass it on. One
 * that is not listening may have found work instead. */
static bool ring(struct cp_worker *worker) {
    cp_rcu_enter();
    struct cp_env *env = atomic_load(&worker->env);
    bool asleep = env && atomic_load(&env->inbox.doze) != CP_AWAKE;
    if (asleep)
        cp_env_ring(env);
    cp_rcu_leave();
    return asleep && atomic_load(&worker->listening);
}

static void ring_a_sleeper(struct co_pool *pool) {
    for (int word = 0; word * 64 < pool->threads; word++) {
        for (uint64_t bits; (bits = atomic_load(&pool->sleepers[word]));) {
            int index = __builtin_ctzll(bits);
            /* Clear the bit before looking at `doze`. Pairs with the announce-then-load in
             * take_role; otherwise a worker could sleep with its bit gone. */
            atomic_fetch_and(&pool->sleepers[word], ~(UINT64_C(1) << index));
            if (ring(&pool->workers[word * 64 + index]))
                return;
        }
    }
}

void cp_steal_alert(struct co_pool *pool, size_t depth) {
    int watcher = CP_WATCH_NONE;
    cp_chaos_point();
    if (atomic_load(&pool->watcher) == CP_WATCH_NONE &&
        atomic_compare_exchange_strong(&pool->watcher, &watcher, CP_WATCH_WANTED))
        ring_a_sleeper(pool);
    else if (depth && (watcher = atomic_load(&pool->watcher)) >= 0)
        ring(&pool->workers[watcher]);
}

static void give_up_role(struct co_pool *pool) {
    /* Store NONE before looking. Pairs with the publish-then-load in cp_steal_offer; otherwise a
     * task could wait behind a stuck worker with no one watching. */
    atomic_store(&pool->watcher, CP_WATCH_NONE);
    cp_fence();
    cp_chaos_point();
    for (int i = 0; i < pool->threads; i++) {
        if (cp_worker_backlog(&pool->workers[i]) && !atomic_load(&pool->workers[i].listening)) {
            cp_steal_alert(pool, 0);
            return;
        }
    }
}

void cp_steal_resign(struct cp_worker *worker) {
    struct co_pool *pool = worker->pool;
    int watcher = atomic_load(&pool->watcher);
    if (watcher == worker->index)
        give_up_role(pool);
    else if (watcher == CP_WATCH_WANTED) /* we may be the one that was rung for it */
        ring_a_sleeper(pool);
}

static bool take_role(struct cp_worker *worker, bool sleeping) {
    struct co_pool *pool = worker->pool;
    _Atomic uint64_t *word = &pool->sleepers[worker->index / 64];
    uint64_t bit = UINT64_C(1) << worker->index % 64;
    if (sleeping && !(atomic_load(word) & bit))
        atomic_fetch_or(word, bit);
    int watcher = atomic_load(&pool->watcher);
    if (watcher != CP_WATCH_WANTED)
        return watcher == worker->index;
    if (!atomic_compare_exchange_strong(&pool->watcher, &watcher, worker->index))
        return false;
    worker->watching.nap = FIRST_NAP;
    worker->watching.next_look = 0;
    cp_poke(&pool->kick_depth, FIRST_KICK_DEPTH);
    return true;
}

static void be_patient(void) {
    for (int64_t end = cp_after(PATIENCE); cp_now() < end;)
        cp_cpu_relax();
}

/* Since the last look, has it emptied its deque, and run tasks faster than they can be moved? */
static bool keeps_up(struct cp_worker *victim, int64_t now) {
    uint64_t finished = cp_peek(&victim->finished);
    if (finished == victim->seen.finished)
        return false;
    unsigned emptyings = cp_peek(&victim->deque.emptyings);
    bool fast =
        emptyings != victim->seen.emptyings &&
        (int64_t)(finished - victim->seen.finished) * MOVE_COST > now - victim->seen.looked_at;
    victim->seen.finished = finished;
    victim->seen.emptyings = emptyings;
    victim->seen.looked_at = now;
    return fast;
}

static size_t rob_deque(struct cp_worker *victim, struct co_task **loot) {
    if (!cp_deque_size(&victim->deque))
        return 0;
    unsigned emptyings = cp_peek(&victim->deque.emptyings);
    be_patient();
    bool lasts = emptyings == cp_peek(&victim->deque.emptyings);
    return lasts ? cp_deque_steal(&victim->deque, loot, MAX_LOOT) : 0;
}

static size_t take_half(struct cp_lane *lane, struct co_task **loot) {
    uint64_t half = (cp_lane_size(lane) + 1) / 2;
    return cp_lane_take(lane, loot, (size_t)CP_MIN(half, (uint64_t)MAX_LOOT), true);
}

static size_t rob_arrivals(struct cp_worker *victim, struct co_task **loot) {
    if (cp_peek(&victim->listening) || !cp_lane_size(&victim->arrivals))
        return 0;
    uint64_t posted = cp_peek(&victim->arrivals.posted);
    be_patient();
    return cp_peek(&victim->arrivals.taken) < posted ? take_half(&victim->arrivals, loot) : 0;
}

static size_t rob_placed(struct cp_worker *victim, struct co_task **loot, int64_t now) {
    uint64_t taken = cp_peek(&victim->placed.taken);
    if (!cp_lane_size(&victim->placed)) {
        if (victim->seen.at)
            victim->seen.at = 0;
        return 0;
    }
    if (!victim->seen.at || victim->seen.taken != taken) {
        victim->seen.taken = taken;
        victim->seen.at = now;
    }
    size_t count = now - victim->seen.at >= STUCK_AFTER ? take_half(&victim->placed, loot) : 0;
    victim->seen.taken += count; /* our own taking is no sign of life */
    return count;
}

/* Tasks of a stuck worker go to the thief's `placed` lane, so that it does not send them back. */
static bool rob(struct cp_worker *thief, struct cp_worker *victim, bool spare_deque, int64_t now) {
    struct co_task *loot[MAX_LOOT];
    size_t count = rob_placed(victim, loot, now);
    if (count) {
        for (size_t i = 0; i < count; i++)
            cp_lane_post(&thief->placed, loot[i]);
        cp_worker_passed_on(thief, count);
    } else if (thief->deque.capacity ||
               cp_deque_grow(&thief->deque)) { /* empty, so the loot fits */
        if (spare_deque || !(count = rob_deque(victim, loot)))
            count = rob_arrivals(victim, loot);
        for (size_t i = 0; i < count; i++) {
            cp_prefetch_to_write(loot[i]);
            cp_deque_push(&thief->deque, loot[i]);
        }
    }
    if (count)
        thief->watching.pays_from = cp_after(PATIENCE + (int64_t)count * MOVE_COST);
    cp_count(&thief->steals, count);
    return count;
}

/* What a look at all the others has found. Each outranks those before it. */
enum finding { QUIET, ACTIVE, KEEPING_UP, STOLE };

static enum finding look(struct cp_worker *worker, int64_t now) {
    struct co_pool *pool = worker->pool;
    uint32_t first = cp_random(&cp_thread.random, (uint32_t)pool->threads);
    uint64_t activity = 0;
    enum finding found = QUIET;
    for (uint32_t i = 0; i < (uint32_t)pool->threads; i++) {
        struct cp_worker *victim = &pool->workers[(first + i) % (uint32_t)pool->threads];
        if (victim == worker)
            continue;
        bool fast = keeps_up(victim, now);
        if (rob(worker, victim, fast, now))
            return STOLE;
        if (fast || cp_worker_backlog(victim))
            found = CP_MAX(found, fast ? KEEPING_UP : ACTIVE);
        activity += cp_peek(&victim->spawned) + cp_peek(&victim->arrivals.posted);
    }
    if (activity != worker->watching.activity)
        found = CP_MAX(found, ACTIVE);
    worker->watching.activity = activity;
    return found;
}

/* Tasks that are over sooner than they can be moved are best left to their owner. A thief that got
 * such tasks, or saw only such, rests, for twice as long each time. */
static void rest_longer(struct cp_worker *thief, int64_t now) {
    thief->watching.rest = CP_MIN(CP_MAX(2 * thief->watching.rest, FIRST_NAP), LAST_NAP);
    thief->watching.rests_until = now + thief->watching.rest;
}

static void weigh_loot(struct cp_worker *thief, int64_t now) {
    if (now < thief->watching.pays_from)
        rest_longer(thief, now);
    else if (thief->watching.pays_from)
        thief->watching.rest /= 4;
    thief->watching.pays_from = 0;
}

int64_t cp_steal_idle(struct cp_worker *worker, struct cp_env *env, bool sleeping) {
    struct co_pool *pool = worker->pool;
    weigh_loot(worker, env->now);
    if (!take_role(worker, sleeping) || (!sleeping && env->now < worker->watching.next_look))
        return CO_NEVER;
    enum finding found = env->now < worker->watching.rests_until ? ACTIVE : look(worker, env->now);
    if (found == STOLE)
        return 0;
    if (found == KEEPING_UP)
        rest_longer(worker, env->now);
    if (env->now < worker->watching.rests_until) {
        if (cp_peek(&pool->kick_depth) != SIZE_MAX)
            cp_poke(&pool->kick_depth, SIZE_MAX);
        return worker->watching.rests_until;
    }
    worker->watching.next_look = env->now + LOOK_PERIOD;
    if (!sleeping)
        return CO_NEVER;
    if (found == QUIET) {
        give_up_role(pool); /* if that finds a backlog after all, it rings us or another */
        return CO_NEVER;
    }

    /* Each look in vain makes the next nap longer, and spawners slower to cut it short. */
    int64_t nap = worker->watching.nap;
    worker->watching.nap = CP_MIN(2 * nap, LAST_NAP);
    if (nap > FIRST_NAP && cp_peek(&pool->kick_depth) < LAST_KICK_DEPTH)
        cp_poke(&pool->kick_depth, 2 * cp_peek(&pool->kick_depth));
    return env->now + nap;
}
