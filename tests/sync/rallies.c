/* Two tasks, each alone on a worker, that answer each other at once. Most of their waits end while
 * the waiter still spins, and the rest end just as it starts or stops to. */
#include "tests/support/callers.h"

SUITE(rallies);

static co_chan_t *chans[2];

/* Sometimes nothing, and sometimes longer than a waiter spins. */
static void hesitate(uint64_t *random) {
    if (random_below(random, 4) == 0)
        for (int64_t end = co_now() + random_below(random, 8000); co_now() < end;)
            continue;
}

static co_pool_t *court(void) {
    for (int side = 0; side < 2; side++)
        require(co_chan_create(&chans[side], sizeof(intptr_t), 0) == 0);
    setenv("COPOOL_PIN", "on", 1); /* workers that share a CPU stop spinning */
    return pool_of(2);
}

static void pass(int side, bool send, intptr_t ball, uint64_t *random) {
    intptr_t item = send ? ball : -1;
    co_case_t cases[2] = {{.chan = NULL}, {.chan = chans[side], .item = &item, .send = send}};
    hesitate(random);
    co_set_deadline(random_below(random, 4) ? CO_NEVER : co_now() + AN_HOUR);
    if (random_below(random, 4) == 0) {
        require(co_chan_select(cases, 2) == 1 && cases[1].result == 0);
    } else if (send) {
        require(co_chan_send(chans[side], &item) == 0);
    } else if (random_below(random, 8) == 0) {
        require(co_chan_recv(chans[side], NULL) == 0 && item == -1);
        return;
    } else {
        require(co_chan_recv(chans[side], &item) == 0);
    }
    require(item == ball);
}

static void *play(void *side) {
    uint64_t random = (uint64_t)as_number(side);
    intptr_t ball = 0;
    for (; ball < scaled(20000); ball++) {
        errno = EDOM;
        pass(0, !side, ball, &random);
        pass(1, side, ~ball, &random);
        require(errno == EDOM);
    }
    return as_pointer(ball);
}

Test(rallies, every_word_arrives_whichever_way_it_is_sent_and_awaited) {
    co_pool_t *pool = court();
    for (int shared = 0; shared < 2; shared++) {
        co_task_t *players[2];
        for (int side = 0; side < 2; side++) {
            co_spawn_opts_t opts = {.env = co_pool_env(pool, side), .share_stack = shared};
            players[side] = spawn_with(opts, play, as_pointer(side));
        }
        for (int side = 0; side < 2; side++)
            expect_eq(result_of(players[side]), scaled(20000));
    }
    co_pool_free(pool);
}

static atomic_int returns;

static void *play_until_stopped(void *side) {
    int error = 0;
    for (intptr_t ball = 0; !error; returns++) {
        error = side ? co_chan_recv(chans[0], &ball) : co_chan_send(chans[0], &ball);
        if (!error)
            error = side ? co_chan_send(chans[1], &ball) : co_chan_recv(chans[1], &ball);
    }
    return as_pointer(error);
}

Test(rallies, timers_fds_new_tasks_and_cancels_get_their_turn) {
    co_pool_t *pool = court();
    int fds[2];
    unix_pair(fds);
    co_task_t *reader = spawn_parked((co_spawn_opts_t){.env = co_pool_env(pool, 0)}, receive_byte,
                                     as_pointer(fds[0]));
    co_task_t *players[2];
    for (int side = 0; side < 2; side++)
        players[side] = spawn_on(pool, side, play_until_stopped, as_pointer(side));
    wait_until(returns > scaled(2000));

    expect_eq(result_of(spawn_on(pool, 0, sleep_for_ms, as_pointer(10))), 0);
    expect_eq(result_of(spawn_in(pool, return_arg, as_pointer(7))), 7);
    require(write(fds[1], "x", 1) == 1);
    expect_eq(result_of(reader), 'x');
    co_cancel(players[0]);
    expect_eq(result_of(players[0]), -ECANCELED);
    co_chan_close(chans[0]);
    co_chan_close(chans[1]);
    expect_eq(result_of(players[1]), -EPIPE);
    co_pool_free(pool);
}
