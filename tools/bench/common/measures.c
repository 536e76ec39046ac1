/* The measurements that are the same for every runtime. */
#include "bench.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WAKE_GAP_US = 2000 };

static int compare(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

double percentile(int64_t *samples, long count, int percent) {
    qsort(samples, (size_t)count, sizeof *samples, compare);
    long rank = count * percent / 100;
    return (double)samples[rank];
}

static double status_bytes(const char *key) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "re");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, key, strlen(key)) == 0)
            kib = strtol(line + strlen(key), NULL, 10);
    fclose(status);
    CHECK(kib >= 0);
    return (double)kib * 1024;
}

static double memory_before;

static double memory_in_use(void) {
    return status_bytes("VmRSS:") + status_bytes("VmPTE:");
}

void memory_begin(void) {
    memory_before = memory_in_use();
}

void memory_end(void) {
    report("bytes", (memory_in_use() - memory_before) / (double)N);
}

void skynet_end(int64_t start, long sum) {
    report("time", finish(start) / 1e6);
    report("peak", status_bytes("VmHWM:") / (1 << 20));
    CHECK(sum == sum_below(N));
}

/* What the worker writes, on cache lines of its own. */
static struct {
    _Alignas(128) atomic_long done;
    _Atomic int64_t woke_at;
} worker;

static void count_one(void) {
    worker.done++;
}

void measure_submit(void (*submit)(void (*task)(void))) {
    int64_t start = begin();
    for (long i = 0; i < N; i++)
        submit(count_one);
    while (worker.done < N)
        usleep(100);
    report_per_op(start);
    CHECK(worker.done == N);
}

static void mark_wake(void) {
    atomic_store_explicit(&worker.woke_at, now_ns(), memory_order_release);
}

void measure_wake(void (*submit)(void (*task)(void))) {
    int64_t *latency = calloc((size_t)N, sizeof *latency);
    CHECK(latency);
    for (long i = 0; i < N; i++) {
        usleep(WAKE_GAP_US);
        worker.woke_at = 0;
        int64_t start = now_ns();
        submit(mark_wake);
        while (!worker.woke_at)
            CHECK(now_ns() - start < 2000000000);
        latency[i] = worker.woke_at - start;
    }
    report("p50", percentile(latency, N, 50) / 1e3);
    free(latency);
}

static struct {
    int64_t *lateness;
    long count, early;
    int64_t cpu_before;
    uint32_t seed;
} timers;

void timers_begin(void) {
    size_t size = (size_t)N * SLEEPS * sizeof *timers.lateness;
    timers.lateness = malloc(size);
    CHECK(timers.lateness);
    memset(timers.lateness, 1, size); /* takes the page faults before the clock starts */
    timers.cpu_before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

int timers_next_ms(int64_t *due) {
    timers.seed = timers.seed * 1664525U + 1013904223U;
    int ms = 1 + (int)((timers.seed >> 8) % 100);
    *due = now_ns() + ms * 1000000LL;
    return ms;
}

void timers_record(int64_t due) {
    int64_t late = now_ns() - due;
    timers.lateness[timers.count++] = late;
    timers.early += late < 0;
    if (timers.count < N * SLEEPS)
        return;
    int64_t cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - timers.cpu_before;
    report("cpu", (double)cpu / (double)timers.count);
    report("p99", percentile(timers.lateness, timers.count, 99) / 1e6);
    report("early", (double)timers.early);
    _exit(0);
}

void timers_sleeper(void (*sleep_ms)(int ms)) {
    for (int i = 0; i < SLEEPS; i++) {
        int64_t due;
        sleep_ms(timers_next_ms(&due));
        timers_record(due);
    }
}
