/* libco's private environment. */
#include "tests/support/support.h"

SUITE(private_environment);

static void list_names(void) {
    char first[] = "REQUEST"; /* the list is copied */
    co_set_env_list((const char *[]){first, NULL, "", "CLIENT", "CLIENT"}, 5);
    first[0] = 'X';
}

static void *use_private_names(void *value) {
    cr_expect_null(getenv("REQUEST"));
    expect_eq(setenv("REQUEST", value, 0), 0);
    expect_eq(setenv("CLIENT", "a", 1), 0);
    co_sleep(CO_MS(1));
    expect_eq(setenv("REQUEST", "kept", 0), 0);
    const char *own = getenv("REQUEST");
    require(own);
    expect_eq(setenv("REQUEST", own, 1), 0);
    cr_expect_str_eq(getenv("REQUEST"), value);
    expect_eq(unsetenv("REQUEST"), 0);
    cr_expect_null(getenv("REQUEST"));
    cr_expect_str_eq(getenv("CLIENT"), "a");
    return NULL;
}

Test(private_environment, listed_names_belong_to_each_coroutine) {
    setenv("REQUEST", "process", 1);
    list_names();
    co_pool_t *pool = pool_of(1);
    co_task_t *first = spawn_in(pool, use_private_names, "one");
    co_task_t *second = spawn_in(pool, use_private_names, "two");
    result_of(first);
    result_of(second);
    co_pool_free(pool);
    cr_expect_str_eq(getenv("REQUEST"), "process");
    cr_expect_null(getenv("CLIENT"));
}

static void *use_shared_names(void *unused) {
    cr_expect_str_eq(getenv("REQUEST"), "process"); /* hooks are off */
    co_enable_hook_sys();
    cr_expect_null(getenv("REQUEST"));
    expect_eq(setenv("LATE", "shared", 1), 0);
    expect_eq(setenv("A=B", "x", 1), -1);
    expect_eq(errno, EINVAL);
    return unused;
}

Test(private_environment, only_the_first_list_counts_and_only_with_hooks_on) {
    setenv("REQUEST", "process", 1);
    list_names();
    co_set_env_list((const char *[]){"LATE"}, 1);
    co_release(start_coroutine(use_shared_names, NULL));
    cr_expect_str_eq(getenv("LATE"), "shared");
}
