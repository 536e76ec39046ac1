/* co_setspecific, co_getspecific and co_key_create. */
#include "tests/support/support.h"

#include <limits.h>

SUITE(specifics);

static pthread_key_t key, other_key;
static atomic_long destroyed; /* the sum of the values */

static void add_up(void *value) {
    destroyed += as_number(value);
}

static void *keep(void *value) {
    cr_expect_null(co_getspecific(key));
    expect_eq(co_setspecific(key, value), 0);
    co_sleep(CO_MS(1));
    cr_expect_eq(co_getspecific(key), value);
    return NULL;
}

Test(specifics, each_task_has_its_own_which_ends_with_it) {
    expect_eq(co_key_create(&key, add_up), 0);
    co_pool_t *pool = pool_of(2);
    for (int round = 1; round <= 2; round++) { /* the second round reuses the coroutines */
        co_task_t *tasks[10];
        for (int i = 0; i < 10; i++)
            tasks[i] = spawn_in(pool, keep, as_pointer(i + 1));
        for (int i = 0; i < 10; i++)
            result_of(tasks[i]);
        expect_eq(destroyed, round * 55);
    }
    co_pool_free(pool);
}

Test(specifics, outside_a_coroutine_they_are_pthreads) {
    expect_eq(co_key_create(&key, add_up), 0);
    join_thread(start_thread(keep, as_pointer(3)));
    expect_eq(destroyed, 3);
    co_init_curr_thread_env();
    expect_eq(co_setspecific(key, &key), 0);
    cr_expect_eq(pthread_getspecific(key), &key);
    cr_expect_eq(co_getspecific(key), &key);
}

static void *count_runs(void *runs) {
    *(intptr_t *)runs = as_number(co_getspecific(other_key)) + 1;
    co_setspecific(other_key, as_pointer(*(intptr_t *)runs));
    co_setspecific(key, as_pointer(1));
    return NULL;
}

Test(specifics, a_plain_key_survives_reset_and_is_never_destroyed) {
    expect_eq(co_key_create(&key, add_up), 0);
    expect_eq(pthread_key_create(&other_key, add_up), 0);
    intptr_t runs = 0;
    stCoRoutine_t *co = start_coroutine(count_runs, &runs);
    expect_eq(destroyed, 1);
    co_reset(co);
    co_resume(co);
    expect_eq(runs, 2);
    co_release(co);
    expect_eq(destroyed, 2);
}

Test(specifics, release_destroys_them) {
    expect_eq(co_key_create(&key, add_up), 0);
    co_release(start_coroutine(keep, as_pointer(5)));
    expect_eq(destroyed, 5);
}

static void wait_and_set_another(void *value) {
    expect_eq(co_sleep(CO_MS(1)), 0);
    expect_eq(co_setspecific(other_key, value), 0);
}

Test(specifics, a_destructor_may_wait_and_set_others) {
    expect_eq(co_key_create(&other_key, add_up), 0);
    expect_eq(co_key_create(&key, wait_and_set_another), 0);
    run_as_task(keep, as_pointer(9));
    expect_eq(destroyed, 9);
}

static void *use_many_keys(void *unused) {
    pthread_key_t keys[200];
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        expect_eq(co_key_create(&keys[i], NULL), 0);
        expect_eq(co_setspecific(keys[i], &keys[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        cr_expect_eq(co_getspecific(keys[i]), &keys[i]);
    expect_eq(co_setspecific(PTHREAD_KEYS_MAX, keys), EINVAL);
    cr_expect_null(co_getspecific(UINT_MAX));
    return unused;
}

Test(specifics, there_is_room_for_every_valid_key) {
    expect_eq(co_key_create(NULL, NULL), -EINVAL);
    run_as_task(use_many_keys, NULL);
}

static void *reuse_key(void *value) {
    co_setspecific(key, value);
    pthread_key_t old = key;
    pthread_key_delete(key);
    pthread_key_create(&key, NULL);
    expect_eq(key, old);
    return keep(value);
}

Test(specifics, a_deleted_key_leaves_no_value_or_destructor) {
#ifndef CP_WITH_HOOKS
    cr_skip_test("without hooks, pthread_key_delete goes unseen");
#endif
    expect_eq(co_key_create(&key, add_up), 0);
    run_as_task(reuse_key, as_pointer(1));
    expect_eq(destroyed, 0);
}
