/* Placement. A task that has started stays where it is, so balance is decided before it does. */
#include "pool/pool.h"

#include "runtime/rcu.h"

enum { SAMPLES = 4 };

static uint64_t load_of(struct cp_worker *worker) {
    return (uint64_t)cp_peek(&worker->load) + cp_lane_size(&worker->placed);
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
