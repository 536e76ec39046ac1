/* Conditions with a mutex, and semaphores. */
#include "tests/support/callers.h"

#include <limits.h>

SUITE(cond_sem);

static co_mutex_t mutex;
static co_cond_t cond;
static co_sem_t sem;

static void *wait_on_cond(void *deadline) {
    if (deadline)
        co_set_deadline(co_now() + as_number(deadline));
    co_mutex_lock(&mutex);
    int error = co_cond_wait(&cond, &mutex);
    cr_expect_not(co_mutex_trylock(&mutex), "the mutex is not held after %d", error);
    trace('w');
    co_mutex_unlock(&mutex);
    return as_pointer(error);
}

Test(cond_sem, a_wait_frees_the_mutex_and_holds_it_again_on_every_return) {
    static const int outcomes[] = {0, -ECANCELED, -ETIMEDOUT};
    co_spawn_opts_t opts = {.pool = pool_of(1)};
    for (int i = 0; i < 2; i++) {
        co_task_t *task = spawn_parked(opts, wait_on_cond, NULL);
        cr_assert(co_mutex_trylock(&mutex));
        if (outcomes[i])
            co_cancel(task);
        else
            co_cond_signal(&cond);
        co_sleep(CO_MS(3));
        trace('-');
        co_mutex_unlock(&mutex);
        expect_eq(result_of(task), outcomes[i]);
    }
    struct call late;
    call_start(&late, wait_on_cond, as_pointer(CO_MS(200)));
    co_mutex_lock(&mutex);
    co_mutex_unlock(&mutex);
    expect_eq(call_finish(&late), outcomes[2]);
    expect_trace("-w-ww");
    co_pool_free(opts.pool);
}

static int turn;

static void *take_turns(void *kind) {
    co_mutex_lock(&mutex);
    for (int i = scaled(300); i > 0; i--) {
        while (turn % CALLER_KINDS != as_number(kind))
            require(co_cond_wait(&cond, &mutex) == 0);
        turn++;
        co_cond_broadcast(&cond);
    }
    co_mutex_unlock(&mutex);
    return NULL;
}

Test(cond_sem, no_signal_is_lost_among_every_kind_of_caller) {
    pthread_t callers[CALLER_KINDS];
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        callers[kind] = start_caller(kind, take_turns, as_pointer(kind));
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        join_thread(callers[kind]);
    expect_eq(turn, CALLER_KINDS * scaled(300));
}

CALLER_TEST(cond_sem, a_semaphore_starts_at_zero_and_counts_posts) {
    co_set_deadline(1);
    expect_eq(co_sem_wait(&sem), -ETIMEDOUT);
    co_sem_post(&sem, 0);
    co_sem_post(&sem, 2);
    co_sem_post(&sem, 1);
    for (int i = 0; i < 4; i++)
        expect_eq(co_sem_wait(&sem), i < 3 ? 0 : -ETIMEDOUT);
}

Test(cond_sem, a_post_wakes_that_many_waiters_oldest_first) {
    struct call calls[5];
    for (int i = 0; i < 5; i++)
        call_start(&calls[i], wait_on_sem, &sem);
    co_sem_post(&sem, 2);
    settle();
    for (int i = 0; i < 5; i++)
        expect_eq(calls[i].done, i < 2);
    co_sem_post(&sem, 4);
    for (int i = 0; i < 5; i++)
        expect_eq(call_finish(&calls[i]), 0);
    co_set_deadline(1);
    expect_eq(co_sem_wait(&sem), 0);
    expect_eq(co_sem_wait(&sem), -ETIMEDOUT);
}

Test(cond_sem, a_large_count_does_not_wrap_to_zero) {
    co_sem_post(&sem, UINT_MAX);
    co_sem_post(&sem, 1);
    co_set_deadline(1);
    expect_eq(co_sem_wait(&sem), 0);
}
