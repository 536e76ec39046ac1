/* Touches errno, migrates, fails a call and reads errno. An optimiser that kept errno's address
 * would read the first thread's. */
#include <copool.h>

#include <unistd.h>

static void *move_and_fail(void *pool) {
    for (int hop = 1; hop <= 10; hop++) {
        errno = EDOM;
        if (co_migrate(co_pool_env(pool, hop % 2)) != 0 || errno != EDOM)
            return NULL;
        if (dup(-1) != -1 || errno != EBADF)
            return NULL;
    }
    return pool;
}

int main(void) {
    co_pool_t *pool;
    co_task_t *task;
    void *result;
    if (co_pool_create(&pool, &(co_pool_opts_t){.threads = 2}) != 0 ||
        co_spawn(&task, &(co_spawn_opts_t){.pool = pool}, move_and_fail, pool) != 0 ||
        co_join(task, &result) != 0)
        return 2;
    co_pool_free(pool);
    return result ? 0 : 1;
}
