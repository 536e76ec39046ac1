/* The order in which ready coroutines run. One that a yield has continued is still linked to the
 * others, so these do everything from there that can be done to the queue. */
#include "tests/support/callers.h"

SUITE(run_queue);

enum { PLAYERS = 7, SEEDS = 20 };

/* Coroutines that act at random, beside a plain list of who must run next. */
static struct {
    uint64_t random;
    int moves_left, playing;
    bool nested;
    stShareStack_t *stacks;
    struct player {
        stCoRoutine_t *co;
        co_chan_t *chan;
        bool waits, by_hand;
    } players[PLAYERS], *due[PLAYERS];
    int due_count;
} game;

static unsigned pick(int bound) {
    return random_below(&game.random, (unsigned)bound);
}

static struct player *take_due(unsigned place) {
    struct player *player = game.due[place];
    for (game.due_count--; (int)place < game.due_count; place++)
        game.due[place] = game.due[place + 1];
    return player;
}

static void arrive(struct player *self) {
    if (!self->by_hand)
        require(game.due_count > 0 && take_due(0) == self);
}

static void take_turn(struct player *self) {
    self->by_hand = false;
    game.due[game.due_count++] = self;
    co_sched_yield();
    arrive(self);
}

static void wait_to_send(struct player *self) {
    self->by_hand = false;
    self->waits = true;
    require(co_chan_send(self->chan, (const void *)&self) == 0);
    arrive(self);
}

static void wake(struct player *player) {
    struct player *sent = NULL;
    if (!player->waits)
        return;
    require(co_chan_try_recv(player->chan, (void *)&sent) == 0 && sent == player);
    player->waits = false;
    game.due[game.due_count++] = player;
}

static void resume(struct player *player) {
    player->by_hand = true;
    co_resume(player->co);
}

static void *play(void *player);

static void enter_game(struct player *player) {
    stCoRoutineAttr_t attr = {.share_stack = pick(3) ? NULL : game.stacks};
    require(co_create(&player->co, &attr, play, player) == 0);
    resume(player);
}

static void replace(struct player *player) {
    if (pick(2)) {
        co_release(player->co);
        enter_game(player);
    } else {
        co_reset(player->co);
        resume(player);
    }
}

static void run_the_loop(void) {
    game.nested = true;
    require(co_env_step(0) == 0);
    game.nested = false;
}

static void move(struct player *self) {
    unsigned choice = pick(16);
    bool others = game.due_count > 0;
    if (choice < 3)
        wake(&game.players[pick(PLAYERS)]);
    else if (choice < 5 && others && game.moves_left > 0)
        wait_to_send(self);
    else if (choice == 5 && others)
        resume(take_due(pick(game.due_count)));
    else if (choice == 6 && others)
        replace(take_due(pick(game.due_count)));
    else if (choice == 7 && !game.nested)
        run_the_loop();
    else
        take_turn(self);
}

static void *play(void *player) {
    require(errno == 0);
    while (game.moves_left-- > 0) {
        int own = pick(3) ? 0 : (int)pick(200) - 100;
        errno = own;
        move(player);
        require(errno == own);
    }
    for (int i = 0; i < PLAYERS; i++)
        wake(&game.players[i]);
    game.playing--;
    return NULL;
}

Test(run_queue, is_first_in_first_out_whatever_its_coroutines_do) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        game.random = seed;
        game.moves_left = scaled(5000) + 100;
        game.playing = PLAYERS;
        game.stacks = co_alloc_sharestack(2, 0);
        for (int i = 0; i < PLAYERS; i++)
            require(co_chan_create(&game.players[i].chan, sizeof(void *), 0) == 0);
        for (int i = 0; i < PLAYERS; i++)
            enter_game(&game.players[i]);
        wait_until(!game.playing);
        expect_eq(game.due_count, 0);
        for (int i = 0; i < PLAYERS; i++) {
            co_release(game.players[i].co);
            co_chan_free(game.players[i].chan);
        }
        expect_eq(co_free_sharestack(game.stacks), 0);
    }
}

static bool enough;
static int yields;

static void *yield_until_enough(void *arg) {
    for (; !enough; yields++)
        co_sched_yield();
    return arg;
}

/* Returns in a coroutine that the other's yield has continued. */
static void yield_beside(struct call *other) {
    call_start(other, yield_until_enough, NULL);
    while (yields < 3)
        co_sched_yield();
}

/* The other must still be in the queue. */
static void expect_it_goes_on(struct call *other) {
    int before = yields;
    wait_until(yields > before);
    enough = true;
    call_finish(other);
}

