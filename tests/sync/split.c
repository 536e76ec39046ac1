/* Each call on a channel that is known to be split. Only its insides can tell that, or cause it at
 * will. */
#include "runtime/sync/split.h"
#include "tests/support/callers.h"

SUITE(split);

enum { CAPACITY = 67 };

static co_chan_t *chan;
static int sent, received;

static void create(size_t item_size) {
    require(co_chan_create(&chan, item_size, CAPACITY) == 0);
    sent = received = 0;
}

static void send_next(void) {
    require(co_chan_send(chan, &sent) == 0);
    sent++;
}

static void receive_next(void) {
    int item = received;
    require(co_chan_recv(chan, &item) == 0 && item == received++);
}

static void *contend(void *started) {
    *(atomic_bool *)started = true;
    if (sent - received < CAPACITY / 2)
        send_next();
    else
        receive_next();
    return NULL;
}

/* Moves items from another thread, against a held lock, until that has split the channel. */
static void split(void) {
    for (int tries = 0; !chan->split; tries++) {
        require(tries < 1000);
        atomic_bool started = false;
        require(cp_spin_trylock(&chan->lock));
        pthread_t thread = start_thread(contend, &started);
        wait_until(started);
        co_sleep(CO_MS(1));
        cp_spin_unlock(&chan->lock);
        join_thread(thread);
    }
}

CALLER_TEST(split, keeps_its_order_and_its_capacity) {
    for (int seed = 0; seed < 12; seed++) {
        uint64_t random = (uint64_t)seed;
        create(seed % 4 ? sizeof(int) : 0);
        for (unsigned lead = random_below(&random, 2 * CAPACITY); lead > 0; lead--) {
            send_next();
            receive_next();
        }
        split();
        for (int step = 0; step < 10 * CAPACITY; step++) {
            if (sent == received || (sent - received < CAPACITY && random_below(&random, 2)))
                send_next();
            else
                receive_next();
        }
        require(chan->split);
        int item;
        if (seed % 2) {
            while (co_chan_try_send(chan, &sent) == 0)
                sent++;
            require(sent - received == CAPACITY);
        }
        for (item = received; co_chan_try_recv(chan, &item) == 0; item = received)
            require(item == received++);
        require(received == sent && !chan->split);
        co_chan_free(chan);
    }
}

CALLER_TEST(split, a_close_refuses_senders_and_lets_receivers_drain) {
    create(sizeof(int));
    split();
    send_next();
    send_next();
    require(co_chan_recv(chan, NULL) == 0);
    received++;
    co_chan_close(chan);
    require(co_chan_send(chan, &sent) == -EPIPE);
    while (received < sent)
        receive_next();
    require(co_chan_recv(chan, NULL) == -EPIPE);
    co_chan_free(chan);
}

static void *select_int(void *from) {
    int item;
    co_case_t one = {.chan = from, .item = &item};
    require(co_chan_select(&one, 1) == 0 && one.result == 0);
    return as_pointer(item);
}

Test(split, a_receiver_that_finds_it_empty_is_woken) {
    static const co_fn_t receivers[] = {receive_int, select_int};
    for (size_t i = 0; i < COUNT_OF(receivers); i++) {
        create(sizeof(int));
        split();
        while (received < sent)
            receive_next();
        cr_assert(chan->split);
        struct call receiver;
        call_start(&receiver, receivers[i], chan);
        cr_expect(!receiver.done);
        send_next();
        expect_eq(call_finish(&receiver), received);
        co_chan_free(chan);
    }
}

Test(split, a_sender_that_finds_it_full_is_woken) {
    create(sizeof(int));
    split();
    while (sent - received < CAPACITY)
        send_next();
    cr_assert(chan->split);
    struct call sender;
    call_start(&sender, send_one, chan);
    cr_expect(!sender.done);
    while (received < sent)
        receive_next();
    expect_eq(call_finish(&sender), 0);
    expect_eq(as_number(receive_int(chan)), 1);
    co_chan_free(chan);
}

Test(split, select_sees_what_was_sent_meanwhile) {
    create(sizeof(int));
    split();
    while (received < sent)
        receive_next();
    send_next();
    cr_assert(chan->split);
    expect_eq(as_number(select_int(chan)), received);
    co_chan_free(chan);
}

/* As with a channel that serves as a semaphore. Returns how many pauses in a row were in vain. */
static unsigned use_alone(void) {
    create(sizeof(int));
    split();
    for (int i = 0; i < 1000; i++) {
        send_next();
        receive_next();
    }
    require(chan->split);
    unsigned misses = cp_split_of(chan)->ends[false].pauses.misses;
    co_chan_free(chan);
    return misses;
}

Test(split, a_caller_that_is_alone_learns_not_to_pause) {
    cr_expect_geq(use_alone(), 8);
}

Test(split, nobody_pauses_if_spinning_is_off) {
    setenv("COPOOL_SPIN_US", "0", 1);
    expect_eq(use_alone(), 0);
}

static enum { UNSET, SET, RUNG } alarm_state;

static void *sleep_and_ring(void *arg) {
    alarm_state = SET;
    co_sleep(CO_MS(1));
    alarm_state = RUNG;
    return arg;
}

TASK_TEST(split, a_task_that_never_waits_on_it_lets_timers_run) {
    enum { BATCH = 15, MOST_ITEMS = 1500 }; /* a millisecond has room for 100 */
    create(sizeof(int));
    split();
    for (int i = 0; i < scaled(5000); i++) /* so that a turn has its largest budget */
        co_sched_yield();
    co_task_t *sleeper = spawn_with((co_spawn_opts_t){0}, sleep_and_ring, NULL);
    while (alarm_state == UNSET)
        co_sched_yield();
    for (int most = received + MOST_ITEMS; alarm_state != RUNG;) {
        require(received < most);
        for (int i = 0; i < BATCH; i++)
            send_next();
        while (received < sent) {
            receive_next();
            for (int64_t end = co_now() + 10000; co_now() < end;)
                continue;
        }
    }
    result_of(sleeper);
    co_chan_free(chan);
}
