#include "runtime/ready.h"

void cp_ready_settle(void) {
    struct cp_coro *first = cp_thread.ready.first;
    if (first && cp_peek(&first->state) == CP_RUNNING)
        cp_ready_leave(first);
}

void cp_ready_hold(void) {
    cp_thread.held = cp_thread.ready;
    cp_thread.ready = (struct cp_run_queue){0};
}

void cp_ready_unhold(void) {
    struct cp_run_queue held = cp_thread.held;
    if (!held.first)
        return;
    cp_ready_settle();
    struct cp_coro *others = cp_thread.ready.first;
    if (others) {
        struct cp_coro *last = others->prev;
        others->prev = held.first->prev;
        others->prev->next = others;
        held.first->prev = last;
        last->next = held.first;
        held.count += cp_thread.ready.count;
    }
    cp_thread.ready = held;
    cp_thread.held = (struct cp_run_queue){0};
}

void cp_ready_remove(struct cp_coro *co) {
    struct cp_run_queue *queue = &cp_thread.ready;
    cp_ready_unhold();
    if (!--queue->count)
        queue->first = NULL;
    else if (queue->first == co)
        queue->first = co->next;
    cp_ready_unlink(co);
}
