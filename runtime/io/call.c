/* The slow paths of "try, park, retry". */
#include "runtime/io/call.h"

int cp_call_checkpoint(struct cp_call *call) {
    bool interruptible = !(call->watch.options & CP_WATCH_FIRM);
    if (!(cp_call_flags(call) & CP_FD_KIND)) { /* it may only have been taken for a socket */
        enum cp_fd_kind kind = cp_fd_probe(call->watch.fd, call->watch.record);
        interruptible &= kind == CP_FD_SOCKET || !(call->watch.events & CP_OUTPUT);
        if (kind == CP_FD_FILE) {
            cp_self()->credit = 1;
            return 0;
        }
    }
    call->exposed = true;
    return cp_wait_checkpoint(cp_self(), interruptible);
}

bool cp_call_may_wait(struct cp_call *call) {
    const struct cp_watch *watch = &call->watch;
    if (cp_mode_nonblocking(watch->fd, watch->record))
        return false;
    unsigned ms = cp_mode_timeout(watch->fd, watch->record, watch->events & CP_OUTPUT);
    call->until = ms ? cp_after(CO_MS(ms)) : CO_NEVER;
    return true;
}

bool cp_call_shut_down(struct cp_call *call) {
    const struct cp_watch *watch = &call->watch;
    return cp_call_flags(call) & CP_FD_TROUBLED && cp_sys_ready(watch->fd, POLLRDHUP) & POLLRDHUP &&
           !cp_mode_nonblocking(watch->fd, watch->record);
}

bool cp_cursor_advance(struct cp_cursor *cursor, size_t bytes) {
    cursor->offset += bytes;
    for (; cursor->count && cursor->offset >= cursor->next->iov_len; cursor->count--)
        cursor->offset -= cursor->next++->iov_len;
    return cursor->count;
}

void cp_cursor_describe(const struct cp_cursor *cursor, struct msghdr *message,
                        struct iovec *spare) {
    message->msg_iov = (struct iovec *)cursor->next;
    message->msg_iovlen = cursor->count;
    if (cursor->offset) {
        *spare = (struct iovec){(char *)cursor->next->iov_base + cursor->offset,
                                cursor->next->iov_len - cursor->offset};
        message->msg_iov = spare;
        message->msg_iovlen = 1;
    }
}
