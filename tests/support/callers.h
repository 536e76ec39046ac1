/* For the suites of the core: every kind of caller, and small functions for them to run. */
#ifndef TESTS_SUPPORT_CALLERS_H
#define TESTS_SUPPORT_CALLERS_H

#include "tests/support/support.h"

enum caller {
    AS_TASK,
    AS_SHARE_TASK,
    AS_COROUTINE,
    AS_SHARE_COROUTINE,
    AS_THREAD,
    AS_THREAD_WITH_ENV,
    CALLER_KINDS
};

/* Runs `fn` as that kind of caller, on a thread of its own. join_thread gives its result. */
pthread_t start_caller(enum caller kind, co_fn_t fn, void *arg);
void run_as_every_caller(co_fn_t fn, void *arg);
/* Every kind of caller runs send(kind) and sum(NULL), until the channel is closed behind the
 * senders. Each sends `count` numbers, and together they must be those from 0 up. */
void expect_numbers_pass(co_chan_t *chan, co_fn_t send, co_fn_t sum, int count);

#define TEST_THROUGH(runner, suite, name)                                                          \
    static void name##_body(void);                                                                 \
    static void *name##_entry(void *arg) {                                                         \
        name##_body();                                                                             \
        return arg;                                                                                \
    }                                                                                              \
    Test(suite, name) {                                                                            \
        runner(name##_entry, NULL);                                                                \
    }                                                                                              \
    static void name##_body(void)

/* A test whose body runs as a task, on the only worker of its pool. */
#define TASK_TEST(suite, name) TEST_THROUGH(run_as_task, suite, name)
/* A test whose body runs once as each kind of caller. */
#define CALLER_TEST(suite, name) TEST_THROUGH(run_as_every_caller, suite, name)

/* Spawns a task on a worker, and returns once it has run up to its first wait or its end. */
co_task_t *spawn_parked(co_spawn_opts_t opts, co_fn_t fn, void *arg);
void spawn_detached(co_spawn_opts_t opts, co_fn_t fn, void *arg);

/* A coroutine of this thread, whose result can be awaited. */
struct call {
    stCoRoutine_t *co;
    co_fn_t fn;
    void *arg;
    intptr_t result;
    bool done;
};

/* Returns once `fn` has run up to its first wait or its end. */
void call_start(struct call *call, co_fn_t fn, void *arg);
/* Waits for the function's result, and releases the coroutine. */
intptr_t call_finish(struct call *call);

/* Runs this thread's loop until it has nothing to do at once. */
void settle(void);

co_chan_t *int_chan(size_t capacity);
co_stats_t stats_of(co_pool_t *pool, int worker);

/* Notes events as letters, so that a test can state their order. For one thread at a time. */
void trace(int event);
#define expect_trace(events) cr_expect_str_eq(traced(), events)
const char *traced(void);

/* Keeps a worker busy, without a switch, until `open` is set. */
struct gate {
    atomic_bool reached, open;
};

void *block_at_gate(void *gate);
void *return_arg(void *arg);
void *trace_arg(void *letter);
void *count_up(void *atomic_counter);
/* These return what their call returned. */
void *sleep_an_hour(void *unused);
void *sleep_for_ms(void *ms);
void *wait_on_sem(void *sem);
void *send_one(void *chan);
/* The item, or the error. */
void *receive_int(void *chan);
/* The byte that co_read gives, or -errno. */
void *receive_byte(void *fd);
void *lock_and_unlock(void *mutex);
void *report_cancelled(void *unused);
void *report_env(void *unused);

#endif
