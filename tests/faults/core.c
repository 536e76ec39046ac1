/* Scenarios of coroutines, tasks, channels and pools. */
#include "tests/faults/faults.h"

static pthread_key_t key;

static void *keep_locals(void *finished) {
    volatile char locals[2000];
    locals[0] = locals[sizeof locals - 1] = 42;
    bool stored = granted(co_setspecific(key, finished) == 0);
    require(co_sleep(CO_MS(1)) == 0);
    require(locals[0] == 42 && locals[sizeof locals - 1] == 42);
    require(co_getspecific(key) == (stored ? finished : NULL));
    ++*(int *)finished;
    return NULL;
}

static bool coroutines(void) {
    if (!ok(co_key_create(&key, NULL)))
        return untroubled();
    stShareStack_t *share = co_alloc_sharestack(1, 64 * 1024);
    granted(share);
    stCoRoutine_t *made[4];
    int count = 0, finished = 0;
    for (int i = 0; i < 4; i++) {
        stCoRoutineAttr_t attr = {.stack_size = 64 * 1024, .share_stack = i ? share : NULL};
        if (co_create(&made[count], &attr, keep_locals, &finished) == 0)
            co_resume(made[count++]);
    }
    granted(count == 4);
    wait_until(finished == count);
    while (count)
        co_release(made[--count]);
    require(!share || co_free_sharestack(share) == 0);
    return untroubled();
}

static void *wait_for_ever(void *cond) {
    co_cond_timedwait(cond, 0);
    return NULL;
}

static void *release(void *co) {
    co_release(co);
    return NULL;
}

static bool release_from_afar(void) {
    stCoCond_t *cond = co_cond_alloc();
    stCoRoutine_t *co;
    if (granted(cond) && ok(co_create(&co, NULL, wait_for_ever, cond))) {
        co_resume(co);
        pthread_t thread;
        if (ok(-pthread_create(&thread, NULL, release, co)))
            join_thread(thread);
        else
            release(co);
        co_env_close();
    }
    require(!cond || co_cond_free(cond) == 0);
    return untroubled();
}

static atomic_int runs;

static void *rest(void *arg) {
    ok(co_sleep(CO_MS(1)));
    runs++;
    return arg;
}

static void *travel(void *pool) {
    for (int hop = 0; hop < 4; hop++) {
        if (ok(co_migrate(co_pool_env(pool, hop % 2))))
            require(co_pool_worker() == hop % 2);
    }
    return rest(pool);
}

/* Its children fill the worker's own deque. */
static void *bear_children(void *group) {
    intptr_t accepted = 0;
    for (int i = 0; i < 3; i++)
        accepted += ok(co_spawn(NULL, &(co_spawn_opts_t){.group = group}, rest, NULL));
    return as_pointer(accepted);
}

static void spawn_and_join(co_pool_t *pool) {
    co_group_t group = {0};
    co_task_t *task;
    int accepted = 0;
    runs = 0;
    for (int i = 0; i < 6; i++) {
        co_spawn_opts_t opts = {.pool = pool, .group = &group, .share_stack = i % 3 == 1};
        opts.name = i % 2 ? "a name too long to be kept inside the task's own record" : NULL;
        opts.stack_size = i == 5 ? 1 << 20 : 0;
        accepted += ok(co_spawn(NULL, &opts, rest, NULL));
    }
    if (ok(co_spawn(&task, &(co_spawn_opts_t){.pool = pool}, travel, pool))) {
        require(result_of(task) == as_number(pool));
        accepted++;
    }
    if (ok(co_spawn(&task, &(co_spawn_opts_t){.pool = pool}, bear_children, &group)))
        accepted += (int)result_of(task);
    require(co_group_wait(&group) == 0);
    require(runs == accepted);
}

static bool tasks(void) {
    return with_pool(spawn_and_join);
}

/* Sums what it receives, until the channel is closed. */
static void *select_and_sum(void *chan) {
    int item = 0, sum = 0;
    co_case_t cases[40];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cases[i] = (co_case_t){.chan = chan, .item = &item};
    for (;;) {
        int chosen = co_chan_select(cases, COUNT_OF(cases));
        if (chosen < 0)
            ok(chosen);
        else if (cases[chosen].result == -EPIPE)
            return as_pointer(sum);
        else
            sum += item;
    }
}

static void send_to_a_select(co_pool_t *pool) {
    co_chan_t *chan;
    co_task_t *task;
    if (!ok(co_chan_create(&chan, sizeof(int), 0)))
        return;
    co_spawn_opts_t opts = {.pool = pool, .share_stack = true};
    if (ok(co_spawn(&task, &opts, select_and_sum, chan))) {
        int sum = 0;
        for (int item = 1; item <= 8; item++)
            sum += ok(co_chan_send(chan, &item)) ? item : 0;
        co_chan_close(chan);
        require(result_of(task) == sum);
    }
    co_chan_free(chan);
}

static bool channels(void) {
    return with_pool(send_to_a_select);
}

static bool host_loop(void) {
    if (ok(co_env_fd()))
        ok(co_env_step(0));
    co_env_close();
    return untroubled();
}

static bool pool_within_quota(void) {
    co_pool_t *pool;
    if (ok(co_pool_create(&pool, NULL))) {
        require(co_pool_threads(pool) == 1);
        co_pool_free(pool);
    }
    return untroubled();
}

const struct scenario core_scenarios[] = {
    {SCENARIO(coroutines)},
    {SCENARIO(release_from_afar)},
    {SCENARIO(tasks)},
    {SCENARIO(channels)},
    {SCENARIO(host_loop)},
    {SCENARIO(pool_within_quota), .setting = "COPOOL_PIN=on"},
    {0},
};
