/* A user's program that hands data between threads in every way, and then commits the bug that its
 * argument names, inside a coroutine. With no argument it is correct. */
#include "tests/support/helpers.h"

#include <limits.h>

static co_pool_t *pool;
static co_chan_t *chan;
static co_mutex_t mutex;
static int total;
static const char *bug = "";
static volatile int sink, past_the_end = 8;

static bool planted(const char *name) {
    return !strcmp(bug, name);
}

/* NOLINTBEGIN(clang-analyzer-*): the bugs are meant */
__attribute__((noinline)) static void commit_bug(void) {
    int locals[8] = {0};
    int *volatile local = locals, *volatile block = malloc(sizeof(int));
    require(co_migrate(co_pool_env(pool, 1 - co_pool_worker())) == 0);
    if (planted("stack-overrun"))
        sink = local[past_the_end];
    if (planted("uninitialized") && *block == 1)
        puts("one");
    if (planted("overflow"))
        sink = INT_MAX - 1 + past_the_end;
    if (planted("leak"))
        block = NULL;
    free(block);
    if (planted("use-after-free"))
        sink = *block;
}
/* NOLINTEND(clang-analyzer-*) */

/* The two meet through an atomic that orders nothing. */
static void *race(void *arg) {
    static atomic_int arrived;
    atomic_fetch_add_explicit(&arrived, 1, memory_order_relaxed);
    while (atomic_load_explicit(&arrived, memory_order_relaxed) < 2)
        continue;
    for (int i = 0; i < 1000; i++)
        sink++;
    return arg;
}

static void *produce(void *arg) {
    for (int i = 0; i < 50; i++) {
        int *item = malloc(sizeof *item);
        require(item);
        require(co_migrate(co_pool_env(pool, i % 2)) == 0);
        *item = 1;
        require(co_chan_send(chan, &item) == 0);
    }
    commit_bug();
    return arg;
}

static void *consume(void *arg) {
    for (int *item; co_chan_recv(chan, &item) == 0; free(item)) {
        co_mutex_lock(&mutex);
        total += *item;
        co_mutex_unlock(&mutex);
    }
    return arg;
}

/* Parked at exit, with the only pointer to a block: that is no leak. */
static void *hold_a_block(void *arg) {
    void *volatile block = malloc(64);
    co_yield_ct();
    free(block);
    return arg;
}

static __attribute__((noinline)) void use_a_frame_of_unknown_size(int size) {
    volatile char *frame = __builtin_alloca((size_t)size);
    frame[0] = 1;
}

/* The handler runs on the library's signal stack. */
static void take_a_signal(void) {
    struct sigaction action = {.sa_handler = use_a_frame_of_unknown_size, .sa_flags = SA_ONSTACK};
    require(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    use_a_frame_of_unknown_size(past_the_end * 1000);
}

int main(int argc, char **argv) {
    bug = argc > 1 ? argv[1] : bug;
    pool = pool_of(2);
    require(co_chan_create(&chan, sizeof(int *), 2) == 0);
    co_group_t consumers = {0};
    for (int i = 0; i < 6; i++) {
        co_spawn_opts_t opts = {.pool = pool, .group = &consumers, .share_stack = i >= 2};
        opts.env = co_pool_env(pool, i % 2);
        require(co_spawn(NULL, &opts, consume, NULL) == 0);
    }
    result_of(spawn_in(pool, produce, NULL));
    co_chan_close(chan);
    require(co_group_wait(&consumers) == 0 && total == 50);
    if (planted("race")) {
        co_task_t *first = spawn_on(pool, 0, race, NULL);
        result_of(spawn_on(pool, 1, race, NULL));
        result_of(first);
    }
    co_chan_free(chan);
    co_pool_free(pool);
    start_coroutine(hold_a_block, NULL);
    take_a_signal();
    return 0;
}
