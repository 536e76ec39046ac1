#include "runtime/diag/census.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* A crowd begins with a sighting, so either serves as a key. */
static int compare(const void *left, const void *right) {
    const struct cp_sighting *a = left;
    const struct cp_sighting *b = right;
    if (a->trace.depth != b->trace.depth)
        return a->trace.depth < b->trace.depth ? -1 : 1;
    int order = memcmp(a->trace.pcs, b->trace.pcs, a->trace.depth * sizeof *a->trace.pcs);
    order = order ? order : strcmp(a->doing, b->doing);
    return order ? order : strcmp(a->wait, b->wait);
}

static struct cp_crowd *crowd_of(struct cp_census *census, const struct cp_sighting *sighting) {
    struct cp_crowd **known = tfind(sighting, &census->index, compare);
    if (known)
        return *known;
    if (census->count == census->room) {
        struct cp_crowd **more = reallocarray(census->crowds, 2 * census->room + 16, sizeof *more);
        if (!more)
            return NULL;
        census->crowds = more;
        census->room = 2 * census->room + 16;
    }
    struct cp_crowd *crowd = calloc(1, sizeof *crowd);
    if (!crowd)
        return NULL;
    crowd->eldest = *sighting;
    crowd->shortest_ms = sighting->waited_ms;
    if (tsearch(crowd, &census->index, compare))
        return census->crowds[census->count++] = crowd;
    free(crowd);
    return NULL;
}

/* Items with the same hash count as the same. */
static void tally(struct cp_tally *tally, uint64_t hash, const void *item, size_t size) {
    for (size_t i = 0; i < tally->listed; i++) {
        if (tally->rows[i].hash == hash) {
            tally->rows[i].count++;
            return;
        }
    }
    void *copy = tally->listed < CP_MAX_LISTED ? malloc(size) : NULL;
    if (copy)
        tally->rows[tally->listed++] = (struct cp_tally_row){1, hash, memcpy(copy, item, size)};
    else
        tally->unlisted++;
}

static uint64_t hash_of(const struct cp_identity *who) {
    uint64_t hash = (uint64_t)who->function << 1 | who->task;
    for (const char *c = who->name; *c; c++)
        hash = (hash ^ hash >> 29 ^ (unsigned char)*c) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}

static void record(struct cp_census *census, const struct cp_sighting *sighting, co_env_id_t env) {
    struct cp_crowd *crowd = crowd_of(census, sighting);
    if (!crowd) {
        census->incomplete = true;
        return;
    }
    crowd->count++;
    crowd->shortest_ms = CP_MIN(crowd->shortest_ms, sighting->waited_ms);
    if (sighting->waited_ms > crowd->eldest.waited_ms)
        crowd->eldest = *sighting;
    tally(&crowd->names, hash_of(&sighting->who), &sighting->who, sizeof sighting->who);
    tally(&crowd->envs, env, &env, sizeof env);
}

size_t cp_census_add(struct cp_census *census, struct cp_env *env, const struct cp_coro *except) {
    size_t count = 0;
    struct cp_coro *co;
    cp_spin_lock(&env->coros_lock);
    cds_list_for_each_entry (co, &env->coros, sibling) {
        struct cp_sighting sighting;
        if (co != except && cp_sight(&census->unwinder, env, co, &sighting)) {
            record(census, &sighting, env->id);
            count++;
        }
    }
    cp_spin_unlock(&env->coros_lock);
    census->coroutines += count;
    return count;
}

static void free_crowd(void *arg) {
    struct cp_crowd *crowd = arg;
    for (size_t i = 0; i < CP_MAX_LISTED; i++) {
        free(crowd->names.rows[i].item);
        free(crowd->envs.rows[i].item);
    }
    free(crowd);
}

void cp_census_clear(struct cp_census *census) {
    tdestroy(census->index, free_crowd);
    free(census->crowds);
}
