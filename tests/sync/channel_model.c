/* Seeded programs of sends, receives, selects, closes, cancels and deadlines, one step at a time.
 * After each step the tasks that have returned, and their results, must be the model's. */
#include "tests/support/callers.h"

SUITE(channel_model);

enum { CHANNELS = 3, MOST_CASES = 3, MOST_CAPACITY = 3, STEPS = 60, PENDING = -1000 };

struct outcome {
    int index; /* of the case; an error; or PENDING */
    int result, item;
};

/* One task, which makes one call. */
struct operation {
    co_task_t *task;
    bool select, late;
    int count, item;
    int chan[MOST_CASES];
    bool send[MOST_CASES];
    struct outcome actual, expected;
};

static struct {
    co_chan_t *real;
    bool closed;
    int capacity, length, items[MOST_CAPACITY + 1];
} chans[CHANNELS];

static struct operation operations[STEPS];
static int started, seed;

static void *perform(void *arg) {
    struct operation *op = arg;
    int item = op->item, index = 0;
    co_case_t cases[MOST_CASES] = {{0}};
    for (int i = 0; i < op->count; i++)
        cases[i] = (co_case_t){.chan = chans[op->chan[i]].real, .send = op->send[i], .item = &item};
    if (op->select) {
        index = co_chan_select(cases, (size_t)op->count);
    } else {
        co_chan_t *chan = cases[0].chan;
        cases[0].result = op->send[0] ? co_chan_send(chan, &item) : co_chan_recv(chan, &item);
        if (cases[0].result && cases[0].result != -EPIPE)
            index = cases[0].result;
    }
    op->actual = (struct outcome){index, index < 0 ? 0 : cases[index].result, item};
    return NULL;
}

/* The oldest operation that waits to do that, with the case in *index. */
static struct operation *oldest_waiter(int chan, bool send, int *index) {
    for (struct operation *op = operations; op < operations + started; op++)
        for (*index = 0; op->expected.index == PENDING && *index < op->count; ++*index)
            if (op->chan[*index] == chan && op->send[*index] == send)
                return op;
    return NULL;
}

static bool is_ready(int chan, bool send) {
    return chans[chan].closed || oldest_waiter(chan, !send, &(int){0}) ||
           (send ? chans[chan].length < chans[chan].capacity : chans[chan].length > 0);
}

static void finish(struct operation *op, int index, int result) {
    op->expected.index = index;
    op->expected.result = result;
}

static void model_put(struct operation *op, int index) {
    int chan = op->chan[index];
    chans[chan].items[chans[chan].length++] = op->item;
    finish(op, index, 0);
}

static void model_take(struct operation *op, int index) {
    int chan = op->chan[index];
    op->expected.item = chans[chan].items[0];
    memmove(chans[chan].items, chans[chan].items + 1, sizeof(int) * MOST_CAPACITY);
    chans[chan].length--;
    finish(op, index, 0);
}

static void model_ready_case(struct operation *op, int index) {
    int chan = op->chan[index], peer_index;
    struct operation *peer = oldest_waiter(chan, !op->send[index], &peer_index);
    if (chans[chan].closed && (op->send[index] || !chans[chan].length)) {
        finish(op, index, -EPIPE);
    } else if (op->send[index]) {
        model_put(op, index);
        if (peer)
            model_take(peer, peer_index);
    } else {
        if (peer)
            model_put(peer, peer_index);
        model_take(op, index);
    }
}

/* Select may choose any ready case, so the model follows its choice. */
static void model_start(struct operation *op) {
    for (int i = 0; i < op->count; i++)
        if (is_ready(op->chan[i], op->send[i]) &&
            (op->expected.index == PENDING || i == op->actual.index))
            op->expected.index = i;
    if (op->expected.index != PENDING)
        model_ready_case(op, op->expected.index);
    else if (op->late)
        finish(op, -ETIMEDOUT, 0);
    started++;
}

static void let_tasks_run(void) {
    result_of(spawn_in(NULL, return_arg, NULL));
    for (int i = 0; i < 4; i++)
        co_sched_yield();
}

static void start_operation(uint64_t *random) {
    struct operation *op = &operations[started];
    *op = (struct operation){.select = random_below(random, 2), .item = started + 1};
    op->late = random_below(random, 5) == 0;
    op->count = op->select ? 1 + (int)random_below(random, MOST_CASES) : 1;
    int first = (int)random_below(random, CHANNELS);
    for (int i = 0; i < op->count; i++) {
        op->chan[i] = (first + i) % CHANNELS;
        op->send[i] = random_below(random, 2);
    }
    op->actual = op->expected = (struct outcome){PENDING, 0, op->item};
    co_spawn_opts_t opts = {.deadline = op->late, .share_stack = random_below(random, 2)};
    op->task = spawn_with(opts, perform, op);
    let_tasks_run();
    if (op->late)
        require(co_task_wait(op->task) == 0);
    model_start(op);
}

static void close_channel(int chan) {
    co_chan_close(chans[chan].real);
    chans[chan].closed = true;
    struct operation *op;
    for (int send = 0, index; send < 2; send++)
        while ((op = oldest_waiter(chan, send, &index)))
            finish(op, index, -EPIPE);
}

static void cancel(struct operation *op) {
    co_cancel(op->task);
    if (op->expected.index == PENDING)
        finish(op, -ECANCELED, 0);
}

static void compare_with_model(void) {
    let_tasks_run();
    for (struct operation *op = operations; op < operations + started; op++) {
        if (!memcmp(&op->actual, &op->expected, sizeof op->actual))
            continue;
        (void)fprintf(stderr, "seed %d, operation %d: case %d, %d, item %d; not %d, %d, %d\n", seed,
                      op->item, op->actual.index, op->actual.result, op->actual.item,
                      op->expected.index, op->expected.result, op->expected.item);
        abort();
    }
}

static void run_program(uint64_t random) {
    started = 0;
    memset(chans, 0, sizeof chans);
    for (int i = 0; i < CHANNELS; i++) {
        chans[i].capacity = (int)random_below(&random, MOST_CAPACITY + 1) * (i > 0);
        chans[i].real = int_chan((size_t)chans[i].capacity);
    }
    for (int step = 0; step < STEPS; step++) {
        unsigned choice = random_below(&random, 50);
        if (choice == 0)
            close_channel((int)random_below(&random, CHANNELS));
        else if (choice < 10 && started)
            cancel(&operations[started - 1 - (int)random_below(&random, (unsigned)started) / 4]);
        else
            start_operation(&random);
        compare_with_model();
    }
    for (int i = 0; i < CHANNELS; i++)
        close_channel(i);
    for (int i = 0; i < started; i++)
        result_of(operations[i].task);
    compare_with_model();
    for (int i = 0; i < CHANNELS; i++)
        co_chan_free(chans[i].real);
}

TASK_TEST(channel_model, random_programs_do_what_the_model_does) {
    for (seed = scaled(500); seed > 0; seed--)
        run_program((uint64_t)seed);
}
