/* Queues of messages between threads: liburcu's wfcq, with only its non-blocking calls. Any thread
 * may enqueue; one at a time may splice or dequeue. While a sender is half way through, a queue is
 * not empty and yet gives nothing: its reader must look again rather than sleep. */
#ifndef CP_RUNTIME_QUEUE_H
#define CP_RUNTIME_QUEUE_H

#include "runtime/annotate.h"
#include "runtime/base.h"

#include <urcu/wfcqueue.h>

struct cp_env;

/* `deliver` runs on the receiving thread, in its loop, and must not wait. */
struct cp_message {
    struct cds_wfcq_node node;
    union {
        void (*deliver)(struct cp_env *env, struct cp_message *message);
        void *ahead; /* outside an inbox: what may come a few places later, for prefetching */
    };
};

struct cp_queue {
    struct __cds_wfcq_head head;
    struct cds_wfcq_tail tail;
};

static inline cds_wfcq_head_ptr_t cp_queue_head(struct cp_queue *queue) {
    return (cds_wfcq_head_ptr_t){._h = &queue->head};
}

static inline void cp_queue_init(struct cp_queue *queue) {
    __cds_wfcq_init(&queue->head, &queue->tail);
}

static inline bool cp_queue_empty(struct cp_queue *queue) {
    return cds_wfcq_empty(cp_queue_head(queue), &queue->tail);
}

/* Its exchange of the tail is seq_cst at least. That releases earlier writes to the exchange in
 * cp_queue_splice, and precedes the load in cp_env_ring. Returns whether the queue was empty. */
static inline bool cp_message_enqueue(struct cp_queue *queue, struct cp_message *message) {
    message->node.next = NULL;
    cp_note_release(message);
    return !cds_wfcq_enqueue(cp_queue_head(queue), &queue->tail, &message->node);
}

/* Only a hint: it may be stale. */
__attribute__((no_sanitize("thread"))) static inline void *cp_queue_first(struct cp_queue *queue) {
    return *(void *volatile *)&queue->head.node.next;
}

static inline void cp_queue_splice(struct cp_queue *to, struct cp_queue *from) {
    cp_prefetch_to_write(cp_queue_first(from));
    (void)__cds_wfcq_splice_nonblocking(cp_queue_head(to), &to->tail, cp_queue_head(from),
                                        &from->tail);
}

/* For the reader: the message that a dequeue gives, if it gives any. */
static inline struct cp_message *cp_message_peek(struct cp_queue *queue) {
    struct cds_wfcq_node *node = __atomic_load_n(&queue->head.node.next, __ATOMIC_ACQUIRE);
    if (!node)
        return NULL;
    cp_note_acquire(node);
    return caa_container_of(node, struct cp_message, node);
}

static inline struct cp_message *cp_message_dequeue(struct cp_queue *queue) {
    struct cds_wfcq_node *node = __cds_wfcq_dequeue_nonblocking(cp_queue_head(queue), &queue->tail);
    if (!node || node == CDS_WFCQ_WOULDBLOCK)
        return NULL;
    cp_note_acquire(node);
    return caa_container_of(node, struct cp_message, node);
}

#endif
