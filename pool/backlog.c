#include "pool/backlog.h"

#include "runtime/memory.h"

enum { FIRST_CAPACITY = 256 };

static struct co_task **slot(struct cp_deque *deque, size_t index) {
    return &deque->slots[index & (deque->capacity - 1)];
}

static void move_to(struct cp_deque *deque, struct co_task **slots, size_t capacity) {
    struct co_task **old = deque->slots;
    size_t old_capacity = deque->capacity;
    cp_spin_lock(&deque->lock);
    for (size_t i = cp_peek(&deque->head); capacity && i != cp_peek(&deque->tail); i++)
        slots[i & (capacity - 1)] = *slot(deque, i);
    deque->slots = slots;
    deque->capacity = capacity;
    cp_spin_unlock(&deque->lock);
    cp_free(old, old_capacity * sizeof(void *));
}

bool cp_deque_grow(struct cp_deque *deque) {
    size_t capacity = deque->capacity ? 2 * deque->capacity : FIRST_CAPACITY;
    struct co_task **slots = cp_alloc(capacity * sizeof(void *));
    if (slots)
        move_to(deque, slots, capacity);
    return slots;
}

void cp_deque_shrink(struct cp_deque *deque, size_t keep) {
    if (deque->capacity > keep && !cp_deque_size(deque))
        move_to(deque, NULL, 0);
}

/* Turns the newest batch round, so that its first task is on top. */
void cp_deque_settle(struct cp_deque *deque) {
    size_t size = cp_deque_size(deque);
    size_t count = CP_MIN(deque->fresh, size);
    size_t low = cp_peek(&deque->tail) - count;
    for (size_t i = 0; i < count / 2; i++) {
        struct co_task *task = *slot(deque, low + i);
        *slot(deque, low + i) = *slot(deque, low + count - 1 - i);
        *slot(deque, low + count - 1 - i) = task;
    }
    deque->buried = count < size;
    deque->fresh = 0;
}

size_t cp_deque_steal(struct cp_deque *deque, struct co_task **loot, size_t most) {
    /* The holder may have lost its CPU, and a thief can look again later. */
    for (unsigned round = 0; !cp_spin_trylock(&deque->lock); cp_backoff(&round))
        if (round > CP_LONG_PAUSE)
            return 0;
    size_t head = cp_peek(&deque->head);
    size_t size = atomic_load_explicit(&deque->tail, memory_order_acquire) - head;
    size_t count = CP_MIN((size + 1) / 2, most);
    cp_chaos_point();
    for (size_t i = 0; i < count; i++)
        loot[i] = *slot(deque, head + i);
    atomic_store_explicit(&deque->head, head + count, memory_order_release);
    cp_spin_unlock(&deque->lock);
    return count;
}

void cp_lane_init(struct cp_lane *lane) {
    cp_queue_init(&lane->in);
    cp_queue_init(&lane->out);
}

size_t cp_lane_take(struct cp_lane *lane, struct co_task **tasks, size_t most, bool fetch) {
    size_t count = 0;
    cp_spin_lock(&lane->lock);
    for (bool spliced = !fetch; count < most;) {
        struct co_task *task = cp_lane_pop(lane);
        if (task) {
            tasks[count++] = task;
        } else if (!spliced) {
            cp_queue_splice(&lane->out, &lane->in);
            spliced = true;
        } else {
            break;
        }
    }
    cp_lane_unlock(lane, count);
    return count;
}
