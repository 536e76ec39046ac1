/* Stack sizes, guards, and the memory that stacks take. */
#include "tests/support/callers.h"
#include "tests/support/kernel.h"

#include <sys/resource.h>

SUITE(stacks);

/* Touches that many KiB of stack, from the top down. */
static void *use_stack(void *kib) {
    size_t size = (size_t)as_number(kib) << 10;
    volatile char *bytes = __builtin_alloca(size);
    for (size_t used = 512; used < size; used += 512)
        bytes[size - used] = 1;
    bytes[0] = 1;
    return as_pointer(bytes[0]);
}

static void run_on_stack_of(int size, co_fn_t fn, void *arg) {
    stCoRoutine_t *co;
    stCoRoutineAttr_t attr = {.stack_size = size};
    require(co_create(&co, &attr, fn, arg) == 0);
    memset(&attr, 0xff, sizeof attr); /* it was copied */
    co_resume(co);
    co_release(co);
}

Test(stacks, a_stack_has_the_size_that_was_asked_for) {
    run_on_stack_of(0, use_stack, as_pointer(120));
    run_on_stack_of(-5, use_stack, as_pointer(120));
    run_on_stack_of((64 << 10) + 1, use_stack, as_pointer(60));
    run_on_stack_of(4 << 20, use_stack, as_pointer(4000));
    run_as_task(use_stack, as_pointer(120));
    co_spawn_opts_t opts = {.stack_size = 1 << 20};
    expect_eq(result_of(spawn_with(opts, use_stack, as_pointer(1000))), 1);
    opts.share_stack = true;
    expect_eq(result_of(spawn_with(opts, use_stack, as_pointer(1000))), 1);
    co_pool_opts_t pool_opts = {.threads = 1, .stack_size = 2 << 20};
    require(co_pool_create(&opts.pool, &pool_opts) == 0);
    expect_eq(result_of(spawn_in(opts.pool, use_stack, as_pointer(2000))), 1);
    co_pool_free(opts.pool);
}

static void *use_a_large_stack(void *arg) {
    result_of(spawn_in(NULL, return_arg, NULL));
    co_task_t *large = spawn_with((co_spawn_opts_t){.stack_size = 1 << 20}, use_stack, arg);
    co_task_t *small = spawn_in(NULL, return_arg, NULL);
    result_of(small);
    return as_pointer(result_of(large));
}

Test(stacks, a_task_never_takes_over_a_stack_that_is_too_small) {
    expect_eq(run_as_task(use_a_large_stack, as_pointer(1000)), 1);
}

static __attribute__((noinline)) void *recurse(void *depth) {
    volatile char frame[200] = {1};
    if (as_number(depth) == INT32_MAX)
        return NULL;
    intptr_t below = as_number(recurse(as_pointer(as_number(depth) + 1)));
    return as_pointer(below + frame[0]);
}

/* Touches only the far end of one large frame. */
static void *leap(void *arg) {
    volatile char frame[(16 + 40) << 10];
    frame[as_number(arg)] = 1;
    return as_pointer(frame[0]);
}

static void overflow_a_task(void *arg) {
    char name[] = "deep one";
    co_task_t *task = spawn_with((co_spawn_opts_t){.name = name, .env = co_env_id()}, recurse, arg);
    memset(name, 0, sizeof name); /* it was copied */
    result_of(task);
}

static void overflow_on_a_worker(void *arg) {
    run_as_task(recurse, arg);
}

static void overflow_a_share_stack(void *arg) {
    join_thread(start_caller(AS_SHARE_COROUTINE, recurse, arg));
}

static void leap_past_the_end(void *arg) {
    for (int i = 0; i < 4; i++) /* neighbours that a narrow guard would let it hit */
        start_coroutine(sleep_an_hour, NULL);
    run_on_stack_of(16 << 10, leap, arg);
}

