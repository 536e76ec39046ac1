/* One case for each kind of blocking call, for the suites that try them all. */
#ifndef TESTS_IO_CALLS_H
#define TESTS_IO_CALLS_H

#include "tests/support/callers.h"

enum ending {
    ENDS_BY_DEADLINE = 1, /* and by cancellation */
    ENDS_BY_CLOSE = 2
};

struct blocking_call {
    const char *name;
    /* Makes fds[0], on which `call` blocks, and its peer. */
    void (*prepare)(int fds[2]);
    /* Returns 0 or the errno of its failure. */
    int (*call)(int fd);
    /* Lets `call` succeed. */
    void (*release)(int fds[2]);
    unsigned endings;
};

extern const struct blocking_call blocking_calls[];
extern const size_t blocking_call_count;

#define EACH_CALL(call)                                                                            \
    for (const struct blocking_call *(call) = blocking_calls;                                      \
         (call) < blocking_calls + blocking_call_count; (call)++)

/* One run of a call. */
struct attempt {
    const struct blocking_call *call;
    int fds[2];
    int64_t deadline; /* 0: none */
    atomic_bool began, done;
    int error;
};

void attempt_prepare(struct attempt *attempt, const struct blocking_call *call);
/* Makes the call with hooks on. For a coroutine or a task. */
void *attempt_run(void *attempt);
/* Returns once the call has parked, in a task on worker 0. */
co_task_t *attempt_spawn(struct attempt *attempt, co_pool_t *pool, bool share_stack);

/* Writes until `fd` takes no more. */
void fill(int fd);
/* Reads to the end, and returns how many bytes that was. */
void *count_bytes(void *fd);
/* Returns once the worker has run whatever was ready. */
void let_worker_run(co_pool_t *pool, int worker);

#endif
