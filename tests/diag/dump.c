#include "tests/diag/scene.h"
#include "tests/net/fixture.h"

#include <alloca.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/syscall.h>

SUITE(dump);

static co_sem_t never;
static volatile int opaque = 24;

/* Its array makes the compiler find the frame by the frame pointer. */
FRAME static int inner_wait(void) {
    volatile char *room = alloca((size_t)opaque);
    room[0] = 1;
    return co_sem_wait(&never) + room[0];
}

/* And here it realigns the stack too. */
FRAME static int realigned(void) {
    _Alignas(128) volatile char line[128];
    volatile char *room = alloca((size_t)opaque);
    line[0] = room[0] = 1;
    return inner_wait() + line[0] + room[0];
}

FRAME static void *outer_wait(void *unused) {
    (void)unused;
    return as_pointer(realigned() + 1);
}

FRAME static void *nap(void *unused) {
    (void)unused;
    return as_pointer(co_sleep(AN_HOUR) + 1);
}

static const char *dump_with(const char *part) {
    const char *text = NULL;
    wait_until(strstr(text = dump_text(), part));
    return text;
}

static const char *once_parked(int count) {
    char line[64];
    (void)snprintf(line, sizeof line, "\n%d coroutine%s waiting for sem", count,
                   count > 1 ? "s" : "");
    return dump_with(line);
}

Test(dump, of_a_process_that_has_used_nothing_starts_nothing) {
    int threads = thread_count(), fds = open_fd_count();
    cr_expect(strstr(dump_text(), "\n0 coroutines in all\n"));
    expect_eq(thread_count(), threads);
    expect_eq(open_fd_count(), fds);
}

Test(dump, gives_name_env_wait_and_backtrace) {
    co_pool_t *pool = pool_of(2);
    spawn_detached((co_spawn_opts_t){.env = co_pool_env(pool, 1), .name = "reader"}, outer_wait,
                   NULL);
    spawn_detached((co_spawn_opts_t){.pool = pool}, nap, NULL);
    dump_with("waiting for sleep");
    const char *text = once_parked(1);
    char env[32];
    (void)snprintf(env, sizeof env, "on: env %d\n", (int)co_pool_env(pool, 1));
    expect_entry(text, "\"reader\"", "waiting for sem", "task \"reader\"", env, " inner_wait (",
                 " realigned (", " outer_wait (", " cp_context_start (");
    expect_entry(text, "task nap()", "waiting for sleep", " nap (");
    cr_expect(strstr(text, "\n2 coroutines in all\n"), "%s", text);
    co_pool_free(pool);
}

Test(dump, names_a_connection_by_its_handler) {
    struct server server = {0};
    server_start(&server, 1);
    served_client_of(&server);
    const char *text = dump_text();
    cr_expect(strstr(text, "task count_and_handle()"), "%s", text);
    server_stop(&server);
}

Test(dump, a_connection_keeps_the_name_that_serve_gives_it) {
    struct server server = {.opts.spawn.name = "client"};
    server_start(&server, 1);
    served_client_of(&server);
    const char *text = dump_text();
    cr_expect(strstr(text, "task \"client\""), "%s", text);
    server_stop(&server);
}

Test(dump, times_a_wait_from_its_start_though_no_loop_runs) {
    co_init_curr_thread_env();
    usleep(200000);
    int64_t before = co_now();
    stCoRoutine_t *co = start_coroutine(outer_wait, NULL);
    usleep(50000);
    const char *line = strstr(dump_text(), "waiting for sem");
    double most = (double)(co_now() - before) / 1e9 + 0.002;
    cr_assert(line);
    double seconds = strtod(strchr(line, ',') + 1, NULL);
    cr_expect(seconds >= 0.049 && seconds <= most, "%f", seconds);
    co_release(co);
}

Test(dump, groups_many_share_stack_tasks_into_one_entry) {
    int count = scaled(100000);
    co_pool_t *pool = pool_of(2);
    for (int i = 0; i < count; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "connection %d", i);
        spawn_detached((co_spawn_opts_t){.pool = pool, .name = name, .share_stack = true},
                       outer_wait, NULL);
    }
    wait_until(stats_of(pool, -1).queued == 0);
    const char *text = once_parked(count);
    expect_entry(text, "waiting for sem", "task \"connection ", " more\n", "longest: task",
                 " inner_wait (", " realigned (", " outer_wait (");
    expect_eq(count_in(text, "#0 "), 1);
    cr_expect_lt(strlen(text), 4000);
    co_pool_free(pool);
}