TASK_TEST(run_queue, a_yield_among_yields_starts_a_new_task) {
    struct call other;
    yield_beside(&other);
    for (int pinned = 0; pinned < 2; pinned++) {
        atomic_int runs = 0;
        spawn_detached((co_spawn_opts_t){.env = pinned ? co_env_id() : 0}, count_up, &runs);
        int waited = 0;
        for (; !atomic_load(&runs); waited++)
            co_sched_yield();
        cr_expect_leq(waited, 2);
        for (int i = 0; i < 3; i++)
            co_sched_yield();
    }
    expect_it_goes_on(&other);
}

static co_group_t group;
static stCoRoutine_t *spare;

static void *await_group_then_release(void *releases) {
    require(co_group_wait(&group) == 0);
    for (int i = 0; i < 6; i++) {
        trace(releases ? 'b' : 'a');
        if (releases && i == 2)
            co_release(spare);
        co_sched_yield();
    }
    return NULL;
}

/* The yielders starve the task, and so are set aside while it and those that it wakes run. */
TASK_TEST(run_queue, a_release_among_yields_finds_one_that_was_set_aside) {
    struct call other, pair[2];
    spare = start_coroutine(yield_until_enough, NULL);
    yield_beside(&other);
    spawn_detached((co_spawn_opts_t){.group = &group}, return_arg, NULL);
    for (int i = 0; i < 2; i++)
        call_start(&pair[i], await_group_then_release, as_pointer(i));
    for (int i = 0; i < 2; i++)
        call_finish(&pair[i]);
    expect_trace("abababababab");
    expect_it_goes_on(&other);
}

static void *yield_then_suspend(void *other) {
    yield_beside(other);
    trace('s');
    co_yield_ct();
    trace('r');
    return NULL;
}

Test(run_queue, one_that_suspends_after_a_yield_waits_for_co_resume) {
    struct call other;
    stCoRoutine_t *co = start_coroutine(yield_then_suspend, &other);
    wait_until(traced()[0]);
    expect_it_goes_on(&other);
    expect_trace("s");
    co_resume(co);
    expect_trace("sr");
    co_release(co);
}

TASK_TEST(run_queue, one_that_migrates_after_a_yield_leaves_the_others_ready) {
    struct call other;
    co_pool_t *away = pool_of(1);
    co_env_id_t home = co_env_id();
    co_env_id_t there = co_pool_env(away, 0);
    yield_beside(&other);
    expect_eq(co_migrate(there), 0);
    expect_eq(co_migrate(home), 0);
    expect_it_goes_on(&other);
    co_pool_free(away);
}

static pthread_key_t yielding_key;
static int destroyed;

static void yield_in_destructor(void *unused) {
    (void)unused;
    for (int i = 0; i < 100; i++) /* until turns are long, and the other's yield continues it */
        co_sched_yield();
    destroyed++;
}

static void *hold_a_value(void *value) {
    require(co_setspecific(yielding_key, value) == 0);
    co_yield_ct();
    return NULL;
}

static void *release(void *co) {
    co_release(co);
    return NULL;
}

/* The destructor runs on the task, in the middle of a turn of the task's own loop. */
TASK_TEST(run_queue, a_loop_in_a_coroutine_goes_on_after_a_destructor_has_yielded) {
    struct call other;
    require(co_key_create(&yielding_key, yield_in_destructor) == 0);
    co_disable_hook_sys(); /* so that the join lets no other loop take the release */
    yield_beside(&other);
    for (int round = 1; round <= 20; round++) {
        stCoRoutine_t *holder = start_coroutine(hold_a_value, &other);
        require(pthread_join(start_thread(release, holder), NULL) == 0);
        expect_eq(co_env_step(0), 0);
        expect_eq(destroyed, round);
    }
    expect_it_goes_on(&other);
}

static stCoRoutine_t *exiting;

static void *yield_then_exit(void *other) {
    yield_beside(other);
    pthread_exit(as_pointer(7));
}

static void *run_until_the_exit(void *other) {
    exiting = start_coroutine(yield_then_exit, other);
    return sleep_an_hour(NULL);
}

Test(run_queue, a_thread_may_exit_after_a_yield) {
    SKIP_IN("asan tsan valgrind", "the tool cannot follow libc's jump back to the thread's stack");
    struct call other;
    expect_eq(join_thread(start_thread(run_until_the_exit, &other)), 7);
    co_release(exiting);
    co_release(other.co);
}

static void *yield_at_exit(void *key) {
    struct call nap;
    call_start(&nap, sleep_for_ms, as_pointer(1));
    call_finish(&nap);
    require(pthread_setspecific(*(pthread_key_t *)key, key) == 0);
    return NULL;
}

static void yield_and_count(void *unused) {
    (void)unused;
    co_sched_yield();
    yields++;
}

Test(run_queue, a_key_destructor_may_yield_once_the_env_has_closed) {
    pthread_key_t key;
    co_init_curr_thread_env(); /* so that the library's key comes first */
    require(pthread_key_create(&key, yield_and_count) == 0);
    join_thread(start_thread(yield_at_exit, &key));
    expect_eq(yields, 1);
}
