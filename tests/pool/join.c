/* Joins and groups, which never leave a child behind. */
#include "tests/support/callers.h"

SUITE(join);

static atomic_int cleaned_up;

/* Takes its time after it is cancelled. */
static void *linger(void *result) {
    expect_eq(co_sleep(AN_HOUR), -ECANCELED);
    int64_t deadline = co_shield_begin();
    co_sleep(CO_MS(3));
    co_shield_end(deadline);
    cleaned_up++;
    return result;
}

static void *join_a_lingerer(void *arg) {
    (void)arg;
    void *result = NULL;
    cleaned_up = 0;
    int error = co_join(spawn_in(NULL, linger, &cleaned_up), &result);
    expect_eq(cleaned_up, 1);
    cr_expect_eq(result, &cleaned_up);
    return as_pointer(error);
}

static void *await_lingerers(void *arg) {
    static co_group_t group;
    (void)arg;
    cleaned_up = 0;
    for (int i = 0; i < 5; i++)
        spawn_detached((co_spawn_opts_t){.group = &group, .share_stack = i % 2}, linger, NULL);
    int error = co_group_wait(&group);
    expect_eq(cleaned_up, 5);
    return as_pointer(error);
}

CALLER_TEST(join, at_its_deadline_a_waiter_cancels_the_children_and_waits_on) {
    co_set_deadline(co_now() + CO_MS(2));
    expect_eq(as_number(join_a_lingerer(NULL)), -ETIMEDOUT);
    expect_eq(as_number(await_lingerers(NULL)), -ETIMEDOUT);
    co_set_deadline(co_now() + CO_MS(2));
    expect_eq(as_number(await_lingerers(NULL)), -ETIMEDOUT);
}

Test(join, a_cancelled_waiter_cancels_the_children_and_waits_on) {
    for (int i = 0; i < 4; i++) {
        co_fn_t waiter = i % 2 ? join_a_lingerer : await_lingerers;
        co_task_t *task = (i / 2 ? spawn_parked : spawn_with)((co_spawn_opts_t){0}, waiter, NULL);
        co_cancel(task);
        expect_eq(result_of(task), -ECANCELED);
    }
}

static void *join_a_chain(void *depth) {
    if (!depth)
        return sleep_an_hour(NULL);
    void *result;
    co_join(spawn_in(NULL, join_a_chain, as_pointer(as_number(depth) - 1)), &result);
    return result;
}

Test(join, cancellation_runs_down_a_chain_of_joins) {
    co_task_t *root = spawn_in(NULL, join_a_chain, as_pointer(50));
    wait_until(stats_of(NULL, -1).live == 51);
    co_cancel(root);
    expect_eq(result_of(root), -ECANCELED);
}

Test(join, finished_children_give_success_in_spite_of_a_deadline) {
    co_group_t group = {0};
    co_task_t *task = spawn_with((co_spawn_opts_t){.group = &group}, return_arg, as_pointer(3));
    expect_eq(co_group_wait(&group), 0);
    expect_eq(co_task_wait(task), 0);
    co_set_deadline(1);
    expect_eq(co_group_wait(&group), 0);
    expect_eq(co_task_wait(task), 0);
    expect_eq(result_of(task), 3);
}

static void *wait_for_task(void *task) {
    return as_pointer(co_task_wait(task));
}

Test(join, task_wait_cancels_nothing_frees_nothing_and_takes_several_waiters) {
    co_sem_t sem = {0};
    co_task_t *task = spawn_in(NULL, wait_on_sem, &sem);
    co_set_deadline(co_now() + CO_MS(2));
    expect_eq(co_task_wait(task), -ETIMEDOUT);
    co_set_deadline(CO_NEVER);
    struct call waiters[3];
    for (int i = 0; i < 3; i++)
        call_start(&waiters[i], wait_for_task, task);
    co_sem_post(&sem, 1);
    for (int i = 0; i < 3; i++)
        expect_eq(call_finish(&waiters[i]), 0);
    expect_eq(result_of(task), 0);
}

static co_group_t family;

static void *spawn_into_family(void *depth) {
    co_sleep(10000);
    for (int i = 0; depth && i < 2; i++)
        spawn_detached((co_spawn_opts_t){.group = &family}, spawn_into_family,
                       as_pointer(as_number(depth) - 1));
    return count_up(&cleaned_up);
}

CALLER_TEST(join, a_group_waits_for_members_that_members_add) {
    cleaned_up = 0;
    spawn_detached((co_spawn_opts_t){.group = &family}, spawn_into_family, as_pointer(5));
    expect_eq(co_group_wait(&family), 0);
    expect_eq(cleaned_up, 63);
}

static void *cancel_family(void *arg) {
    co_group_cancel(&family);
    return report_cancelled(arg);
}

Test(join, a_member_may_cancel_its_own_group_across_pools) {
    co_pool_t *pools[] = {pool_of(1), pool_of(2)};
    for (int i = 0; i < 6; i++) {
        co_spawn_opts_t opts = {.pool = pools[i % 2], .group = &family};
        co_detach((i < 3 ? spawn_parked : spawn_with)(opts, linger, NULL));
    }
    co_task_t *member = spawn_with((co_spawn_opts_t){.group = &family}, cancel_family, NULL);
    expect_eq(co_group_wait(&family), 0);
    expect_eq(cleaned_up, 6);
    expect_eq(result_of(member), true);
    co_pool_free(pools[0]);
    co_pool_free(pools[1]);
}

Test(join, a_cancelled_group_cancels_new_members_until_its_wait_has_returned) {
    co_spawn_opts_t opts = {.group = &family};
    for (int round = 0; round < 6; round++) {
        if (round % 2 == 0)
            co_group_cancel(&family);
        expect_eq(result_of(spawn_with(opts, report_cancelled, NULL)), round % 2 == 0);
        expect_eq(co_group_wait(&family), 0);
    }
}

Test(join, cancelling_a_member_or_a_group_touches_no_one_else) {
    co_sem_t sem = {0};
    co_spawn_opts_t opts = {.group = &family};
    co_task_t *outsider = spawn_parked((co_spawn_opts_t){0}, wait_on_sem, &sem);
    co_task_t *first = spawn_parked(opts, wait_on_sem, &sem);
    co_task_t *second = spawn_parked(opts, sleep_an_hour, NULL);
    co_cancel(second);
    expect_eq(result_of(second), -ECANCELED);
    co_set_deadline(co_now() + CO_MS(2));
    expect_eq(co_task_wait(first), -ETIMEDOUT);
    co_set_deadline(CO_NEVER);
    co_group_cancel(&family);
    expect_eq(result_of(first), -ECANCELED);
    co_sem_post(&sem, 1);
    expect_eq(result_of(outsider), 0);
}

static void *wait_for_family(void *arg) {
    (void)arg;
    return as_pointer(co_group_wait(&family));
}

Test(join, a_group_wakes_all_its_waiters) {
    co_sem_t sem = {0};
    spawn_detached((co_spawn_opts_t){.group = &family}, wait_on_sem, &sem);
    struct call waiters[3];
    for (int i = 0; i < 3; i++)
        call_start(&waiters[i], wait_for_family, NULL);
    co_sem_post(&sem, 1);
    for (int i = 0; i < 3; i++)
        expect_eq(call_finish(&waiters[i]), 0);
}