Test(dump, names_a_spinning_task_and_shows_those_parked_behind_it) {
    co_pool_t *pool = pool_of(1);
    for (int i = 0; i < 10; i++)
        spawn_detached((co_spawn_opts_t){.pool = pool, .name = "idler", .share_stack = i},
                       outer_wait, NULL);
    dump_with("10 coroutines in all");
    struct gate gate;
    co_task_t *hog = start_hog(pool, 0, "hog", &gate);
    const char *text = dump_with("coroutine running\n");
    expect_entry(text, "\"hog\"", "1 coroutine running", "task \"hog\"");
    expect_entry(text, "\"idler\"", "waiting for sem", " inner_wait (", " outer_wait (");
    stop_hog(hog, &gate);
    co_pool_free(pool);
}

FRAME static void *read_past_the_hooks(void *fd) {
    char byte;
    return as_pointer(syscall(SYS_read, (int)as_number(fd), &byte, 1) + opaque);
}

Test(dump, shows_where_a_task_blocks_its_worker) {
    SKIP_IN("valgrind aarch64", "the kernel sees the emulator's registers");
    int fds[2];
    unix_pair(fds);
    co_pool_t *pool = pool_of(1);
    spawn_detached((co_spawn_opts_t){.pool = pool}, read_past_the_hooks, as_pointer(fds[0]));
    const char *text = dump_with(" read_past_the_hooks (");
    expect_entry(text, "task read_past_the_hooks()", "blocking its thread", " syscall (");
    require(write(fds[1], "", 1) == 1);
    co_pool_free(pool);
}

FRAME static void *dump_from_here(void *text) {
    *(const char **)text = dump_text();
    return as_pointer(opaque);
}

Test(dump, from_a_task_on_the_smallest_stack_shows_that_task_too) {
    co_pool_t *pool = pool_of(1);
    for (int shared = 0; shared < 2; shared++) {
        const char *text;
        co_spawn_opts_t opts = {.pool = pool, .name = "caller", .share_stack = shared};
        opts.stack_size = in_mode("asan tsan") ? 0 : 16 << 10;
        result_of(spawn_with(opts, dump_from_here, &text));
        expect_entry(text, "\"caller\"", "making this dump", " dump_from_here (");
        cr_expect(strstr(text, "\n1 coroutine in all\n"), "%s", text);
    }
    co_pool_free(pool);
}

FRAME static void *yielder(void *unused) {
    (void)unused;
    co_yield_ct();
    return as_pointer(opaque);
}

static void *make_coroutines_then_spin(void *gate) {
    stCoRoutine_t *fresh, *waiting = start_coroutine(outer_wait, NULL);
    stCoRoutine_t *yielded = start_coroutine(yielder, NULL);
    require(co_create(&fresh, NULL, nap, NULL) == 0);
    block_at_gate(gate);
    co_release(fresh);
    co_release(waiting);
    co_release(yielded);
    return NULL;
}

Test(dump, sees_into_a_thread_that_is_outside_its_loop) {
    struct gate gate = {0};
    pthread_t thread = start_thread(make_coroutines_then_spin, &gate);
    wait_until(gate.reached);
    const char *text = dump_text();
    expect_entry(text, "coroutine outer_wait()", "waiting for sem", " inner_wait (");
    expect_entry(text, "coroutine yielder()", "yielded", " yielder (");
    expect_entry(text, "coroutine nap()", "not started");
    gate.open = true;
    join_thread(thread);
}

Test(dump, keeps_names_as_text) {
    char long_name[1000] = "";
    memset(long_name, 'n', sizeof long_name - 1);
    co_pool_t *pool = pool_of(1);
    spawn_detached((co_spawn_opts_t){.pool = pool, .name = "é%s\n\x1b[2J\"\xff\xc2\x9b"},
                   outer_wait, NULL);
    spawn_detached((co_spawn_opts_t){.pool = pool, .name = long_name}, outer_wait, NULL);
    const char *text = once_parked(2);
    cr_expect(strstr(text, "task \"é%s\\n\\x1b[2J\\\"\\xff\\xc2\\x9b\""), "%s", text);
    cr_expect(strstr(text, "nnn...\""), "%s", text);
    co_pool_free(pool);
}

FRAME static int descend(int depth, int (*bottom)(void)) {
    volatile char room[200] = {1};
    return (depth ? descend(depth - 1, bottom) : bottom()) + room[0];
}

static void *wait_deep_down(void *unused) {
    (void)unused;
    return as_pointer(descend(100, inner_wait));
}

Test(dump, cuts_a_deep_backtrace_short) {
    stCoRoutine_t *co = start_coroutine(wait_deep_down, NULL);
    const char *text = dump_text();
    expect_entry(text, "waiting for", " inner_wait (", "#63 descend (", "\n  ...");
    co_release(co);
}

static void *note_frame_and_wait(void *frame) {
    *(char **)frame = __builtin_frame_address(0);
    return outer_wait(NULL);
}

