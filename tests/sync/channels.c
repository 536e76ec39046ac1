/* Channels: order, capacity and close. */
#include "tests/support/callers.h"

SUITE(channels);

CALLER_TEST(channels, a_buffer_is_first_in_first_out_and_holds_exactly_its_capacity) {
    for (int capacity = 0; capacity < 10; capacity++) {
        co_chan_t *chan = int_chan((size_t)capacity);
        for (int lap = 0; lap < 3; lap++) {
            for (int i = 0; i < capacity; i++)
                expect_eq(i % 2 ? co_chan_send(chan, &i) : co_chan_try_send(chan, &i), 0);
            expect_eq(co_chan_try_send(chan, &lap), -EAGAIN);
            for (int i = 0; i < capacity; i++)
                expect_eq(as_number(receive_int(chan)), i);
            expect_eq(co_chan_try_recv(chan, &(int){0}), -EAGAIN);
        }
        co_chan_free(chan);
    }
}

Test(channels, a_rendezvous_holds_the_sender_until_the_item_is_taken) {
    co_chan_t *chan = int_chan(0);
    struct call sender;
    call_start(&sender, send_one, chan);
    settle();
    cr_expect_not(sender.done);
    int item = 0;
    expect_eq(co_chan_try_recv(chan, &item), 0);
    expect_eq(item, 1);
    expect_eq(call_finish(&sender), 0);
    co_chan_free(chan);
}

static co_chan_t *shared;

static void *send_number(void *number) {
    return as_pointer(co_chan_send(shared, &(int){(int)as_number(number)}));
}

Test(channels, blocked_senders_are_served_in_order_and_no_one_overtakes_them) {
    for (size_t capacity = 0; capacity < 4; capacity++) {
        shared = int_chan(capacity);
        struct call senders[8];
        for (int i = 0; i < 8; i++)
            call_start(&senders[i], send_number, as_pointer(i));
        for (int i = 0; i < 8; i++) {
            expect_eq(as_number(receive_int(shared)), i);
            if (i < 4)
                expect_eq(co_chan_try_send(shared, &i), -EAGAIN);
        }
        for (int i = 0; i < 8; i++)
            expect_eq(call_finish(&senders[i]), 0);
        co_chan_free(shared);
    }
}

Test(channels, blocked_receivers_are_served_in_order_and_no_one_overtakes_them) {
    for (size_t capacity = 0; capacity < 4; capacity++) {
        co_chan_t *chan = int_chan(capacity);
        struct call receivers[8];
        for (int i = 0; i < 8; i++)
            call_start(&receivers[i], receive_int, chan);
        for (int i = 0; i < 8; i++) {
            expect_eq(co_chan_try_send(chan, &i), 0);
            expect_eq(co_chan_try_recv(chan, &(int){0}), -EAGAIN);
        }
        for (int i = 0; i < 8; i++)
            expect_eq(call_finish(&receivers[i]), i);
        co_chan_free(chan);
    }
}

Test(channels, close_wakes_blocked_senders_and_receivers_drain_the_buffer) {
    shared = int_chan(2);
    struct call senders[4];
    for (int i = 0; i < 4; i++)
        call_start(&senders[i], send_number, as_pointer(i));
    co_chan_close(shared);
    co_chan_close(shared);
    expect_eq(as_number(receive_int(shared)), 0);
    expect_eq(as_number(send_one(shared)), -EPIPE);
    expect_eq(co_chan_try_send(shared, &(int){0}), -EPIPE);
    expect_eq(as_number(receive_int(shared)), 1);
    expect_eq(as_number(receive_int(shared)), -EPIPE);
    expect_eq(co_chan_try_recv(shared, &(int){0}), -EPIPE);
    for (int i = 0; i < 4; i++)
        expect_eq(call_finish(&senders[i]), i < 2 ? 0 : -EPIPE);
    co_chan_free(shared);
}

Test(channels, close_wakes_every_kind_of_receiver) {
    co_chan_t *chan = int_chan(1);
    pthread_t receivers[CALLER_KINDS];
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        receivers[kind] = start_caller(kind, receive_int, chan);
    co_sleep(CO_MS(10)); /* most are waiting by then; the result is the same if not */
    co_chan_close(chan);
    for (enum caller kind = 0; kind < CALLER_KINDS; kind++)
        expect_eq(join_thread(receivers[kind]), -EPIPE);
    co_chan_free(chan);
}

static unsigned char sent[70000], received[sizeof sent + 1];

static void *send_thrice(void *chan) {
    for (int i = 0; i < 3; i++)
        expect_eq(co_chan_send(chan, sent), 0);
    return NULL;
}

Test(channels, items_of_any_size_arrive_whole) {
    static const size_t sizes[] = {0, 1, 3, 4, 7, 8, 9, 16, 24, 63, 65, 4096, sizeof sent};
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (unsigned char)(i % 251 + 1);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2];
        co_chan_t *chan;
        cr_assert_eq(co_chan_create(&chan, size, i % 2), 0);
        struct call sender;
        call_start(&sender, send_thrice, chan);
        for (int round = 0; round < 3; round++) {
            memset(received, 0, sizeof received);
            expect_eq(co_chan_recv(chan, received), 0);
            cr_expect(!memcmp(sent, received, size) && !received[size], "%zu bytes", size);
        }
        call_finish(&sender);
        co_chan_free(chan);
    }
}

static void *send_sequence(void *kind) {
    for (int i = 0; i < scaled(2000); i++)
        require(co_chan_send(shared, &(int){i * CALLER_KINDS + (int)as_number(kind)}) == 0);
    return NULL;
}

static void *sum_in_order(void *arg) {
    (void)arg;
    int last[CALLER_KINDS] = {0};
    intptr_t sum = 0;
    for (int item; co_chan_recv(shared, &item) == 0; sum += item) {
        require(item >= last[item % CALLER_KINDS]);
        last[item % CALLER_KINDS] = item + 1;
    }
    return as_pointer(sum);
}

Test(channels, every_kind_of_caller_can_share_one) {
    for (size_t capacity = 0; capacity < 100; capacity = capacity * 32 + 1) {
        shared = int_chan(capacity);
        expect_numbers_pass(shared, send_sequence, sum_in_order, scaled(2000));
        co_chan_free(shared);
    }
}

/* Seeded runs of sends and receives, so that the buffer wraps at every level of filling. */
static void fill_and_drain(size_t size, unsigned capacity) {
    uint64_t random = size * capacity;
    unsigned char item[64], expected[64];
    unsigned in = 0, out = 0;
    co_chan_t *chan;
    require(co_chan_create(&chan, size, capacity) == 0);
    for (int run = 0; run < 100; run++) {
        for (unsigned left = random_below(&random, 2 * capacity); left && in - out < capacity;
             left--)
            require(co_chan_try_send(chan, memset(item, (int)(in++ % 255 + 1), size)) == 0);
        for (unsigned left = random_below(&random, capacity); left && out < in; left--) {
            require(co_chan_try_recv(chan, item) == 0);
            require(!memcmp(item, memset(expected, (int)(out++ % 255 + 1), size), size));
        }
    }
    cr_expect_gt(out, capacity);
    co_chan_free(chan);
}

Test(channels, a_send_leaves_the_items_in_the_buffer_whole) {
    static const size_t sizes[] = {1, 8, 24, 64};
    static const unsigned capacities[] = {2, 63, 64, 65, 200};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (size_t j = 0; j < COUNT_OF(capacities); j++)
            fill_and_drain(sizes[i], capacities[j]);
}
