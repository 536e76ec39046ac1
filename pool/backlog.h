/* The two shapes of queue in which a worker's unstarted tasks wait, open to thieves. */
#ifndef CP_POOL_BACKLOG_H
#define CP_POOL_BACKLOG_H

#include "pool/task.h"

/* The worker's own tasks. It starts the newest batch first, and a batch in the order it was
 * spawned; thieves take from the other end.
 *
 *   the owner, with no lock   pushes
 *   the owner, under `lock`   pops, reorders and grows
 *   a thief, under `lock`     moves `head` up */
struct cp_deque {
    struct cp_spinlock lock;
    atomic_size_t head, tail;
    struct co_task **slots;
    size_t capacity;       /* 0, or a power of two */
    size_t fresh;          /* pushes since the last pop */
    bool open;             /* the pool has other workers */
    bool buried;           /* a newer batch lies on an older one */
    atomic_uint emptyings; /* tells a thief whether it still sees the same backlog */
};

/* Tasks from other threads, first in, first out. Anyone posts; takers hold `lock`. */
struct cp_lane {
    _Alignas(2 * CP_CACHE_LINE) struct cp_queue in;
    _Atomic uint64_t posted; /* counted before the task is linked */
    _Alignas(2 * CP_CACHE_LINE) struct cp_spinlock lock;
    struct cp_queue out;
    _Atomic uint64_t taken;
};

static inline size_t cp_deque_size(struct cp_deque *deque) {
    size_t head = cp_peek(&deque->head);
    ptrdiff_t size = (ptrdiff_t)(cp_peek(&deque->tail) - head);
    return size > 0 ? (size_t)size : 0;
}

/* Returns false if there is no memory. */
bool cp_deque_grow(struct cp_deque *deque);
/* Gives back the room that a burst took, once the deque is empty. */
void cp_deque_shrink(struct cp_deque *deque, size_t keep);

CP_INLINE bool cp_deque_has_room(struct cp_deque *deque) {
    /* The acquire pairs with a thief's release: it has read the slots that we now reuse. */
    size_t head = atomic_load_explicit(&deque->head, memory_order_acquire);
    return cp_peek(&deque->tail) - head < deque->capacity;
}

CP_INLINE void cp_deque_push(struct cp_deque *deque, struct co_task *task) {
    size_t tail = cp_peek(&deque->tail);
    deque->slots[tail & (deque->capacity - 1)] = task;
    deque->fresh++;
    atomic_store_explicit(&deque->tail, tail + 1, memory_order_release);
}

void cp_deque_settle(struct cp_deque *deque);

/* Locks the deque if it has a task. */
CP_INLINE bool cp_deque_lock_to_pop(struct cp_deque *deque) {
    size_t tail = cp_peek(&deque->tail);
    if (tail == cp_peek(&deque->head))
        return false;
    if (deque->open) {
        cp_spin_lock(&deque->lock);
        if (CP_UNLIKELY(tail == cp_peek(&deque->head))) {
            cp_spin_unlock(&deque->lock);
            return false;
        }
    }
    if (CP_UNLIKELY(deque->fresh))
        cp_deque_settle(deque);
    return true;
}

CP_INLINE void cp_deque_popped(struct cp_deque *deque) {
    if (cp_peek(&deque->tail) == cp_peek(&deque->head))
        cp_count(&deque->emptyings, 1);
    cp_spin_unlock(&deque->lock);
}

/* The next task, or with `oldest` the one that a thief would take. NULL if there is none. */
CP_INLINE struct co_task *cp_deque_pop(struct cp_deque *deque, bool oldest) {
    if (!cp_deque_lock_to_pop(deque))
        return NULL;
    size_t index = oldest ? cp_peek(&deque->head) : cp_peek(&deque->tail) - 1;
    struct co_task *task = deque->slots[index & (deque->capacity - 1)];
    cp_poke(oldest ? &deque->head : &deque->tail, index + oldest);
    cp_deque_popped(deque);
    return task;
}

/* The next task, if it has no options and the function and group of `last`. */
CP_INLINE struct co_task *cp_deque_pop_sibling(struct cp_deque *deque, const struct co_task *last) {
    if (!cp_deque_lock_to_pop(deque))
        return NULL;
    size_t index = cp_peek(&deque->tail) - 1;
    struct co_task *task = deque->slots[index & (deque->capacity - 1)];
    bool sibling = task->fn == last->fn && task->group == last->group && !task->has_extras &&
                   !task->share_stack;
    if (sibling)
        cp_poke(&deque->tail, index);
    cp_deque_popped(deque);
    return sibling ? task : NULL;
}

/* Moves half the tasks, rounded up, and at most `most`, into `loot`. Returns how many. */
size_t cp_deque_steal(struct cp_deque *deque, struct co_task **loot, size_t most);

void cp_lane_init(struct cp_lane *lane);

static inline uint64_t cp_lane_size(struct cp_lane *lane) {
    uint64_t taken = atomic_load_explicit(&lane->taken, memory_order_acquire);
    return cp_peek(&lane->posted) - taken;
}

/* Returns whether the task is the first since the last were taken. */
static inline bool cp_lane_post(struct cp_lane *lane, struct co_task *task) {
    task->message.ahead = cp_record_ahead(&cp_thread.records);
    atomic_fetch_add(&lane->posted, 1);
    cp_chaos_point();
    return cp_message_enqueue(&lane->in, &task->message);
}

/* Takes up to `most` tasks; with `fetch`, from the senders' end too. It may find none while a
 * sender is half way through. */
size_t cp_lane_take(struct cp_lane *lane, struct co_task **tasks, size_t most, bool fetch);

#endif
