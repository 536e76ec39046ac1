/* The one "try, park, retry" behind every blocking call on an fd. */
#ifndef CP_RUNTIME_IO_CALL_H
#define CP_RUNTIME_IO_CALL_H

#include "runtime/io/mode.h"
#include "runtime/io/poller.h"
#include "runtime/io/sys.h"

/* It lies on a parked coroutine's stack, so it is small. A call with more to remember embeds it. */
struct cp_call {
    struct cp_watch watch;
    int64_t until; /* when the socket's timeout ends it; 0 until it first has to wait */
    int16_t error; /* what ends it if the next try fails too */
    bool exposed;  /* others have run since it began, and may have closed the fd */
    bool unpinned; /* a try may block, so a close must not wait for it */
};

/* Makes the real call without blocking. -EAGAIN means "wait"; anything else is the result. */
typedef ssize_t cp_try(struct cp_call *call);

/* Fills it in place: a copy would double the caller's frame. Unless the call `waits`, it is tried
 * once. */
CP_INLINE void cp_call_init(struct cp_call *call, int fd, unsigned events, bool waits) {
    call->watch = cp_watch_of(fd, events);
    call->until = 0;
    call->error = waits ? 0 : -EAGAIN;
    call->exposed = call->unpinned = false;
}

CP_INLINE unsigned cp_call_flags(const struct cp_call *call) {
    return cp_peek(&call->watch.record->flags);
}

/* cp_wait_checkpoint, unless the fd is a file: allocators and loggers count on no switch there. */
int cp_call_checkpoint(struct cp_call *call);

/* Sets `until`. False if the caller does not want to block. */
bool cp_call_may_wait(struct cp_call *call);

/* Returns false if the caller does not want to block. */
CP_INLINE bool cp_call_wait(struct cp_call *call) {
    if (!call->until) {
        const struct cp_fd *record = call->watch.record;
        unsigned flags = cp_call_flags(call);
        if (CP_LIKELY(cp_fd_knows_mode(record, flags) && !(flags & CP_FD_NONBLOCKING) &&
                      !cp_peek(&record->timeout_ms[!!(call->watch.events & CP_OUTPUT)])))
            call->until = CO_NEVER;
        else if (!cp_call_may_wait(call))
            return false;
    }
    int result = cp_watch_wait(&call->watch, call->until);
    call->exposed = true;
    if (CP_UNLIKELY(result < 0))
        call->error = (int16_t)(result == CP_EXPIRED ? -EAGAIN : result);
    return true;
}

/* Runs the call to its end. With `drained` it waits before the first try. Whatever ends a wait, the
 * real call has the last word. Gives -EAGAIN where the kernel would. */
CP_INLINE ssize_t cp_call_run(struct cp_call *call, cp_try *attempt, bool drained) {
    if (CP_UNLIKELY(!--cp_self()->credit)) {
        int error = cp_call_checkpoint(call);
        if (error)
            return error;
    }
    if (drained)
        cp_call_wait(call);
    for (;;) {
        bool pinned = call->exposed && !call->unpinned;
        bool open = pinned ? cp_fd_pin(call->watch.record, call->watch.generation)
                           : !call->exposed || !cp_watch_closed(&call->watch);
        cp_note_release(CP_IO_TOKEN);
        ssize_t result = CP_LIKELY(open) ? attempt(call) : -EBADF;
        cp_note_acquire(CP_IO_TOKEN);
        if (pinned)
            cp_fd_unpin(call->watch.record);
        if (CP_LIKELY(result != -EAGAIN))
            return result;
        if (call->error)
            return call->error;
        if (!cp_call_wait(call))
            return -EAGAIN;
    }
}

/* Has the socket been shut for reading? Datagram sockets and unix listeners then still give EAGAIN,
 * where a blocking call returns. */
bool cp_call_shut_down(struct cp_call *call);

/* A place in a vector of buffers, for a transfer that takes several calls. */
struct cp_cursor {
    const struct iovec *next;
    size_t count;  /* of buffers from `next` on */
    size_t offset; /* into `next` */
};

/* Moves past `bytes`, and past empty buffers. False at the end. */
bool cp_cursor_advance(struct cp_cursor *cursor, size_t bytes);
/* Points `message` at as much of the rest as one vector can describe. It may use `spare`. */
void cp_cursor_describe(const struct cp_cursor *cursor, struct msghdr *message,
                        struct iovec *spare);

#endif
