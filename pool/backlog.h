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

CP_INLINE bool cp_deque_empty(struct cp_deque *deque) {
    return cp_peek(&deque->tail) == cp_peek(&deque->head);
}

/* Hold the lock. Takes out the newest task, or the oldest, and unlocks. */
CP_INLINE void cp_deque_drop(struct cp_deque *deque, bool oldest) {
    size_t head = cp_peek(&deque->head), tail = cp_peek(&deque->tail);
    cp_poke(oldest ? &deque->head : &deque->tail, oldest ? head + 1 : tail - 1);
    if (CP_UNLIKELY(tail - head == 1))
        cp_count(&deque->emptyings, 1);
    cp_spin_unlock(&deque->lock);
}

/* Hold the lock. NULL if it is empty. */
CP_INLINE struct co_task *cp_deque_peek(struct cp_deque *deque, bool oldest) {
    size_t head = cp_peek(&deque->head), tail = cp_peek(&deque->tail);
    return head == tail ? NULL : deque->slots[(oldest ? head : tail - 1) & (deque->capacity - 1)];
}

/* The next task, or with `oldest` the one that a thief would take. NULL if there is none. */
CP_INLINE struct co_task *cp_deque_pop(struct cp_deque *deque, bool oldest) {
    if (cp_deque_empty(deque))
        return NULL;
    if (deque->open)
        cp_spin_lock(&deque->lock);
    if (CP_UNLIKELY(deque->fresh))
        cp_deque_settle(deque);
    struct co_task *task = cp_deque_peek(deque, oldest);
    if (CP_LIKELY(task))
        cp_deque_drop(deque, oldest);
    else
        cp_spin_unlock(&deque->lock);
    return task;
}

/* The next task, if it is a sibling of `last` and can be had without a call. */
CP_INLINE struct co_task *cp_deque_pop_sibling(struct cp_deque *deque, const struct co_task *last) {
    if (CP_UNLIKELY(deque->fresh) || (deque->open && CP_UNLIKELY(!cp_spin_trylock(&deque->lock))))
        return NULL;
    struct co_task *task = cp_deque_peek(deque, false);
    if (CP_LIKELY(task && cp_task_is_sibling(task, last))) {
        cp_deque_drop(deque, false);
        return task;
    }
    cp_spin_unlock(&deque->lock);
    return NULL;
}

/* Moves half the tasks, rounded up, and at most `most`, into `loot`. Returns how many: none if
 * the deque stays locked. */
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

/* The next task of those fetched already, or NULL. Hold the lock, and then call cp_lane_unlock. */
CP_INLINE struct co_task *cp_lane_pop(struct cp_lane *lane) {
    struct cp_message *message = cp_message_dequeue(&lane->out);
    if (!message)
        return NULL;
    cp_prefetch_to_write(message->ahead);
    return caa_container_of(message, struct co_task, message);
}

CP_INLINE void cp_lane_unlock(struct cp_lane *lane, size_t popped) {
    atomic_store_explicit(&lane->taken, cp_peek(&lane->taken) + popped, memory_order_release);
    cp_spin_unlock(&lane->lock);
}

/* The next of the fetched tasks, if it is a sibling of `last`. */
CP_INLINE struct co_task *cp_lane_pop_sibling(struct cp_lane *lane, const struct co_task *last) {
    cp_spin_lock(&lane->lock);
    struct cp_message *first = cp_message_peek(&lane->out);
    bool sibling =
        first && cp_task_is_sibling(caa_container_of(first, struct co_task, message), last);
    struct co_task *task = sibling ? cp_lane_pop(lane) : NULL;
    cp_lane_unlock(lane, task != NULL);
    return task;
}

/* Takes up to `most` tasks; with `fetch`, from the senders' end too. It may find none while a
 * sender is half way through. */
size_t cp_lane_take(struct cp_lane *lane, struct co_task **tasks, size_t most, bool fetch);

#endif
