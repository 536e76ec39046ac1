/* Drives the timer wheel with a fake clock. */
#include "runtime/timer.h"
#include "tests/support/helpers.h"

#include <limits.h>

enum { TIMERS = 300, MOST_LATE = 66000 };

static struct cp_wheel wheel;
static struct cp_timer timers[TIMERS];
static int64_t due[TIMERS]; /* 0 while not armed */
static int64_t now;

static void restart(int64_t time) {
    memset(timers, 0, sizeof timers);
    memset(due, 0, sizeof due);
    now = time;
    cp_wheel_init(&wheel, now);
}

static void arm(size_t i, int64_t when) {
    due[i] = when;
    cp_wheel_add(&wheel, &timers[i], when);
}

static void fire(struct cp_timer *timer) {
    int64_t *when = &due[timer - timers];
    require(*when != 0 && *when <= now && !timer->link);
    *when = 0;
}

/* Nothing is overdue afterwards, and a loop that sleeps as the wheel says will not be late. */
static void advance_to(int64_t time) {
    now = time;
    cp_wheel_expire(&wheel, now, fire);
    int64_t next = cp_wheel_next(&wheel);
    require(next > now);
    for (size_t i = 0; i < TIMERS; i++)
        require(!due[i] || (now - MOST_LATE < due[i] && next - MOST_LATE <= due[i]));
}

static void long_timeouts_fire_on_time_with_few_wake_ups(int64_t start) {
    static const int timeouts_ms[] = {1, 59000, 61000, 3600000, INT_MAX};
    for (size_t i = 0; i < COUNT_OF(timeouts_ms); i++) {
        restart(start);
        int64_t when = start + CO_MS(timeouts_ms[i]);
        arm(0, when);
        for (int wake_ups = 0; due[0]; wake_ups++) {
            require(wake_ups < 4 + timeouts_ms[i] / 500000);
            advance_to(cp_wheel_next(&wheel));
        }
        require(now - when <= MOST_LATE && cp_wheel_next(&wheel) == CO_NEVER);
    }
}

static void extreme_times_neither_wrap_nor_get_lost(void) {
    restart(AN_HOUR);
    arm(0, CO_NEVER - 1);
    arm(1, 1);
    arm(2, -AN_HOUR);
    advance_to(now + MOST_LATE);
    advance_to(now + 100000 * AN_HOUR);
    require(due[0] && !due[1] && !due[2]);
}

/* From nanoseconds to days, each order of magnitude as likely as another. */
static int64_t random_span(uint64_t *random, unsigned most_bits) {
    int64_t digits = 1 + random_below(random, 1000);
    return digits << random_below(random, most_bits);
}

static void random_programs_keep_time(uint64_t random) {
    restart(random_span(&random, 45));
    unsigned pace = 10 + random_below(&random, 30);
    for (int step = 0; step < 2000; step++) {
        size_t i = random_below(&random, TIMERS);
        unsigned choice = random_below(&random, 8);
        if (choice == 0) {
            advance_to(now + random_span(&random, pace));
        } else if (choice == 1 && cp_wheel_next(&wheel) != CO_NEVER) {
            advance_to(CP_MAX(now, cp_wheel_next(&wheel)));
        } else if (due[i]) {
            cp_wheel_remove(&wheel, &timers[i]);
            due[i] = 0;
        } else {
            arm(i, now + random_span(&random, 38));
        }
    }
}

int main(void) {
    for (int64_t start = 1; start < 100000 * AN_HOUR; start *= 7)
        long_timeouts_fire_on_time_with_few_wake_ups(start);
    extreme_times_neither_wrap_nor_get_lost();
    for (int seed = scaled(200); seed > 0; seed--)
        random_programs_keep_time((uint64_t)seed);
    return 0;
}
