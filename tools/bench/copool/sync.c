/* Workloads on channels and locks. */
#include "tasks.h"

#include <stdatomic.h>

enum { MAX_CASES = 64, ITEM_WORDS = 4096 / sizeof(long), WRITE_EVERY = 16 };

static co_chan_t *chans[MAX_CASES];

static void make_chans(long count, size_t item_size, size_t capacity) {
    CHECK(count <= MAX_CASES);
    for (long i = 0; i < count; i++)
        CHECK(co_chan_create(&chans[i], item_size, capacity) == 0);
}

static inline void ask(long question) {
    long answer;
    CHECK(co_chan_send(chans[0], &question) == 0);
    CHECK(co_chan_recv(chans[1], &answer) == 0 && answer == question);
}

static void *answer_all(void) {
    for (long i = 0; i < N; i++) {
        long word;
        CHECK(co_chan_recv(chans[0], &word) == 0 && co_chan_send(chans[1], &word) == 0);
    }
    return NULL;
}

static void *ping_pong(void *side) {
    if (side)
        return answer_all();
    for (long i = 0; i < N; i++)
        ask(i);
    return NULL;
}

WORKLOAD(chan) {
    make_chans(2, sizeof(long), 0);
    time_tasks(2, ping_pong);
}

WORKLOAD(chan_pinned) {
    co_pool_t *pool = pinned_pool(2);
    co_group_t group = {0};
    make_chans(2, sizeof(long), 0);
    int64_t start = begin();
    for (int side = 0; side < 2; side++) {
        co_spawn_opts_t opts = {.pool = pool, .env = co_pool_env(pool, side), .group = &group};
        CHECK(co_spawn(NULL, &opts, ping_pong, as_arg(side)) == 0);
    }
    CHECK(co_group_wait(&group) == 0);
    report_per_op(start);
}

static void *ping_pong_with_deadline(void *side) {
    if (side)
        return answer_all();
    for (long i = 0; i < N; i++) {
        int64_t previous = co_set_deadline(co_now() + CO_MS(5000));
        ask(i);
        co_set_deadline(previous);
    }
    return NULL;
}

WORKLOAD(deadline) {
    make_chans(2, sizeof(long), 0);
    time_tasks(2, ping_pong_with_deadline);
}

static atomic_long received;

static void *produce_or_consume(void *id) {
    long sum = 0;
    for (long i = 0, count = N / K; i < count; i++) {
        long word = i;
        if ((long)id & 1) {
            CHECK(co_chan_recv(chans[0], &word) == 0);
            sum += word;
        } else {
            CHECK(co_chan_send(chans[0], &word) == 0);
        }
    }
    received += sum;
    return NULL;
}

WORKLOAD(mpmc) {
    make_chans(1, sizeof(long), 1024);
    time_tasks(2 * K, produce_or_consume);
    CHECK(received == K * sum_below(N / K));
}

static void *pass_items(void *side) {
    long item[ITEM_WORDS] = {0};
    for (long i = 0; i < N; i++) {
        if (side) {
            CHECK(co_chan_recv(chans[0], item) == 0 && item[0] == i && item[ITEM_WORDS - 1] == i);
        } else {
            item[0] = item[ITEM_WORDS - 1] = i;
            CHECK(co_chan_send(chans[0], item) == 0);
        }
    }
    return NULL;
}

WORKLOAD(items) {
    make_chans(1, ITEM_WORDS * sizeof(long), 64);
    time_tasks(2, pass_items);
}

static void *send_or_select(void *side) {
    co_case_t cases[MAX_CASES];
    long word = -1;
    for (long i = 0; i < K; i++)
        cases[i] = (co_case_t){.chan = chans[i], .item = &word};
    for (long i = 0; i < N; i++) {
        if (side)
            CHECK(co_chan_select(cases, (size_t)K) == i % K && word == i);
        else
            CHECK(co_chan_send(chans[i % K], &i) == 0);
    }
    return NULL;
}

WORKLOAD(select) {
    make_chans(K, sizeof(long), 0);
    time_tasks(2, send_or_select);
}

static struct {
    _Alignas(128) co_mutex_t mutex;
    long counter, copy;
    co_rwlock_t rwlock;
    co_cond_t cond;
} shared;

static void *increment(void *arg) {
    for (long i = N / K; i > 0; i--) {
        co_mutex_lock(&shared.mutex);
        shared.counter++;
        co_mutex_unlock(&shared.mutex);
    }
    return arg;
}

WORKLOAD(mutex) {
    time_tasks(K, increment);
    CHECK(shared.counter == N);
}

static void *read_mostly(void *arg) {
    for (long i = N / K; i > 0; i--) {
        if (i % WRITE_EVERY) {
            co_rwlock_rdlock(&shared.rwlock);
            CHECK(shared.counter == shared.copy);
        } else {
            co_rwlock_wrlock(&shared.rwlock);
            shared.copy = ++shared.counter;
        }
        co_rwlock_unlock(&shared.rwlock);
    }
    return arg;
}

WORKLOAD(rwlock) {
    time_tasks(K, read_mostly);
    CHECK(shared.counter == N / K / WRITE_EVERY * K);
}

static void *take_turns(void *side) {
    for (long i = 0; i < N; i++) {
        co_mutex_lock(&shared.mutex);
        while ((shared.counter & 1) != (long)side)
            CHECK(co_cond_wait(&shared.cond, &shared.mutex) == 0);
        shared.counter++;
        co_cond_signal(&shared.cond);
        co_mutex_unlock(&shared.mutex);
    }
    return NULL;
}

WORKLOAD(cond) {
    time_tasks(2, take_turns);
    CHECK(shared.counter == 2 * N);
}
