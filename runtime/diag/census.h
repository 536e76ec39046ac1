/* All coroutines of the process, in groups that do the same at the same place. */
#ifndef CP_RUNTIME_DIAG_CENSUS_H
#define CP_RUNTIME_DIAG_CENSUS_H

#include "runtime/diag/sighting.h"

enum { CP_MAX_LISTED = 64 };

/* How often each of the first few distinct items came up. */
struct cp_tally {
    size_t listed, unlisted;
    struct cp_tally_row {
        size_t count;
        uint64_t hash;
        void *item;
    } rows[CP_MAX_LISTED];
};

struct cp_crowd {
    struct cp_sighting eldest; /* the one that has waited longest */
    uint32_t shortest_ms;
    size_t count;
    struct cp_tally names; /* of cp_identity */
    struct cp_tally envs;  /* of co_env_id_t */
};

struct cp_census {
    struct cp_crowd **crowds;
    size_t count, room;
    size_t coroutines;
    bool incomplete; /* memory ran out */
    void *index;     /* the crowds, for tsearch */
    struct cp_unwinder unwinder;
};

/* Adds the env's coroutines to a census that began zeroed, and returns how many. Inside
 * cp_env_each. Meanwhile the env runs on, but cannot make or free a coroutine. */
size_t cp_census_add(struct cp_census *census, struct cp_env *env, const struct cp_coro *except);
void cp_census_clear(struct cp_census *census);

#endif
