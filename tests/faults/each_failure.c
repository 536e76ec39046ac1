/* Runs each scenario once for every call in it that can fail, in a fresh process where that call
 * does. The scenario must end, work when it is run again, and leave nothing behind.
 * each_failure [SCENARIO] */
#include "tests/faults/faults.h"
#include "tests/hook/stub_dns.h"

#include <netdb.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum { SECONDS_ALLOWED = 60, MOST_CALLS = 5000 };

static const char *const call_names[CALLS] = {"allocation",   "mapping",       "pthread_create",
                                              "epoll_create", "EPOLL_CTL_ADD", "EPOLL_CTL_MOD",
                                              "eventfd",      "timerfd"};

static const struct scenario *const lists[] = {
    core_scenarios,
    socket_scenarios,
    service_scenarios,
#ifdef CP_WITH_HOOKS
    hook_scenarios,
#endif
};

/* Shared with the children. */
static struct {
    struct plan plan;
    int fds_kept; /* by the library for the life of the process, when nothing fails */
} * shared;

static void *run_on_own_thread(void *arg) {
    const struct scenario *scenario = arg;
    plan_in_force = &shared->plan;
    scenario->run();
    plan_in_force = NULL;
    require(scenario->run());
    return NULL;
}

static void trial(void *arg) {
    struct scenario *scenario = arg;
    alarm(SECONDS_ALLOWED);
    require(!scenario->setting || putenv(scenario->setting) == 0);
    int fds = open_fd_count();
    join_thread(start_thread(run_on_own_thread, scenario));
    if (!shared->plan.to_fail)
        shared->fds_kept = open_fd_count() - fds;
    require(open_fd_count() == fds + shared->fds_kept);
    require(stacks_held == 0);
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
}

static bool survives(const struct scenario *scenario, int to_pass, int to_fail) {
    shared->plan.to_pass = to_pass;
    shared->plan.to_fail = to_fail;
    if (succeeds_in_child(trial, (void *)scenario))
        return true;
    printf("FAIL %s, when %d calls succeed and the next %d fail\n", scenario->name, to_pass,
           to_fail);
    return false;
}

static bool survives_each_failure(const struct scenario *scenario, int to_fail) {
    for (int to_pass = 0; survives(scenario, to_pass, to_fail); to_pass++) {
        require(to_pass < MOST_CALLS);
        if (shared->plan.to_pass >= 0) { /* the scenario ended before the failure was due */
            printf("ok   %s: %d in a row from each of %d calls\n", scenario->name, to_fail,
                   to_pass);
            return true;
        }
    }
    return false;
}

/* glibc deadlocks if it runs out of memory while it first reads the resolver's settings. */
static bool start_dns(void) {
    if (!stub_dns_start(0))
        return false;
    require(gethostbyname("h1.test"));
    return true;
}

int main(int argc, char **argv) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED);
    bool has_dns = start_dns();
    int failures = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const struct scenario *scenario = lists[i]; scenario->name; scenario++) {
            if (scenario->needs_dns && !has_dns)
                printf("ok - %s # SKIP this process may not have a network namespace\n",
                       scenario->name);
            else if (argc < 2 || !strcmp(argv[1], scenario->name))
                failures += !survives(scenario, 0, 0) || !survives_each_failure(scenario, 1) ||
                            !survives_each_failure(scenario, 3);
        }
    }
    if (has_dns)
        stub_dns_stop();
    for (int call = 0; call < CALLS; call++) {
        printf("%s failed %d times\n", call_names[call], shared->plan.failed[call]);
        failures += argc < 2 && !shared->plan.failed[call];
    }
    return failures != 0;
}
