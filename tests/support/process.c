/* What the process holds, and child processes. */
#include "tests/support/helpers.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    require(folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

int open_fd_count(void) {
    return count_entries("/proc/self/fd") - 1; /* but for the listing's own */
}

int thread_count(void) {
    return count_entries("/proc/self/task");
}

int64_t resident_bytes(void) {
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    require(file && fgets(line, sizeof line, file));
    (void)fclose(file);
    return strtoll(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

static int64_t read_clock(clockid_t clock) {
    struct timespec time;
    require(clock_gettime(clock, &time) == 0);
    return time.tv_sec * CO_MS(1000) + time.tv_nsec;
}

int64_t cpu_time(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

int64_t thread_cpu_time(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

struct child run_in_child(void (*fn)(void *), void *arg) {
    struct child child = {0};
    int errors = memfd_create("errors", MFD_CLOEXEC);
    require(errors >= 0);
    (void)fflush(NULL);
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* a hung child ends with its timed-out test */
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(errors, STDERR_FILENO);
        fn(arg);
        _exit(0);
    }
    while (waitpid(pid, &child.status, 0) < 0)
        require(errno == EINTR);
    require(pread(errors, child.errors, sizeof child.errors - 1, 0) >= 0);
    close(errors);
    return child;
}

static bool judge(const struct child *child, bool as_expected) {
    if (!as_expected)
        (void)fprintf(stderr, "a child ended with status %#x:\n%s\n", (unsigned)child->status,
                      child->errors);
    return as_expected;
}

bool succeeds_in_child(void (*fn)(void *), void *arg) {
    struct child child = run_in_child(fn, arg);
    return judge(&child, child.status == 0);
}

bool dies_saying(const char *message, void (*fn)(void *), void *arg) {
    struct child child = run_in_child(fn, arg);
    return judge(&child, child.status != 0 && strstr(child.errors, message));
}
