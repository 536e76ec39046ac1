/* The main program: its command line, clock and reports. */
#include "bench.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_WORKLOADS = 64 };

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

int64_t clock_ns(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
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

double finish(int64_t start) {
    int64_t elapsed = now_ns() - start;
    counter_stop();
    tell_perf("disable\n");
    return (double)elapsed;
}

void report_per_op(int64_t start) {
    report("time", finish(start) / (double)N);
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