Test(dump, survives_a_stack_that_the_program_has_overwritten) {
    SKIP_IN("asan valgrind", "the tool objects to the damage");
    char *frame;
    uint64_t seed = 7;
    stCoRoutine_t *co = start_coroutine(note_frame_and_wait, &frame);
    uintptr_t *words = (uintptr_t *)frame - 128;
    for (int round = 0; round < scaled(200); round++) {
        uintptr_t near = round % 2 ? (uintptr_t)frame : (uintptr_t)inner_wait;
        words[random_below(&seed, 128)] = near + random_below(&seed, 1U << round % 24) - 64;
        cr_expect(strstr(dump_text(), "\n1 coroutine in all\n"));
    }
    co_release(co);
}

static int step_aside(void) {
    co_sched_yield();
    return 0;
}

static void *roam(void *pool) {
    static atomic_uint turns;
    for (int i = 0; i < 8; i++) {
        descend((int)(turns++ % 60), step_aside);
        (void)co_migrate(co_pool_env(pool, i % 2)); /* those on share stacks stay */
    }
    return NULL;
}

static atomic_int pools_made;

static void *churn(void *stop) {
    for (; !*(atomic_bool *)stop; pools_made++) {
        co_pool_t *pool = pool_of(2);
        for (int i = 0; i < 100; i++)
            spawn_detached(
                (co_spawn_opts_t){.pool = pool, .name = i % 3 ? "x" : NULL, .share_stack = i % 2},
                roam, pool);
        co_pool_free(pool);
    }
    return NULL;
}

Test(dump, is_safe_while_tasks_and_pools_come_and_go) {
    atomic_bool stop = false;
    pthread_t thread = start_thread(churn, &stop);
    int with_frames = 0;
    while (pools_made < scaled(40) / 4 || with_frames < 5) {
        const char *text = dump_text();
        require(strstr(text, " in all\n"));
        with_frames += strstr(text, " descend (") != NULL;
        usleep(100);
    }
    stop = true;
    join_thread(thread);
}

static void *dump_and_close(void *fd) {
    int result = co_dump((int)as_number(fd));
    close((int)as_number(fd));
    return as_pointer(result);
}

/* The coroutine has its hooks off. If it blocked the thread, nothing would read the pipe. */
Test(dump, parks_until_a_non_blocking_pipe_has_room) {
    int fds[2];
    static char text[1 << 17];
    require(pipe(fds) == 0 && fcntl(fds[1], F_SETFL, O_NONBLOCK) == 0);
    size_t filled = 0, size = 0;
    while (write(fds[1], text, 4096) > 0)
        filled += 4096;
    struct call dump;
    call_start(&dump, dump_and_close, as_pointer(fds[1]));
    cr_expect_not(dump.done);
    for (ssize_t got; (got = co_read(fds[0], text + size, sizeof text - 1 - size)) > 0;)
        size += (size_t)got;
    expect_eq(call_finish(&dump), 0);
    cr_expect(strstr(text + filled, " in all\n"));
}

#if __GLIBC_PREREQ(2, 33) /* mallinfo2 */
static void *dump_to(void *fd) {
    return as_pointer(co_dump((int)as_number(fd)));
}

/* Where a tool has replaced malloc, its own leak check tells. */
Test(dump, leaves_nothing_if_its_caller_is_released_while_it_parks) {
    enum { ROUNDS = 1000, LESS_THAN_A_DUMP = 64 };
    int fds[2];
    static char filler[4096];
    require(pipe(fds) == 0 && fcntl(fds[1], F_SETFL, O_NONBLOCK) == 0);
    while (write(fds[1], filler, sizeof filler) > 0)
        continue;
    co_release(start_coroutine(dump_to, as_pointer(fds[1])));
    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < scaled(ROUNDS); i++)
        co_release(start_coroutine(dump_to, as_pointer(fds[1])));
    cr_expect_leq(mallinfo2().uordblks, before + (size_t)ROUNDS * LESS_THAN_A_DUMP);
}
#endif

Test(dump, reports_a_bad_fd_and_keeps_errno) {
    errno = EDOM;
    expect_eq(co_dump(-1), -EBADF);
    expect_eq(errno, EDOM);
}

static void *dump_after(void *main_thread) {
    require(pthread_join(*(pthread_t *)main_thread, NULL) == 0);
    char path[8];
    wait_until(readlink("/proc/self/exe", path, sizeof path) < 0);
    start_coroutine(wait_on_sem, &never);
    require(strstr(dump_text(), "coroutine wait_on_sem()"));
    _exit(0);
}

static void leave_the_dump_to_another_thread(void *arg) {
    static pthread_t main_thread;
    main_thread = pthread_self();
    start_thread(dump_after, &main_thread);
    pthread_exit(arg);
}

Test(dump, names_the_programs_functions_after_its_main_thread_has_exited) {
    SKIP_IN(SLOW_MODES, "the tool needs the main thread, or stands in for /proc");
    cr_expect(succeeds_in_child(leave_the_dump_to_another_thread, NULL));
}
