/* What the tests of the diagnostics share. */
#ifndef TESTS_DIAG_SCENE_H
#define TESTS_DIAG_SCENE_H

#include "tests/support/callers.h"

/* A function that stays in a backtrace under its own name. It must not end in a tail call. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

/* Spawns block_at_gate, and returns once it spins. `name` may be NULL. */
co_task_t *start_hog(co_pool_t *pool, int worker, const char *name, struct gate *gate);
void stop_hog(co_task_t *task, struct gate *gate);

/* Each returns text that lasts until the next call of any of them. */
const char *contents_of(int fd);
const char *dump_text(void);
const char *metrics_text(co_pool_t *pool);

int count_in(const char *text, const char *part);
/* Does the paragraph of `text` that has `key` have all of `parts`, in that order? */
bool paragraph_has(const char *text, const char *key, const char *const *parts);

#define expect_entry(text, key, ...)                                                               \
    cr_expect(paragraph_has(text, key, (const char *const[]){__VA_ARGS__, NULL}), "%.4000s", text)

/* The id of this process's thread with that name, or 0. */
int thread_named(const char *name);
/* How often the thread has gone to sleep. */
long sleeps_of(int thread);

#endif
