/* What the C and C++ benchmark programs share. Each is run as `PROGRAM WORKLOAD [N [K]]`, checks
 * its own result and prints `metric value` lines. workloads.py says what each workload does. */
#ifndef BENCH_H
#define BENCH_H

#include <stdint.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

extern long N; /* how many operations */
extern long K; /* how wide: coroutines, channels or bytes */

/* Defines the function that the command line selects by `name`. */
#define WORKLOAD(name)                                                                             \
    static void workload_##name(void);                                                             \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        add_workload(#name, workload_##name);                                                      \
    }                                                                                              \
    static void workload_##name(void)
void add_workload(const char *name, void (*run)(void));

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void check_failed(const char *condition, const char *file, int line);

static inline int64_t timespec_ns(const struct timespec *time) {
    return time->tv_sec * 1000000000LL + time->tv_nsec;
}

int64_t clock_ns(clockid_t clock);
int64_t now_ns(void);
void pin(int cpu);
int cpu_count(void);
void report(const char *metric, double value);

/* Time, system calls and shared cache lines are counted from begin() to finish(), which returns
 * the nanoseconds between. report_per_op() calls finish(). */
int64_t begin(void);
double finish(int64_t start);
void report_per_op(int64_t start);

/* For begin() and finish(). They do nothing unless counter/counter.c is linked. */
void counter_start(void);
void counter_stop(void);

/* The value at `percent` of the way through the samples, which it sorts. */
double percentile(int64_t *samples, long count, int percent);

/* 0 + 1 + ... + (count - 1) */
static inline long sum_below(long count) {
    return count * (count - 1) / 2;
}

/* The growth in memory for each of N tasks. */
void memory_begin(void);
void memory_end(void);

void skynet_end(int64_t start, long sum);

/* Each times N calls of `submit`, which makes a worker call the function that it is given. */
void measure_submit(void (*submit)(void (*task)(void)));
void measure_wake(void (*submit)(void (*task)(void)));

/* Defines both workloads. `start` puts a worker on CPU 0 and moves the caller to CPU 1. */
#define SUBMIT_WORKLOADS(start, post)                                                              \
    WORKLOAD(submit) {                                                                             \
        start();                                                                                   \
        measure_submit(post);                                                                      \
    }                                                                                              \
    WORKLOAD(wake) {                                                                               \
        start();                                                                                   \
        measure_wake(post);                                                                        \
    }

/* N sleepers on one thread. Recording the last sleep reports and ends the process. */
enum { SLEEPS = 10 };
void timers_begin(void);
int timers_next_ms(int64_t *due);
void timers_record(int64_t due);
void timers_sleeper(void (*sleep_ms)(int ms));

#ifdef __cplusplus
}
#endif

#endif
