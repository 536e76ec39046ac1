/* A timer wheel for one thread. It reads no clock: callers pass the time. */
#ifndef CP_RUNTIME_TIMER_H
#define CP_RUNTIME_TIMER_H

#include "runtime/base.h"

enum { CP_WHEEL_LEVELS = 2, CP_WHEEL_SLOTS = 4096 };

struct cp_timer {
    struct cp_timer *next;
    struct cp_timer **link; /* what points to this timer; NULL while it is not armed */
    int64_t when;
};

struct cp_wheel_level {
    uint64_t used_words;                    /* a bit for each word of `used` that is not 0 */
    uint64_t used[CP_WHEEL_SLOTS / 64];     /* a bit for each slot that holds a timer */
    struct cp_timer *slots[CP_WHEEL_SLOTS]; /* meaningful only where `used` says so */
};

struct cp_wheel {
    int64_t tick; /* every timer before this tick has fired */
    int64_t warm_until;
    size_t armed;
    struct cp_wheel_level levels[CP_WHEEL_LEVELS];
};

void cp_wheel_init(struct cp_wheel *wheel, int64_t now);
void cp_wheel_add(struct cp_wheel *wheel, struct cp_timer *timer, int64_t when);
/* `timer` is armed. */
void cp_wheel_remove(struct cp_wheel *wheel, struct cp_timer *timer);
/* When cp_wheel_expire next has work, or CO_NEVER. */
int64_t cp_wheel_next(const struct cp_wheel *wheel);
/* Disarms and fires each timer that is due: never early, and due at most 66 us after its time.
 * `fire` must not add or remove timers. */
void cp_wheel_expire(struct cp_wheel *wheel, int64_t now, void (*fire)(struct cp_timer *));

#endif