static void expect_overflows_to_be_named(void) {
    SKIP_IN("asan tsan valgrind", "the tool reports the fault itself");
    cr_expect(dies_saying("deep one", overflow_a_task, NULL));
    cr_expect(dies_saying("overflow", overflow_on_a_worker, NULL));
    cr_expect(dies_saying("overflow", overflow_a_share_stack, NULL));
    cr_expect(dies_saying("overflow", leap_past_the_end, NULL));
}

Test(stacks, an_overflow_stops_the_process_with_a_message) {
    SKIP_IN("aarch64", "no threads in the child of a threaded process");
    expect_overflows_to_be_named();
}

Test(stacks, an_overflow_is_caught_on_older_kernels_too) {
    NEEDS_SECCOMP(refuse_guard_advice());
    expect_overflows_to_be_named();
}

static co_sem_t release;
static atomic_int parked;

static void *park(void *kib) {
    if (kib)
        use_stack(kib);
    parked++;
    return wait_on_sem(&release);
}

static void park_tasks(co_spawn_opts_t opts, int count, int kib) {
    for (int i = 0; i < count; i++)
        spawn_detached(opts, park, as_pointer(kib));
    wait_until(parked == count);
}

static bool has_memory(int gib) {
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) > (int64_t)gib << 30;
}

Test(stacks, a_million_guarded_stacks_fit) {
    SKIP_IN(SLOW_MODES, "the tool needs too much for each stack");
    SKIP_IN("clang coverage no-hooks", "it takes gigabytes, and the default mode shows it");
    if (sizeof(void *) < 8 || !has_memory(12) || !guard_advice_works())
        cr_skip_test("needs 64 bits, 12 GiB of memory and Linux 6.13");
    enum { COUNT = 1000000 };
    co_spawn_opts_t opts = {.pool = pool_of(2), .stack_size = 64 << 10};
    park_tasks(opts, COUNT, 0);
    expect_eq(stats_of(opts.pool, -1).live, COUNT);
    cr_expect_leq(resident_bytes() / COUNT, sysconf(_SC_PAGESIZE) + 704);
}

Test(stacks, resident_memory_falls_after_a_burst) {
    SKIP_IN(SLOW_MODES, "the tool's own memory stays");
    co_spawn_opts_t opts = {.pool = pool_of(2)};
    int count = sizeof(void *) < 8 ? 5000 : 20000;
    int64_t before = resident_bytes();
    park_tasks(opts, count, 64);
    int64_t burst = resident_bytes() - before;
    cr_expect_geq(burst, (int64_t)count << 16);
    co_sem_post(&release, (unsigned)count);
    wait_until(resident_bytes() - before < burst / 50);
    co_pool_free(opts.pool);
}

static int number_of_lines(const char *path, int *first_number) {
    char line[512];
    int count = 0;
    FILE *file = fopen(path, "re");
    require(file);
    while (fgets(line, sizeof line, file))
        if (count++ == 0)
            *first_number = (int)strtol(line, NULL, 10);
    (void)fclose(file);
    return count;
}

Test(stacks, running_out_refuses_spawns_says_why_and_loses_no_task) {
    SKIP_IN(SLOW_MODES, "the tool needs mappings of its own for each stack");
    int most_maps = 0, accepted = 0, error = 0;
    number_of_lines("/proc/sys/vm/max_map_count", &most_maps);
    if (most_maps > 100000)
        cr_skip_test("vm.max_map_count has been raised");
    NEEDS_SECCOMP(refuse_guard_advice());
    log_capture();
    co_group_t group = {0};
    co_spawn_opts_t opts = {.pool = pool_of(2), .group = &group, .stack_size = 16 << 10};
    while (accepted < 100 * most_maps && !(error = co_spawn(NULL, &opts, park, NULL)))
        accepted++;
    expect_eq(error, -ENOMEM);
    wait_until(log_count("vm.max_map_count"));
    cr_expect_leq(log_count(""), 3);
    cr_expect_gt(accepted, most_maps / 4);
    cr_expect_leq(number_of_lines("/proc/self/maps", &(int){0}), most_maps / 8 * 7 + 100);
    co_sem_post(&release, (unsigned)accepted);
    expect_eq(co_group_wait(&group), 0);
    expect_eq(parked, accepted);
    wait_until(co_spawn(NULL, &opts, return_arg, NULL) == 0);
    co_pool_free(opts.pool);
}

