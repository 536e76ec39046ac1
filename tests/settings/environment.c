/* The variables as a program meets them. Each test has a process of its own. */
#include "runtime/cgroup.h"
#include "tests/support/callers.h"

#include <sched.h>

SUITE(environment);

Test(environment, threads_sizes_the_default_pool_and_code_wins) {
    setenv("COPOOL_THREADS", " 3\r", 1);
    expect_eq(co_pool_threads(NULL), 3);
    co_pool_t *pool = pool_of(2);
    expect_eq(co_pool_threads(pool), 2);
    co_pool_free(pool);
}

static FILE *open_real(const char *path) {
    return fopen(path, "re");
}

static cpu_set_t affinity(void) {
    cpu_set_t set;
    require(sched_getaffinity(0, sizeof set, &set) == 0);
    return set;
}

static int last_allowed_cpu(void) {
    cpu_set_t set = affinity();
    int cpu = CPU_SETSIZE - 1;
    while (!CPU_ISSET(cpu, &set))
        cpu--;
    return cpu;
}

Test(environment, auto_is_the_smaller_of_affinity_and_quota) {
    setenv("COPOOL_THREADS", "Auto", 1);
    cpu_set_t set = affinity();
    int quota = cp_cgroup_cpus(open_real);
    expect_eq(co_pool_threads(NULL), CPU_COUNT(&set) < quota ? CPU_COUNT(&set) : quota);
}

Test(environment, one_allowed_cpu_gives_one_worker) {
    unsetenv("COPOOL_THREADS");
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(last_allowed_cpu(), &set);
    require(sched_setaffinity(0, sizeof set, &set) == 0);
    expect_eq(co_pool_threads(NULL), 1);
}

Test(environment, a_bad_value_fails_each_call_and_is_logged_once) {
    setenv("COPOOL_THREADS", "2.5\n!", 1);
    log_capture();
    co_pool_t *pool;
    expect_eq(co_go(return_arg, NULL), -EINVAL);
    expect_eq(co_go(return_arg, NULL), -EINVAL);
    expect_eq(co_pool_create(&pool, NULL), -EINVAL);
    expect_eq(log_count(""), 1);
    expect_eq(log_count("COPOOL_THREADS=\"2.5"), 1);
    expect_eq(log_count("from 1 to 1024, or auto"), 1);
    co_pool_free(pool_of(1)); /* does not need the variable */
}

Test(environment, an_unknown_name_is_logged_once) {
    setenv("COPOOL_THREAD", "2", 1);
    setenv("copool_pin", "on", 1);
    setenv("COPOOL_SPIN_US", "0", 1);
    log_capture();
    co_pool_free(pool_of(1));
    co_pool_free(pool_of(1));
    expect_eq(log_count("COPOOL_THREAD;"), 1);
    expect_eq(log_count("copool_pin"), 1);
    expect_eq(log_count(""), 2);
}

/* The one CPU that the caller may use, or -1. */
static void *pinned_cpu(void *arg) {
    (void)arg;
    cpu_set_t set = affinity();
    return as_pointer(CPU_COUNT(&set) == 1 ? last_allowed_cpu() : -1);
}

Test(environment, a_pin_list_is_dealt_to_every_worker) {
    char list[16];
    snprintf(list, sizeof list, "%d", last_allowed_cpu());
    setenv("COPOOL_PIN", list, 1);
    co_pool_t *pool = pool_of(2);
    for (int worker = 0; worker < 2; worker++)
        expect_eq(result_of(spawn_on(pool, worker, pinned_cpu, NULL)), last_allowed_cpu());
    co_pool_free(pool);
}

Test(environment, a_lone_digit_that_pins_several_workers_to_one_cpu_is_logged_once) {
    char digit[16];
    snprintf(digit, sizeof digit, "%d", last_allowed_cpu());
    setenv("COPOOL_PIN", digit, 1);
    log_capture();
    co_pool_free(pool_of(1));
    expect_eq(log_count(""), 0);
    co_pool_free(pool_of(3));
    co_pool_free(pool_of(3));
    expect_eq(log_count("COPOOL_PIN puts all 3 workers on CPU"), 1);
}

Test(environment, pin_on_gives_each_worker_a_cpu_of_its_own) {
    setenv("COPOOL_PIN", "on", 1);
    cpu_set_t left = affinity();
    int count = CPU_COUNT(&left);
    co_pool_t *pool = pool_of(count);
    for (int worker = 0; worker < count; worker++) {
        intptr_t cpu = result_of(spawn_on(pool, worker, pinned_cpu, NULL));
        cr_assert(cpu >= 0 && CPU_ISSET(cpu, &left));
        CPU_CLR(cpu, &left);
    }
    co_pool_free(pool);
}

Test(environment, pinning_to_a_cpu_that_does_not_exist_is_refused) {
    setenv("COPOOL_PIN", "0,8191", 1);
    log_capture();
    co_pool_t *pool;
    expect_eq(co_pool_create(&pool, NULL), -EINVAL);
    expect_eq(log_count("COPOOL_PIN=\"0,8191\""), 1);
}

static void *use_half_a_megabyte(void *arg) {
    volatile char frame[512 << 10];
    for (size_t at = sizeof frame; at > 0; at -= 1024)
        frame[at - 1] = (char)as_number(arg);
    return as_pointer(frame[1023]);
}

Test(environment, stack_size_makes_room_for_a_large_frame) {
    setenv("COPOOL_STACK_SIZE", "1 MiB", 1);
    expect_eq(run_as_task(use_half_a_megabyte, as_pointer(7)), 7);
}
