/* What must hold for every client library, used as it is from the tasks of one worker. */
#include "tests/clients/client.h"

static co_pool_t *pool;
static void *control;

static void *request(void *number) {
    void *connection = client_connect();
    require(connection);
    long answer = client_ask(connection, (int)as_number(number));
    client_close(connection);
    return as_pointer(answer);
}

/* The server can hold them all only if each has given the worker up. */
static void fifty_slow_requests_overlap_and_get_their_own_answers(void) {
    co_task_t *tasks[REQUESTS];
    for (int i = 0; i < REQUESTS; i++)
        tasks[i] = spawn_in(pool, request, as_pointer(i));
    wait_until(gate_waiting(control) == REQUESTS);
    gate_set(control, true);
    for (int i = 0; i < REQUESTS; i++)
        require(result_of(tasks[i]) == i * i);
}

static void a_reply_that_takes_over_a_second_arrives(void) {
    co_task_t *task = spawn_in(pool, request, as_pointer(7));
    wait_until(gate_waiting(control) == 1);
    require(co_sleep(CO_MS(1300)) == 0);
    gate_set(control, true);
    require(result_of(task) == 49);
}

static void a_cancel_cuts_a_stuck_call_short(void) {
    co_task_t *task = spawn_in(pool, request, as_pointer(8));
    wait_until(gate_waiting(control) == 1);
    co_cancel(task);
    require(result_of(task) == -1);
}

static void *request_with_deadline(void *unused) {
    void *connection = client_connect();
    require(connection);
    int64_t deadline = co_now() + CO_MS(200);
    co_set_deadline(deadline);
    require(client_ask(connection, 9) == -1);
    require(co_now() >= deadline);
    client_close(connection);
    return unused;
}

static void a_deadline_cuts_a_stuck_call_short(void) {
    result_of(spawn_in(pool, request_with_deadline, NULL));
}

static void check(const char *name, void (*body)(void)) {
    gate_set(control, false);
    body();
    gate_set(control, true);
    wait_until(gate_waiting(control) == 0);
    (void)fprintf(stderr, "ok: %s\n", name);
}

#define CHECK(body) check(#body, body)

void run_checks(void) {
    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    wait_until((control = client_connect()) != NULL);
    pool = pool_of(1);
    CHECK(a_reply_that_takes_over_a_second_arrives);
    CHECK(fifty_slow_requests_overlap_and_get_their_own_answers);
    CHECK(a_cancel_cuts_a_stuck_call_short);
    CHECK(a_deadline_cuts_a_stuck_call_short);
    co_pool_free(pool);
    client_close(control);
}
