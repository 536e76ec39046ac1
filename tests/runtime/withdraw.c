/* Releasing or resetting a coroutine that waits withdraws its wait. */
#include "tests/support/callers.h"

SUITE(withdraw);

static void *nap_and_trace(void *letter) {
    co_poll(co_get_epoll_ct(), NULL, 0, 2);
    return trace_arg(letter);
}

Test(withdraw, a_released_sleeper_never_runs_again) {
    co_release(start_coroutine(nap_and_trace, as_pointer('x')));
    struct call later;
    call_start(&later, nap_and_trace, as_pointer('y'));
    call_finish(&later);
    expect_trace("y");
}

Test(withdraw, a_reset_sleeper_runs_only_when_resumed) {
    stCoRoutine_t *co = start_coroutine(nap_and_trace, as_pointer('x'));
    co_reset(co);
    co_sleep(CO_MS(5));
    trace('-');
    co_resume(co);
    wait_until(strchr(traced(), 'x'));
    expect_trace("-x");
    co_release(co);
}

Test(withdraw, a_released_receiver_takes_no_item) {
    co_chan_t *chan = int_chan(0);
    co_release(start_coroutine(receive_int, chan));
    expect_eq(co_chan_try_send(chan, &(int){1}), -EAGAIN);
    co_chan_free(chan);
}

Test(withdraw, a_released_sender_leaves_no_item) {
    co_chan_t *chan = int_chan(0);
    co_release(start_coroutine(send_one, chan));
    expect_eq(co_chan_try_recv(chan, &(int){0}), -EAGAIN);
    co_chan_free(chan);
}

static void *select_on_both(void *arg) {
    co_chan_t **chans = arg;
    int item;
    co_case_t cases[] = {{.chan = chans[0], .item = &item}, {.chan = chans[1], .item = &item}};
    return as_pointer(co_chan_select(cases, 2));
}

Test(withdraw, a_released_select_leaves_every_channel) {
    co_chan_t *chans[] = {int_chan(0), int_chan(0)};
    for (int woken = 0; woken < 2; woken++) {
        stCoRoutine_t *co = start_coroutine(select_on_both, chans);
        if (woken)
            expect_eq(co_chan_try_send(chans[0], &(int){1}), 0);
        co_release(co);
        expect_eq(co_chan_try_send(chans[0], &(int){1}), -EAGAIN);
        expect_eq(co_chan_try_send(chans[1], &(int){1}), -EAGAIN);
    }
    co_chan_free(chans[0]);
    co_chan_free(chans[1]);
}

/* Two wait for `object`. `hand_over` wakes the first, which is released before it can run. */
static void expect_the_second_to_get_it(co_fn_t wait, void (*hand_over)(void *), void *object) {
    stCoRoutine_t *first = start_coroutine(wait, object);
    struct call second;
    call_start(&second, wait, object);
    hand_over(object);
    co_release(first);
    settle();
    cr_assert(second.done);
    expect_eq(call_finish(&second), 0);
}

static void post_one(void *sem) {
    co_sem_post(sem, 1);
}

Test(withdraw, a_unit_given_to_a_released_waiter_goes_to_the_next) {
    expect_the_second_to_get_it(wait_on_sem, post_one, &(co_sem_t){0});
}

static void unlock_late(void *mutex) {
    co_sleep(CO_MS(3)); /* long enough for a hand-off */
    co_mutex_unlock(mutex);
}

Test(withdraw, a_mutex_outlives_a_waiter_that_is_woken_and_then_released) {
    co_mutex_t mutex = {0};
    co_mutex_lock(&mutex);
    expect_the_second_to_get_it(lock_and_unlock, unlock_late, &mutex);
    cr_expect(co_mutex_trylock(&mutex));
}

static void *pass_as_writer(void *lock) {
    co_rwlock_wrlock(lock);
    co_rwlock_unlock(lock);
    return NULL;
}

static void *pass_as_reader(void *lock) {
    co_rwlock_rdlock(lock);
    co_rwlock_unlock(lock);
    return NULL;
}

Test(withdraw, readers_behind_a_released_writer_get_in) {
    co_rwlock_t lock = {0};
    co_rwlock_rdlock(&lock);
    stCoRoutine_t *writer = start_coroutine(pass_as_writer, &lock);
    struct call reader;
    call_start(&reader, pass_as_reader, &lock);
    co_release(writer);
    settle();
    cr_expect(reader.done);
    co_rwlock_unlock(&lock);
    call_finish(&reader);
}

static void unlock_rwlock(void *lock) {
    co_rwlock_unlock(lock);
}

Test(withdraw, an_rwlock_outlives_a_waiter_that_is_woken_and_then_released) {
    co_rwlock_t lock = {0};
    co_rwlock_wrlock(&lock);
    expect_the_second_to_get_it(pass_as_writer, unlock_rwlock, &lock);
}

static co_cond_t cond;
static atomic_bool stop;

static void *signal_until_stopped(void *arg) {
    while (!stop)
        co_cond_signal(&cond);
    return arg;
}

static void *wait_and_count(void *counter) {
    co_cond_timedwait(&cond, 0);
    return count_up(counter);
}

Test(withdraw, release_may_race_with_a_wake_from_another_thread) {
    atomic_int continued = 0;
    pthread_t signaller = start_thread(signal_until_stopped, NULL);
    for (int i = scaled(5000); i > 0; i--)
        co_release(start_coroutine(wait_and_count, &continued));
    stop = true;
    join_thread(signaller);
    settle();
    expect_eq(continued, 0);
}