Test(stacks, without_guards_an_older_kernel_has_room_for_more) {
    SKIP_IN(SLOW_MODES, "the tool needs mappings of its own for each stack");
    setenv("COPOOL_STACK_GUARD", "off", 1);
    NEEDS_SECCOMP(refuse_guard_advice());
    enum { COUNT = 34000 }; /* guarded, they would take two mappings each */
    co_spawn_opts_t opts = {.pool = pool_of(2), .stack_size = 16 << 10};
    park_tasks(opts, sizeof(void *) < 8 ? COUNT / 4 : COUNT, 0);
    cr_expect_lt(number_of_lines("/proc/self/maps", &(int){0}), 2000);
    co_pool_free(opts.pool);
}

static void create_without_address_space(void *arg) {
    stCoRoutine_t *co;
    co_init_curr_thread_env();
    require(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0);
    require(co_create(&co, &(stCoRoutineAttr_t){.stack_size = 1 << 29}, return_arg, arg) ==
            -ENOMEM);
    require(!co_alloc_sharestack(2, 1 << 29));
}

Test(stacks, create_gives_enomem_when_there_is_no_memory) {
    SKIP_IN(SLOW_MODES, "the tool cannot run under an address space limit");
    cr_expect(succeeds_in_child(create_without_address_space, NULL));
}

enum { HUGE_STACK = 1 << 29 };

static void leave_address_space(rlim_t room) {
    char text[64];
    FILE *file = fopen("/proc/self/statm", "re");
    require(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    rlim_t most = (rlim_t)strtoul(text, NULL, 10) * (rlim_t)getpagesize() + room;
    require(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
}

static void ask_for_impossible_stacks(void *arg) {
    co_pool_t *pool = pool_of(1), *other;
    log_capture();
    leave_address_space(HUGE_STACK / 2);
    co_spawn_opts_t opts = {.pool = pool, .stack_size = HUGE_STACK};
    require(co_spawn(NULL, &opts, return_arg, arg) == -ENOMEM);
    require(log_count("cannot map a stack") == 1);
    require(co_pool_create(&other, &(co_pool_opts_t){.stack_size = HUGE_STACK}) == -ENOMEM);
    result_of(spawn_in(pool, return_arg, arg));
    co_pool_free(pool);
}

Test(stacks, a_size_that_can_never_be_mapped_is_refused) {
    SKIP_IN(SLOW_MODES, "the tool cannot run under an address space limit");
    cr_expect(succeeds_in_child(ask_for_impossible_stacks, NULL));
}

static void queue_behind_a_task_without_a_stack(void *arg) {
    co_pool_t *pool = pool_of(1);
    co_sem_t sem = {0};
    result_of(spawn_in(pool, return_arg, arg));
    log_capture();
    leave_address_space(HUGE_STACK + HUGE_STACK / 2);
    co_spawn_opts_t opts = {.pool = pool, .stack_size = HUGE_STACK};
    co_task_t *holder = spawn_with(opts, wait_on_sem, &sem);
    co_task_t *waiting = spawn_with(opts, return_arg, arg);
    wait_until(log_count("cannot map a stack"));
    for (int i = 0; i < 20; i++)
        result_of(spawn_in(pool, return_arg, arg));
    co_sem_post(&sem, 1);
    result_of(holder);
    result_of(waiting);
    co_pool_free(pool);
}

Test(stacks, a_task_that_waits_for_a_large_one_starves_no_other) {
    SKIP_IN(SLOW_MODES, "the tool cannot run under an address space limit");
    cr_expect(succeeds_in_child(queue_behind_a_task_without_a_stack, NULL));
}
