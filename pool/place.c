/* Placement. A task that has started stays where it is, so balance is decided before it does. */
#include "pool/pool.h"

#include "runtime/rcu.h"

enum { SAMPLES = 4 };

static uint64_t load_of(struct cp_worker *worker) {
    return (uint64_t)cp_peek(&worker->load) + cp_lane_size(&worker->placed);
}

void cp_worker_post(struct cp_worker *target, struct cp_lane *lane, struct co_task *task) {
    struct co_pool *pool = target->pool;
    bool first = cp_lane_post(lane, task);
    struct cp_env *env = atomic_load_explicit(&target->env, memory_order_acquire);
    if (env) /* else the task has run already, and the pool is stopping */
        cp_env_ring(env);
    /* Load `listening` after the post. Pairs with the exchange-then-look in turn_of_worker: one of
     * the two sides sees to it that a task behind a busy worker is watched. */
    if (pool->threads > 1 && !atomic_load(&target->listening))
        cp_steal_offer(pool, first && lane == &target->arrivals ? 2 : 0);
}

struct cp_worker *cp_place_choose(struct co_pool *pool) {
    uint32_t threads = (uint32_t)pool->threads;
    uint32_t first = cp_random(&cp_thread.random, threads);
    struct cp_worker *best = NULL;
    uint64_t least = UINT64_MAX;
    for (uint32_t i = 0; i < CP_MIN(threads, (uint32_t)SAMPLES); i++) {
        struct cp_worker *worker = &pool->workers[(first + i) % threads];
        uint64_t load = load_of(worker);
        if (load < least) {
            least = load;
            best = worker;
        }
    }
    return best;
}

bool cp_place_elsewhere(struct cp_worker *worker, int load, struct co_task *task) {
    struct cp_worker *peer = cp_place_choose(worker->pool);
    uint64_t theirs = load_of(peer);
    if (peer == worker || (uint64_t)load <= theirs + theirs / 16)
        return false;
    cp_rcu_enter();
    cp_worker_post(peer, &peer->placed, task);
    cp_rcu_leave();
    cp_worker_passed_on(worker, 1);
    return true;
}
