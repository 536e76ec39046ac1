/* Coroutines and tasks that take turns on one stack. */
#include "tests/support/callers.h"

SUITE(share_stacks);

static stShareStack_t *stacks;

static stCoRoutine_t *create_shared(co_fn_t fn, void *arg) {
    stCoRoutine_t *co;
    if (!stacks)
        stacks = co_alloc_sharestack(1, 256 << 10);
    require(co_create(&co, &(stCoRoutineAttr_t){.share_stack = stacks}, fn, arg) == 0);
    return co;
}

static stCoRoutine_t *start_shared(co_fn_t fn, void *arg) {
    stCoRoutine_t *co = create_shared(fn, arg);
    co_resume(co);
    return co;
}

/* Traces `letter` if locals that hold it are intact after `step`. */
static void *keep_locals_across(void (*step)(void), void *letter) {
    volatile char locals[3000];
    for (size_t i = 0; i < sizeof locals; i++)
        locals[i] = (char)(as_number(letter) + (intptr_t)i);
    step();
    for (size_t i = 0; i < sizeof locals; i++)
        if (locals[i] != (char)(as_number(letter) + (intptr_t)i))
            return trace_arg(as_pointer('!'));
    return trace_arg(letter);
}

static void *keep_across_yield(void *letter) {
    return keep_locals_across(co_yield_ct, letter);
}

Test(share_stacks, locals_survive_a_neighbour_that_runs_and_is_freed) {
    stCoRoutine_t *a = start_shared(keep_across_yield, as_pointer('a'));
    co_release(start_shared(keep_across_yield, as_pointer('b')));
    co_release(start_shared(trace_arg, as_pointer('c')));
    co_resume(a);
    expect_trace("ca");
    co_release(a);
    expect_eq(co_free_sharestack(stacks), 0);
}

static void resume_a_neighbour(void) {
    stCoRoutine_t *inner = start_shared(keep_across_yield, as_pointer('i'));
    co_resume(inner);
    co_release(inner);
}

static void *keep_across_resume(void *letter) {
    return keep_locals_across(resume_a_neighbour, letter);
}

Test(share_stacks, a_coroutine_may_resume_another_on_the_same_stack) {
    co_release(start_shared(keep_across_resume, as_pointer('o')));
    expect_trace("io");
}

static void resume_through_a_private_stack(void) {
    co_release(start_coroutine(keep_across_resume, as_pointer('p')));
}

static void *keep_across_detour(void *letter) {
    return keep_locals_across(resume_through_a_private_stack, letter);
}

Test(share_stacks, a_resumer_further_down_the_call_stack_keeps_its_locals) {
    co_release(start_shared(keep_across_detour, as_pointer('o')));
    expect_trace("ipo");
}

static void *keep_across_scheduling(void *letter) {
    return keep_locals_across(co_sched_yield, letter);
}

Test(share_stacks, the_loop_switches_between_coroutines_of_one_stack) {
    stCoRoutine_t *all[3];
    for (int i = 0; i < 3; i++)
        all[i] = start_shared(keep_across_scheduling, as_pointer('a' + i));
    settle();
    expect_trace("abc");
    for (int i = 0; i < 3; i++)
        co_release(all[i]);
}

Test(share_stacks, reset_discards_saved_frames) {
    stCoRoutine_t *a = start_shared(keep_across_yield, as_pointer('a'));
    stCoRoutine_t *b = start_shared(keep_across_yield, as_pointer('b'));
    co_reset(a);
    co_resume(a);
    co_resume(b);
    co_resume(a);
    expect_trace("ba");
    co_release(a);
    co_release(b);
}

static void *note_frame(void *frame) {
    *(uintptr_t *)frame = (uintptr_t)__builtin_frame_address(0);
    return NULL;
}

Test(share_stacks, they_are_dealt_round_robin_at_creation) {
    stacks = co_alloc_sharestack(3, 64 << 10);
    stCoRoutine_t *all[6];
    uintptr_t frames[6];
    for (int i = 0; i < 6; i++)
        all[i] = create_shared(note_frame, &frames[i]);
    for (int i = 0; i < 6; i++) {
        co_resume(all[i ^ 1]);
        co_release(all[i ^ 1]);
    }
    for (int i = 0; i < 3; i++) {
        expect_eq(frames[i], frames[i + 3]);
        cr_expect_neq(frames[i], frames[i + 1]);
    }
}

Test(share_stacks, they_are_not_freed_under_a_coroutine) {
    stCoRoutine_t *co = start_shared(keep_across_yield, as_pointer('a'));
    expect_eq(co_free_sharestack(stacks), -EBUSY);
    co_resume(co);
    expect_trace("a");
    co_release(co);
    expect_eq(co_free_sharestack(stacks), 0);
}

enum { ROUNDS = 200 };

struct parcel {
    int words[100];
};

