/* One round: a pool's whole life, with threads that come and go, and then the accounts. */
#include "tests/stress/chaos.h"

struct round this_round;

static struct round *const world = &this_round;
static atomic_bool ending;

static void *host_briefly(void *turns) {
    world->guest_env = co_env_id();
    for (intptr_t turn = as_number(turns); turn > 0; turn--)
        require(co_env_step(CO_MS(1) / 4) >= 0);
    return NULL;
}

static void *send_guests(void *arg) {
    uint64_t random = ~world->seed;
    while (!ending)
        join_thread(start_thread(host_briefly, as_pointer(random_below(&random, 10))));
    return arg;
}

static void *submit(void *arg) {
    uint64_t random = world->seed + 1;
    for (int i = 0; i < MOST_TASKS / 8; i++) {
        spawn_actor(NULL, i % 2 ? &world->group : NULL, &random);
        co_sleep(random_below(&random, 8) ? 0 : CO_MS(1));
    }
    return arg;
}

/* The close may come before the read or during it. */
static void *read_until_closed(void *fd) {
    char byte;
    require(co_read((int)as_number(fd), &byte, 1) == -1);
    require(errno == EBADF);
    return NULL;
}

/* The number must not be reused before the reader has used it, so no thread opens an fd now. */
static void close_under_a_reader(uint64_t *random) {
    int ends[2];
    unix_pair(ends);
    co_task_t *reader = spawn_in(world->pool, read_until_closed, as_pointer(ends[0]));
    co_sleep(random_below(random, 100000));
    require(co_close(ends[0]) == 0);
    result_of(reader);
    co_close(ends[1]);
}

static void set_up(uint64_t seed, uint64_t *random) {
    memset(world, 0, sizeof *world);
    ending = false;
    world->seed = seed;
    world->workers = 1 + (int)random_below(random, random_below(random, 2) ? 4 : 16);
    co_pool_opts_t opts = {.threads = world->workers};
    opts.max_tasks = random_below(random, 4) ? 0 : 50;
    require(co_pool_create(&world->pool, &opts) == 0);
    for (int i = 0; i < CHANNELS; i++)
        require(co_chan_create(&world->chans[i], sizeof(int), i ? random_below(random, 5) : 0) ==
                0);
    for (int i = 0; i < SOCKETS; i++)
        unix_pair(world->sockets[i]);
}

static void check_items(void) {
    for (int i = 0; i < CHANNELS; i++) {
        for (int item; co_chan_try_recv(world->chans[i], &item) == 0;)
            book_received(item);
        co_chan_free(world->chans[i]);
    }
    for (const struct entry *entry = world->entries; entry < world->entries + MOST_TASKS; entry++)
        for (int step = 0; step < MOST_STEPS; step++)
            require(entry->sent[step] == entry->received[step]);
    for (int i = 0; i < SOCKETS; i++) {
        char bytes[256];
        co_close(world->sockets[i][0]);
        for (ssize_t got; (got = co_read(world->sockets[i][1], bytes, sizeof bytes)) > 0;)
            world->bytes -= (int)got;
        co_close(world->sockets[i][1]);
    }
    require(world->bytes == 0);
}

static void check_locks(void) {
    require(co_mutex_trylock(&world->mutex) && world->mutex_count == world->mutex_passes);
    co_rwlock_wrlock(&world->rwlock);
    require(world->rwlock_count == world->rwlock_passes);
    for (; world->units > 0; world->units--)
        require(co_sem_wait(&world->sem) == 0);
    co_set_deadline(1);
    require(co_sem_wait(&world->sem) == -ETIMEDOUT);
    co_set_deadline(CO_NEVER);
}

static void check_tasks(void) {
    uint64_t accepted = 1; /* the reader */
    for (struct entry *entry = world->entries; entry < world->entries + MOST_TASKS; entry++) {
        require(entry->started == entry->accepted && entry->finished == entry->accepted);
        require(co_group_wait(&entry->children) == 0);
        accepted += (uint64_t)entry->accepted;
    }
    require(co_group_wait(&world->group) == 0);
    co_stats_t stats;
    require(co_pool_stats(world->pool, -1, &stats) == 0);
    require(stats.spawned == accepted && stats.finished == accepted && stats.live == 0);
}

void run_round(uint64_t seed) {
    uint64_t random = seed * UINT64_C(0x9e3779b97f4a7c15);
    set_up(seed, &random);
    close_under_a_reader(&random);
    pthread_t guests = start_thread(send_guests, NULL);
    pthread_t submitter = start_thread(submit, NULL);
    co_sleep(random_below(&random, CO_MS(15)));
    int error = co_pool_shutdown(world->pool, CO_MS(20) >> random_below(&random, 8));
    require(error == 0 || error == -ETIMEDOUT);
    for (const struct entry *entry = world->entries; entry < world->entries + MOST_TASKS; entry++)
        require(entry->started == entry->finished);
    ending = true;
    join_thread(submitter);
    join_thread(guests);
    check_tasks();
    co_pool_free(world->pool);
    check_items();
    check_locks();
}
