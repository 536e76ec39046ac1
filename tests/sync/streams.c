/* Items that are copied outside the channel's lock: large ones, and those of a split channel. */
#include "tests/support/callers.h"

SUITE(streams);

enum { WORDS = 1024 };

struct item {
    int words[WORDS];
};

static co_chan_t *shared;
static int words, items_each, same_way; /* the last: how many calls in a row are of one kind */

static int transfer(bool send, struct item *item, int number) {
    int way = number / same_way;
    co_case_t one = {.chan = shared, .send = send, .item = item};
    if (way % 3 == 0)
        return co_chan_select(&one, 1) == 0 ? one.result : -EINVAL;
    int result = -EAGAIN;
    if (way % 3 == 1)
        result = send ? co_chan_try_send(shared, item) : co_chan_try_recv(shared, item);
    if (result == -EAGAIN)
        result = send ? co_chan_send(shared, item) : co_chan_recv(shared, item);
    return result;
}

static void *send_sequence(void *kind) {
    struct item item;
    for (int i = 0; i < items_each; i++) {
        for (int word = 0; word < words; word++)
            item.words[word] = i * CALLER_KINDS + (int)as_number(kind);
        require(transfer(true, &item, i) == 0);
    }
    return NULL;
}

static void *sum_in_order(void *arg) {
    (void)arg;
    struct item item;
    int last[CALLER_KINDS] = {0};
    intptr_t sum = 0;
    for (int i = 0; transfer(false, &item, i) == 0; i++) {
        int number = item.words[0];
        require(!memcmp(item.words, item.words + 1, (size_t)(words - 1) * sizeof number));
        require(number >= last[number % CALLER_KINDS]);
        last[number % CALLER_KINDS] = number + 1;
        sum += number;
    }
    return as_pointer(sum);
}

static void expect_sequences_pass(size_t capacity) {
    cr_assert_eq(co_chan_create(&shared, (size_t)words * sizeof(int), capacity), 0);
    expect_numbers_pass(shared, send_sequence, sum_in_order, items_each);
    co_chan_free(shared);
}

Test(streams, large_items_arrive_once_whole_and_in_order_between_every_kind_of_caller) {
    static const size_t capacities[] = {0, 1, 2, 3, 64};
    words = WORDS, items_each = scaled(1000), same_way = 1;
    for (size_t i = 0; i < COUNT_OF(capacities); i++)
        expect_sequences_pass(capacities[i]);
}

Test(streams, so_do_small_ones_through_a_long_buffer) {
    static const size_t capacities[] = {64, 101, 4096};
    items_each = 3000 + scaled(6000), same_way = 1000;
    for (words = 2; words <= 25; words += 23)
        for (size_t i = 0; i < COUNT_OF(capacities); i++)
            expect_sequences_pass(capacities[i]);
}

static void *send_number(void *number) {
    struct item item = {.words = {[WORDS - 1] = (int)as_number(number)}};
    return as_pointer(co_chan_send(shared, &item));
}

Test(streams, a_dropped_item_makes_room_for_a_blocked_sender) {
    cr_assert_eq(co_chan_create(&shared, sizeof(struct item), 1), 0);
    expect_eq(as_number(send_number(as_pointer(1))), 0);
    struct call sender;
    call_start(&sender, send_number, as_pointer(2));
    expect_eq(co_chan_recv(shared, NULL), 0);
    expect_eq(call_finish(&sender), 0);
    struct item item;
    expect_eq(co_chan_try_recv(shared, &item), 0);
    expect_eq(item.words[WORDS - 1], 2);
    co_chan_free(shared);
}
