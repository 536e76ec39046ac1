/* The main program, and the measurements that are the same for every runtime. */
#include "bench.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_WORKLOADS = 64, WAKE_GAP_US = 2000 };

_Alignas(128) long N = 1;
long K = 1;

static struct {
    const char *name;
    void (*run)(void);
} workloads[MAX_WORKLOADS];
static int workload_count;

void add_workload(const char *name, void (*run)(void)) {
    CHECK(workload_count < MAX_WORKLOADS);
    workloads[workload_count].name = name;
    workloads[workload_count++].run = run;
}

void check_failed(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
    _exit(1);
}

static int64_t clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return timespec_ns(&time);
}

int64_t now_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

void pin(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
}

int cpu_count(void) {
    cpu_set_t set;
    CHECK(sched_getaffinity(0, sizeof set, &set) == 0);
    return CPU_COUNT(&set);
}

void report(const char *metric, double value) {
    printf("%s %.4f\n", metric, value);
    fflush(stdout);
}

/* These do nothing unless counter/counter.c is linked. */
__attribute__((weak)) void counter_start(void) {}
__attribute__((weak)) void counter_stop(void) {}

/* Under `perf stat --control`, PERF_CONTROL is the fd that takes commands and acknowledges them. */
static void tell_perf(const char *command) {
    const char *setting = getenv("PERF_CONTROL");
    if (!setting)
        return;
    int fd = (int)strtol(setting, NULL, 10);
    char reply[16];
    CHECK(write(fd, command, strlen(command)) > 0 && read(fd, reply, sizeof reply) > 0);
}

int64_t begin(void) {
    tell_perf("enable\n");
    counter_start();
    return now_ns();
}

static double end(int64_t start) {
    int64_t elapsed = now_ns() - start;
    counter_stop();
    tell_perf("disable\n");
    return (double)elapsed;
}

void report_per_op(int64_t start) {
    report("time", end(start) / (double)N);
}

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
    report("time", end(start) / 1e6);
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

int main(int argc, char **argv) {
    N = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    K = argc > 3 ? strtol(argv[3], NULL, 10) : 1;
    signal(SIGPIPE, SIG_IGN);
    for (int i = 0; argc > 1 && N > 0 && K > 0 && i < workload_count; i++) {
        if (strcmp(argv[1], workloads[i].name) == 0) {
            workloads[i].run();
            _exit(0); /* some peers leave threads running that their destructors would wait for */
        }
    }
    fprintf(stderr, "usage: %s WORKLOAD [N [K]], with N and K above 0\nworkloads:", argv[0]);
    for (int i = 0; i < workload_count; i++)
        fprintf(stderr, " %s", workloads[i].name);
    fputc('\n', stderr);
    return 2;
}
