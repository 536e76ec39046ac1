/* Helpers for suites and for test programs of their own. They need no Criterion, and abort with a
 * message when they cannot do their job. */
#ifndef TESTS_SUPPORT_HELPERS_H
#define TESTS_SUPPORT_HELPERS_H

#include <copool.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Longer than any test may run. */
#define AN_HOUR CO_MS(3600000)

/* Aborts unless `condition` holds. Good in any coroutine, thread or child process. */
#define require(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *what, const char *file, int line);

/* A number as a function's argument or result, and back. */
static inline void *as_pointer(intptr_t number) {
    return (void *)number; /* NOLINT(performance-no-int-to-ptr) */
}

static inline intptr_t as_number(const void *pointer) {
    return (intptr_t)pointer;
}

/* A seeded generator: the next number below `bound`. */
unsigned random_below(uint64_t *state, unsigned bound);

/* Modes */

/* The modes in which a tool's own memory hides the library's. */
#define SLOW_MODES "asan tsan valgrind aarch64"

/* Is $COPOOL_TEST_MODE one of `modes`, which blanks separate? */
bool in_mode(const char *modes);
/* `count`, or a hundredth of it in the slow modes, though not scaled to less than 20. */
int scaled(int count);

/* Tasks and threads */

co_pool_t *pool_of(int workers);
/* `pool` may be NULL, as in co_spawn. */
co_task_t *spawn_in(co_pool_t *pool, co_fn_t fn, void *arg);
co_task_t *spawn_on(co_pool_t *pool, int worker, co_fn_t fn, void *arg);
co_task_t *spawn_with(co_spawn_opts_t opts, co_fn_t fn, void *arg);
/* Joins the task and returns its result as a number. */
intptr_t result_of(co_task_t *task);
/* Runs `fn` as a task, in a pool of one worker that is freed afterwards. Returns its result. */
intptr_t run_as_task(co_fn_t fn, void *arg);
/* Creates a coroutine on this thread and resumes it once. */
stCoRoutine_t *start_coroutine(co_fn_t fn, void *arg);
pthread_t start_thread(co_fn_t fn, void *arg);
intptr_t join_thread(pthread_t thread);

/* Waits, for a minute at most, until `condition` holds. The caller's thread runs its coroutines
 * meanwhile, and the caller's deadline and cancellation make no difference. */
#define wait_until(condition)                                                                      \
    do {                                                                                           \
        int64_t wait_began = co_now();                                                             \
        while (!(condition))                                                                       \
            wait_a_moment(wait_began, #condition, __FILE__, __LINE__);                             \
    } while (0)
void wait_a_moment(int64_t began, const char *what, const char *file, int line);

/* A coroutine on the caller's thread that counts 10 ms sleeps: it stops if the thread blocks. */
struct ticker {
    stCoRoutine_t *co;
    atomic_int ticks;
};

void ticker_start(struct ticker *ticker);
/* On the thread that started it. Returns the count. */
int ticker_stop(struct ticker *ticker);

/* The log */

/* Sends the library's log to a buffer, which it empties. */
void log_capture(void);
/* How many captured lines contain `text`; "" counts them all. */
int log_count(const char *text);

/* The process */

int open_fd_count(void);
int thread_count(void);
int64_t resident_bytes(void);
/* The CPU time of all threads, and of the caller's, in nanoseconds. */
int64_t cpu_time(void);
int64_t thread_cpu_time(void);

/* A blocking TCP listener on a free port of 127.0.0.1. */
int loopback_listener(void);
/* A blocking socket that is connected to `listener`. */
int loopback_connect(int listener);
/* The two ends of a TCP connection over loopback. */
void tcp_pair(int fds[2]);
void unix_pair(int fds[2]);

struct child {
    int status;        /* as from waitpid */
    char errors[4096]; /* the start of what it wrote to stderr */
};

/* Runs `fn` in a forked child, which then exits with 0, and waits for it. */
struct child run_in_child(void (*fn)(void *), void *arg);
/* Does the child exit with 0? If not, its stderr is passed on. */
bool succeeds_in_child(void (*fn)(void *), void *arg);
/* Does the child end badly, with `message` on its stderr? If not, its stderr is passed on. */
bool dies_saying(const char *message, void (*fn)(void *), void *arg);

#endif
