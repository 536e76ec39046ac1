/* Seeded programs of channels, selects and locks that tasks and threads run at once, under random
 * deadlines and cancels. The model is a ledger: what a call reported is what happened. */
#include "tests/support/callers.h"

SUITE(mixed_programs);

enum { TASKS = 10, THREADS = 2, ACTORS = TASKS + THREADS, STEPS = 60, CHANNELS = 3 };

static struct {
    co_chan_t *chans[CHANNELS];
    co_mutex_t mutex;
    co_cond_t cond;
    co_rwlock_t rwlock;
    co_sem_t sem;
    atomic_int sent[ACTORS * STEPS], received[ACTORS * STEPS];
    atomic_int in_mutex, readers, writers, units, steps;
} world;

static int seed;

#define holds(condition) cr_expect(condition, "seed %d: %s", seed, #condition)

struct actor {
    int id, step;
    uint64_t random;
    int64_t deadline;
    int newest[CHANNELS][ACTORS]; /* the last item from each sender, plus one */
};

static unsigned pick(struct actor *actor, unsigned bound) {
    return random_below(&actor->random, bound);
}

/* A failure must have its cause. */
static bool succeeded(const struct actor *actor, int result) {
    holds(result >= 0 || result == -EPIPE || (result == -ECANCELED && co_cancelled()) ||
          (result == -ETIMEDOUT && co_now() >= actor->deadline));
    return result >= 0;
}

static void book(struct actor *actor, int chan, bool send, int item) {
    if (send) {
        world.sent[item]++;
        return;
    }
    require(item >= 0 && item < ACTORS * STEPS);
    world.received[item]++;
    holds(item >= actor->newest[chan][item / STEPS]);
    actor->newest[chan][item / STEPS] = item + 1;
}

static void use_channel(struct actor *actor) {
    int chan = (int)pick(actor, CHANNELS), item = actor->id * STEPS + actor->step;
    bool send = pick(actor, 2);
    co_chan_t *real = world.chans[chan];
    if (succeeded(actor, send ? co_chan_send(real, &item) : co_chan_recv(real, &item)))
        book(actor, chan, send, item);
}

static void use_select(struct actor *actor) {
    int item = actor->id * STEPS + actor->step, chans[4];
    co_case_t cases[4];
    unsigned count = 1 + pick(actor, 4);
    for (unsigned i = 0; i < count; i++) {
        chans[i] = (int)pick(actor, CHANNELS);
        cases[i] = (co_case_t){.chan = world.chans[chans[i]], .item = &item};
        cases[i].send = pick(actor, 2);
    }
    int index = co_chan_select(cases, count);
    if (succeeded(actor, index) && succeeded(actor, cases[index].result))
        book(actor, chans[index], cases[index].send, item);
}

static void be_alone_in_mutex(void) {
    holds(++world.in_mutex == 1);
    co_sched_yield();
    world.in_mutex--;
}

static void use_mutex(struct actor *actor) {
    co_mutex_lock(&world.mutex);
    be_alone_in_mutex();
    if (pick(actor, 3) == 0)
        succeeded(actor, co_cond_wait(&world.cond, &world.mutex));
    else
        (pick(actor, 2) ? co_cond_signal : co_cond_broadcast)(&world.cond);
    be_alone_in_mutex();
    co_mutex_unlock(&world.mutex);
}

static void use_rwlock(struct actor *actor) {
    bool write = pick(actor, 3) == 0;
    atomic_int *holders = write ? &world.writers : &world.readers;
    (write ? co_rwlock_wrlock : co_rwlock_rdlock)(&world.rwlock);
    ++*holders;
    co_sched_yield();
    holds(write ? world.writers == 1 && !world.readers : !world.writers);
    --*holders;
    co_rwlock_unlock(&world.rwlock);
}

static void use_semaphore(struct actor *actor) {
    if (pick(actor, 2)) {
        world.units++;
        co_sem_post(&world.sem, 1);
    } else if (succeeded(actor, co_sem_wait(&world.sem))) {
        holds(--world.units >= 0);
    }
}

static void *act(void *id) {
    static void (*const steps[])(struct actor *) = {
        use_channel, use_channel, use_select, use_select, use_mutex, use_rwlock, use_semaphore};
    struct actor actor = {.id = (int)as_number(id)};
    actor.random = (uint64_t)seed * ACTORS + (uint64_t)actor.id;
    for (; actor.step < STEPS; actor.step++, world.steps++) {
        actor.deadline = co_now() + (CO_MS(1) >> pick(&actor, 10));
        co_set_deadline(actor.deadline);
        steps[pick(&actor, COUNT_OF(steps))](&actor);
    }
    return NULL;
}

static void check_ledger(void) {
    for (int chan = 0; chan < CHANNELS; chan++) {
        for (int item; co_chan_try_recv(world.chans[chan], &item) == 0;)
            world.received[item]++;
        co_chan_free(world.chans[chan]);
    }
    for (int item = 0; item < ACTORS * STEPS; item++)
        holds(world.sent[item] == world.received[item]);
    holds(world.steps == ACTORS * STEPS);
    for (; world.units; world.units--)
        holds(co_sem_wait(&world.sem) == 0);
    co_set_deadline(1);
    holds(co_sem_wait(&world.sem) == -ETIMEDOUT);
    co_set_deadline(CO_NEVER);
    holds(co_mutex_trylock(&world.mutex));
}

static void run_program(co_pool_t *pool, uint64_t random) {
    co_task_t *tasks[TASKS];
    pthread_t threads[THREADS];
    memset(&world, 0, sizeof world);
    for (int i = 0; i < CHANNELS; i++)
        world.chans[i] = int_chan(random_below(&random, 3));
    for (int i = 0; i < TASKS; i++)
        tasks[i] =
            spawn_with((co_spawn_opts_t){.pool = pool, .share_stack = i % 2}, act, as_pointer(i));
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_caller(i ? AS_THREAD : AS_COROUTINE, act, as_pointer(TASKS + i));
    for (int upset = 1; upset <= 4; upset++) {
        wait_until(world.steps >= ACTORS * STEPS * upset / 5);
        if (random_below(&random, 8))
            co_cancel(tasks[random_below(&random, TASKS)]);
        else
            co_chan_close(world.chans[random_below(&random, CHANNELS)]);
    }
    for (int i = 0; i < TASKS; i++)
        result_of(tasks[i]);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
    check_ledger();
}

Test(mixed_programs, no_item_is_lost_or_doubled_and_every_wait_returns_once) {
    co_pool_t *pool = pool_of(3);
    for (seed = scaled(60); seed > 0; seed--)
        run_program(pool, (uint64_t)seed);
    co_pool_free(pool);
}