/* Odd rounds go through select, so each way of waiting meets each other. */
static int exchange(co_chan_t *chan, bool send, struct parcel *parcel, bool select) {
    co_case_t only = {.chan = chan, .send = send, .item = parcel, .result = 1};
    if (select)
        return co_chan_select(&only, 1) == 0 ? only.result : -1;
    return send ? co_chan_send(chan, parcel) : co_chan_recv(chan, parcel);
}

static void *send_parcels(void *chan) {
    for (int i = 0; i < ROUNDS; i++) {
        struct parcel parcel = {.words = {[0] = i, [99] = -i}};
        expect_eq(exchange(chan, true, &parcel, i % 3 == 0), 0);
    }
    return NULL;
}

static void *receive_parcels(void *chan) {
    for (int i = 0; i < ROUNDS; i++) {
        struct parcel parcel;
        expect_eq(exchange(chan, false, &parcel, i % 5 < 2), 0);
        cr_expect(parcel.words[0] == i && parcel.words[99] == -i);
    }
    return NULL;
}

Test(share_stacks, tasks_may_pass_local_buffers_to_channels) {
    co_spawn_opts_t opts = {.pool = pool_of(1), .share_stack = true};
    for (size_t capacity = 0; capacity < 3; capacity++) {
        co_chan_t *chan;
        require(co_chan_create(&chan, sizeof(struct parcel), capacity) == 0);
        co_task_t *sender = spawn_with(opts, send_parcels, chan);
        result_of(spawn_with(opts, receive_parcels, chan));
        result_of(sender);
        co_chan_free(chan);
    }
    co_pool_free(opts.pool);
}

static void *read_and_trace(void *fd) {
    char letter;
    expect_eq(co_read(*(int *)fd, &letter, 1), 1);
    return trace_arg(as_pointer(letter));
}

Test(share_stacks, a_coroutine_may_read_into_a_local_buffer) {
    int fds[2];
    unix_pair(fds);
    stCoRoutine_t *reader = start_shared(read_and_trace, &fds[0]);
    stCoRoutine_t *neighbour = start_shared(keep_across_yield, as_pointer('n'));
    expect_eq(write(fds[1], "r", 1), 1);
    wait_until(*traced());
    co_resume(neighbour);
    expect_trace("rn");
    co_release(reader);
    co_release(neighbour);
}

static void *pass_pointers_to_locals(void *arg) {
    co_group_t group = {0};
    expect_eq(co_go(return_arg, &group), -EINVAL);
    expect_eq(co_spawn(NULL, &(co_spawn_opts_t){.group = &group}, return_arg, NULL), -EINVAL);
    expect_eq(co_migrate(co_pool_env(arg, 0)), -EINVAL);
    return NULL;
}

Test(share_stacks, pointers_into_one_and_migration_are_refused) {
    SKIP_IN("asan", "locals whose address is taken may be moved off the stack");
    co_pool_t *pool = pool_of(1);
    join_thread(start_caller(AS_SHARE_TASK, pass_pointers_to_locals, pool));
    join_thread(start_caller(AS_SHARE_COROUTINE, pass_pointers_to_locals, pool));
    co_pool_free(pool);
}

static co_sem_t release;
static atomic_int parked, intact;

static void *park_with_locals(void *number) {
    volatile intptr_t locals[4];
    for (int i = 0; i < 4; i++)
        locals[i] = as_number(number) + i;
    parked++;
    co_sem_wait(&release);
    intact += locals[0] == as_number(number) && locals[3] == as_number(number) + 3;
    return NULL;
}

static void check_parked(int count, int64_t resident_before) {
    wait_until(parked == count);
    int64_t each = (resident_bytes() - resident_before) / count;
    cr_expect(each <= 512 || in_mode(SLOW_MODES " coverage"), "%d bytes each", (int)each);
    co_sem_post(&release, (unsigned)count);
    wait_until(intact == count);
}

static int million(void) {
    return in_mode("tsan") ? 1000 : scaled(1000000); /* TSan limits the number of contexts */
}

Test(share_stacks, a_million_parked_coroutines_keep_their_locals_in_512_bytes_each) {
    int count = million();
    stCoRoutine_t **all = calloc((size_t)count, sizeof(stCoRoutine_t *));
    require(all);
    int64_t before = resident_bytes();
    for (int i = 0; i < count; i++)
        all[i] = start_shared(park_with_locals, as_pointer(i));
    check_parked(count, before);
    for (int i = 0; i < count; i++)
        co_release(all[i]);
    free(all);
}

Test(share_stacks, a_million_parked_tasks_keep_their_locals_in_512_bytes_each) {
    co_spawn_opts_t opts = {.pool = pool_of(2), .share_stack = true};
    int count = million();
    int64_t before = resident_bytes();
    for (int i = 0; i < count; i++)
        spawn_detached(opts, park_with_locals, as_pointer(i));
    check_parked(count, before);
    co_pool_free(opts.pool);
}
