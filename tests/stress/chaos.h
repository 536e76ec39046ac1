/* What the rounds of the chaos program and their tasks share. */
#ifndef TESTS_STRESS_CHAOS_H
#define TESTS_STRESS_CHAOS_H

#include "tests/support/helpers.h"

enum { MOST_TASKS = 400, MOST_STEPS = 24, CHANNELS = 4, SOCKETS = 2 };

/* One task's entry in the ledger. Its item of step s is its index times MOST_STEPS, plus s. */
struct entry {
    atomic_int accepted, started, finished;
    atomic_int sent[MOST_STEPS], received[MOST_STEPS];
    co_group_t children;
    bool share_stack;
};

struct round {
    uint64_t seed;
    co_pool_t *pool;
    int workers;
    _Atomic co_env_id_t guest_env; /* of a thread that comes and goes */
    co_group_t group;
    co_chan_t *chans[CHANNELS];
    int sockets[SOCKETS][2];
    co_mutex_t mutex;
    co_cond_t cond;
    co_rwlock_t rwlock;
    co_sem_t sem;
    int mutex_count, rwlock_count; /* guarded by those locks alone */
    atomic_int mutex_passes, rwlock_passes, units, bytes;
    atomic_int entries_used;
    struct entry entries[MOST_TASKS];
};

extern struct round this_round;

/* Spawns a task that takes random steps. False if the ledger is full or the spawn is refused. */
bool spawn_actor(co_task_t **task, co_group_t *group, uint64_t *random);
void book_received(int item);

void run_round(uint64_t seed);

/* The library calls this at its racy points, if it was built with CP_CHAOS. */
void cp_chaos_point(void);

#endif
