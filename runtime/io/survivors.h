/* For fork handlers: the waiters that a child process keeps. */
#ifndef CP_RUNTIME_IO_SURVIVORS_H
#define CP_RUNTIME_IO_SURVIVORS_H

#include "runtime/env.h"
#include "runtime/wait.h"

/* Wakes this thread's waiters whose kind has this `withdraw`, and leaves their queues alone. */
static inline void cp_wake_survivors(void (*withdraw)(struct cp_coro *), int result) {
    struct cp_coro *co = &cp_thread.main;
    struct cds_list_head *coros = cp_thread.env ? &cp_thread.env->coros : NULL;
    for (struct cds_list_head *link = coros; link;) {
        if (cp_peek(&co->state) == CP_WAITING && co->kind->withdraw == withdraw &&
            cp_wait_claim(co))
            cp_wait_wake(co, result);
        link = link->next == coros ? NULL : link->next;
        co = link ? cds_list_entry(link, struct cp_coro, sibling) : NULL;
    }
}

#endif
