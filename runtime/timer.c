/* Level 0 has a slot for each of the next 4096 ticks of 65.5 us. Level 1 has one for each block of
 * 2048 ticks, and hands a block down when the one before it begins. A timer beyond its nine minutes
 * waits in the last slot and is placed again from there. */
#include "runtime/timer.h"

#include <string.h>

enum { TICK_BITS = 16, BLOCK_BITS = 11, MASK = CP_WHEEL_SLOTS - 1 };
enum { WARM_SLOTS = 8, WARM_FROM = 4096 };

#define NO_TICK (CO_NEVER >> TICK_BITS)

static uint64_t bit(size_t index) {
    return UINT64_C(1) << index % 64;
}

static bool slot_used(const struct cp_wheel_level *level, size_t slot) {
    return level->used[slot / 64] & bit(slot);
}

static void slot_emptied(struct cp_wheel_level *level, size_t slot) {
    if (!(level->used[slot / 64] &= ~bit(slot)))
        level->used_words &= ~bit(slot / 64);
}

static void slot_push(struct cp_wheel_level *level, size_t slot, struct cp_timer *timer) {
    timer->next = slot_used(level, slot) ? level->slots[slot] : NULL;
    if (timer->next)
        timer->next->link = &timer->next;
    timer->link = &level->slots[slot];
    level->slots[slot] = timer;
    level->used[slot / 64] |= bit(slot);
    level->used_words |= bit(slot / 64);
}

/* Empties the slot. Returns its timers, oldest first. */
static struct cp_timer *slot_take(struct cp_wheel_level *level, size_t slot) {
    if (!slot_used(level, slot))
        return NULL;
    slot_emptied(level, slot);
    struct cp_timer *oldest = NULL;
    for (struct cp_timer *timer = level->slots[slot], *next; timer; timer = next) {
        next = timer->next;
        timer->next = oldest;
        oldest = timer;
    }
    return oldest;
}

/* The first position from `from` on whose slot is used. The level is not empty. */
static int64_t next_used(const struct cp_wheel_level *level, int64_t from) {
    size_t start = (size_t)from & MASK;
    size_t word = start / 64;
    uint64_t bits = level->used[word] & ~(bit(start) - 1);
    if (!bits) {
        uint64_t later = level->used_words & ~(bit(word) | (bit(word) - 1));
        word = (size_t)__builtin_ctzll(later ? later : level->used_words);
        bits = level->used[word];
    }
    return from + (int64_t)((word * 64 + (size_t)__builtin_ctzll(bits) - start) & MASK);
}

static int64_t next_tick(const struct cp_wheel *wheel) {
    int64_t tick = NO_TICK;
    if (wheel->levels[0].used_words)
        tick = next_used(&wheel->levels[0], wheel->tick);
    if (wheel->levels[1].used_words) {
        int64_t block = next_used(&wheel->levels[1], (wheel->tick >> BLOCK_BITS) + 1);
        tick = CP_MIN(tick, (block - 1) << BLOCK_BITS);
    }
    return tick;
}

static void place(struct cp_wheel *wheel, struct cp_timer *timer) {
    int64_t tick = timer->when > 0 ? ((timer->when - 1) >> TICK_BITS) + 1 : 0;
    tick = CP_MAX(tick, wheel->tick);
    if (tick - wheel->tick < CP_WHEEL_SLOTS) {
        slot_push(&wheel->levels[0], (size_t)tick & MASK, timer);
    } else {
        int64_t block = CP_MIN(tick >> BLOCK_BITS, (wheel->tick >> BLOCK_BITS) + MASK);
        slot_push(&wheel->levels[1], (size_t)block & MASK, timer);
    }
}

/* Among very many timers each step along a list misses the cache. Walking the next few lists side
 * by side lets those misses overlap. */
static void warm_up(struct cp_wheel *wheel) {
    const struct cp_wheel_level *level = &wheel->levels[0];
    const struct cp_timer *cursors[WARM_SLOTS];
    for (size_t i = 0; i < WARM_SLOTS; i++) {
        size_t slot = ((size_t)wheel->tick + i) & MASK;
        cursors[i] = slot_used(level, slot) ? level->slots[slot] : NULL;
    }
    for (bool more = true; more;) {
        more = false;
        for (size_t i = 0; i < WARM_SLOTS; i++) {
            if (cursors[i]) {
                __builtin_prefetch((const char *)cursors[i] -
                                   CP_CACHE_LINE); /* its owner's state */
                cursors[i] = *(struct cp_timer *const volatile *)&cursors[i]->next;
                more = true;
            }
        }
    }
    wheel->warm_until = wheel->tick + WARM_SLOTS;
}

void cp_wheel_init(struct cp_wheel *wheel, int64_t now) {
    wheel->tick = now >> TICK_BITS;
    wheel->warm_until = 0;
    wheel->armed = 0;
    for (int i = 0; i < CP_WHEEL_LEVELS; i++)
        memset(&wheel->levels[i], 0, offsetof(struct cp_wheel_level, slots));
}

void cp_wheel_add(struct cp_wheel *wheel, struct cp_timer *timer, int64_t when) {
    timer->when = when;
    wheel->armed++;
    place(wheel, timer);
}

void cp_wheel_remove(struct cp_wheel *wheel, struct cp_timer *timer) {
    struct cp_timer **link = timer->link;
    timer->link = NULL;
    wheel->armed--;
    if ((*link = timer->next)) {
        timer->next->link = link;
        return;
    }
    for (int i = 0; i < CP_WHEEL_LEVELS; i++) {
        size_t slot = ((uintptr_t)link - (uintptr_t)wheel->levels[i].slots) / sizeof(void *);
        if (slot < CP_WHEEL_SLOTS)
            slot_emptied(&wheel->levels[i], slot);
    }
}

int64_t cp_wheel_next(const struct cp_wheel *wheel) {
    return wheel->armed ? next_tick(wheel) << TICK_BITS : CO_NEVER;
}

void cp_wheel_expire(struct cp_wheel *wheel, int64_t now, void (*fire)(struct cp_timer *)) {
    int64_t last = now >> TICK_BITS;
    for (int64_t tick; wheel->armed && (tick = next_tick(wheel)) <= last;) {
        wheel->tick = tick;
        struct cp_timer *timer =
            slot_take(&wheel->levels[1], ((size_t)(tick >> BLOCK_BITS) + 1) & MASK);
        for (struct cp_timer *next; timer; timer = next) {
            next = timer->next;
            place(wheel, timer);
        }
        if (wheel->armed > WARM_FROM && tick >= wheel->warm_until)
            warm_up(wheel);
        timer = slot_take(&wheel->levels[0], (size_t)tick & MASK);
        for (struct cp_timer *next; timer; timer = next) {
            next = timer->next;
            timer->link = NULL;
            wheel->armed--;
            fire(timer);
        }
    }
    wheel->tick = CP_MAX(wheel->tick, last + 1);
}
