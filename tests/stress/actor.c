/* A task that takes random steps, and books what each call reported. */
#include "tests/stress/chaos.h"

struct actor {
    struct entry *entry;
    uint64_t random;
    int step;
    int64_t deadline;
};

static struct round *const world = &this_round;

static unsigned pick(struct actor *actor, unsigned bound) {
    return random_below(&actor->random, bound);
}

/* A failure must have its cause. */
static bool succeeded(const struct actor *actor, int result) {
    require(result >= 0 || result == -EPIPE || (result == -ECANCELED && co_cancelled()) ||
            (result == -ETIMEDOUT && co_now() >= actor->deadline));
    return result >= 0;
}

static co_env_id_t random_env(uint64_t *random) {
    int worker = (int)random_below(random, (unsigned)world->workers + 1);
    return worker < world->workers ? co_pool_env(world->pool, worker) : world->guest_env;
}

void book_received(int item) {
    require(item >= 0 && item < MOST_TASKS * MOST_STEPS);
    world->entries[item / MOST_STEPS].received[item % MOST_STEPS]++;
}

static void use_channels(struct actor *actor) {
    int item = (int)(actor->entry - world->entries) * MOST_STEPS + actor->step, index = 0;
    co_case_t cases[3];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cases[i] = (co_case_t){.chan = world->chans[pick(actor, CHANNELS)], .item = &item};
        cases[i].send = pick(actor, 2);
    }
    if (pick(actor, 2))
        index = co_chan_select(cases, 1 + pick(actor, COUNT_OF(cases)));
    else if (cases[0].send)
        cases[0].result = co_chan_send(cases[0].chan, &item);
    else
        cases[0].result = co_chan_recv(cases[0].chan, &item);
    if (!succeeded(actor, index) || !succeeded(actor, cases[index].result))
        return;
    if (cases[index].send)
        actor->entry->sent[actor->step]++;
    else
        book_received(item);
}

static void migrate(struct actor *actor) {
    co_env_id_t from = co_env_id(), to = random_env(&actor->random);
    errno = actor->step;
    int error = co_migrate(to);
    require(errno == actor->step);
    require(!error || error == (actor->entry->share_stack ? -EINVAL : -ESRCH));
    require(co_env_id() == (error ? from : to));
}

static void pause_briefly(struct actor *actor) {
    if (pick(actor, 2))
        co_sched_yield();
    else
        succeeded(actor, co_sleep(pick(actor, 200000)));
}

static void use_mutex(struct actor *actor) {
    co_mutex_lock(&world->mutex);
    if (pick(actor, 4) == 0)
        succeeded(actor, co_cond_wait(&world->cond, &world->mutex));
    int count = world->mutex_count;
    if (pick(actor, 4) == 0)
        migrate(actor);
    world->mutex_count = count + 1;
    co_mutex_unlock(&world->mutex);
    world->mutex_passes++;
    (pick(actor, 4) ? co_cond_signal : co_cond_broadcast)(&world->cond);
}

static void use_rwlock(struct actor *actor) {
    bool write = pick(actor, 3) == 0;
    (write ? co_rwlock_wrlock : co_rwlock_rdlock)(&world->rwlock);
    int count = world->rwlock_count;
    co_sched_yield();
    require(world->rwlock_count == count);
    if (write)
        world->rwlock_count++;
    co_rwlock_unlock(&world->rwlock);
    world->rwlock_passes += write;
}

static void use_semaphore(struct actor *actor) {
    if (pick(actor, 2)) {
        world->units++;
        co_sem_post(&world->sem, 1);
    } else if (succeeded(actor, co_sem_wait(&world->sem))) {
        require(--world->units >= 0);
    }
}

static void use_socket(struct actor *actor) {
    const int *ends = world->sockets[pick(actor, SOCKETS)];
    char byte = 0;
    bool send = pick(actor, 2);
    ssize_t moved = send ? co_write(ends[0], &byte, 1) : co_read(ends[1], &byte, 1);
    if (succeeded(actor, moved < 0 ? -errno : 0))
        world->bytes += (int)(send ? moved : -moved);
}

static void spawn_and_join(struct actor *actor) {
    co_task_t *child;
    void *result;
    if (!spawn_actor(&child, pick(actor, 2) ? &world->group : NULL, &actor->random))
        return;
    if (pick(actor, 2))
        succeeded(actor, co_task_wait(child));
    if (pick(actor, 2))
        co_cancel(child);
    if (pick(actor, 4) == 0) {
        co_detach(child);
        return;
    }
    succeeded(actor, co_join(child, &result));
    require(((struct entry *)result)->finished == 1);
}

static void spawn_children(struct actor *actor) {
    for (unsigned count = pick(actor, 4); count > 0; count--)
        spawn_actor(NULL, &actor->entry->children, &actor->random);
    if (pick(actor, 4) == 0)
        co_group_cancel(&actor->entry->children);
    if (pick(actor, 2))
        succeeded(actor, co_group_wait(&actor->entry->children));
}

static void upset_everyone(struct actor *actor) {
    unsigned choice = pick(actor, 200);
    if (choice == 0)
        co_group_cancel(&world->group);
    else if (choice == 1)
        co_chan_close(world->chans[pick(actor, CHANNELS)]);
}

static void *act(void *arg) {
    static void (*const steps[])(struct actor *) = {
        use_channels,   use_channels,   use_channels,  migrate,    migrate,
        pause_briefly,  use_mutex,      use_semaphore, use_rwlock, spawn_and_join,
        spawn_children, upset_everyone, use_socket};
    struct actor actor = {.entry = arg};
    actor.random = world->seed * MOST_TASKS + (uint64_t)(actor.entry - world->entries);
    require(++actor.entry->started == 1);
    for (int count = (int)pick(&actor, MOST_STEPS); actor.step < count; actor.step++) {
        bool shielded = pick(&actor, 8) == 0;
        if (shielded)
            co_shield_begin();
        actor.deadline = co_now() + (CO_MS(4) >> pick(&actor, 12));
        co_set_deadline(actor.deadline);
        steps[pick(&actor, COUNT_OF(steps))](&actor);
        if (shielded)
            co_shield_end(CO_NEVER);
    }
    /* Some stay, with no deadline, until a cancel, a closing env or the shutdown finds them. */
    co_set_deadline(CO_NEVER);
    if (pick(&actor, 16) == 0)
        require(co_sleep(AN_HOUR) == -ECANCELED);
    actor.entry->finished++;
    return arg;
}

bool spawn_actor(co_task_t **task, co_group_t *group, uint64_t *random) {
    int index = world->entries_used++;
    if (index >= MOST_TASKS)
        return false;
    struct entry *entry = &world->entries[index];
    co_spawn_opts_t opts = {.pool = world->pool, .group = group};
    opts.share_stack = entry->share_stack = random_below(random, 4) == 0;
    opts.env = random_below(random, 4) ? 0 : random_env(random);
    opts.name = random_below(random, 4) ? NULL : "actor";
    opts.stack_size = random_below(random, 8) ? 0 : 256 << 10;
    int error = co_spawn(task, &opts, act, entry);
    require(!error || error == -ESHUTDOWN || error == -EAGAIN || (error == -ESRCH && opts.env));
    entry->accepted = !error;
    return !error;
}
