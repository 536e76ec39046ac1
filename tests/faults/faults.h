/* Making the calls that the library relies on fail, and the scenarios that meet those failures. */
#ifndef TESTS_FAULTS_FAULTS_H
#define TESTS_FAULTS_FAULTS_H

#include "tests/support/helpers.h"

/* The failures */

enum call {
    ALLOCATION,
    MAPPING,
    PTHREAD_CREATE,
    EPOLL_CREATE,
    EPOLL_ADD,
    EPOLL_CHANGE,
    EVENTFD,
    TIMERFD,
    CALLS
};

struct plan {
    atomic_int to_pass; /* so many calls succeed, on whichever threads, */
    int to_fail;        /* then so many fail, and the rest succeed */
    atomic_int failed[CALLS];
};

/* NULL: nothing fails. Nothing ever does on the main thread. */
extern struct plan *_Atomic plan_in_force;
extern atomic_int stacks_held;

/* The scenarios */

/* A scenario checks its results, frees all that it made, and returns false if a call failed. */
struct scenario {
    const char *name;
    bool (*run)(void);
    char *setting; /* NAME=VALUE, for its environment */
    bool needs_dns;
};

#define SCENARIO(function) .name = #function, .run = function

/* Each ends with a NULL name. */
extern const struct scenario core_scenarios[], socket_scenarios[], service_scenarios[],
    hook_scenarios[];

/* `result` is a success, or else an error that tells of a shortage, which is noted as trouble. */
#define ok(result) succeeded(result, #result, __FILE__, __LINE__)
#define ok_posix(result) succeeded((result) < 0 ? -errno : 0, #result, __FILE__, __LINE__)
bool succeeded(long result, const char *call, const char *file, int line);
/* The same for a call that gives no reason. */
bool granted(bool success);
/* Has there been no trouble since it was last asked? */
bool untroubled(void);

/* Runs a task to its end. False if the spawn is refused. */
bool run_task(co_spawn_opts_t opts, co_fn_t fn, void *arg);
/* Whole scenarios: `fn` is given a pool of two workers, or runs as a task with its pool. */
bool with_pool(void (*fn)(co_pool_t *));
bool as_task(co_fn_t fn);

#endif
