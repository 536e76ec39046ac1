/* What the rest of the library needs from the fd layer, beside the POSIX block of <copool.h>. These
 * work from any coroutine or thread, with hooks on or off, and return -errno on failure. */
#ifndef CP_RUNTIME_IO_IO_H
#define CP_RUNTIME_IO_IO_H

#include "runtime/wait.h"

/* accept4 that parks. */
int cp_io_accept(int fd, struct sockaddr *address, socklen_t *length, int flags);

/* socket(), with the new fd entered in the table. Close it with co_close. */
int cp_io_socket(int domain, int type, int protocol);

/* A value that changes when the number is closed, by co_close or by a hook. */
unsigned cp_io_generation(int fd);

/* Waits until a read or accept on `fd` would not block, and returns 0; or -EBADF, -ENOMEM,
 * -ETIMEDOUT or -ECANCELED. Input wins over a stop.
 *
 * Unless `stoppers` is NULL it also waits in that queue, and gives -ESHUTDOWN once *stop is true.
 * To stop: under cp_lock_for(stoppers), set *stop and cp_waitq_claim_many; unlock; then
 * cp_wait_wake_all with 0. Neither may lie on a share stack, and both outlive the call. */
int cp_io_wait_readable(int fd, struct cp_waitq *stoppers, const atomic_bool *stop);

/* Turns a count or -errno into what a POSIX call returns. */
CP_INLINE ssize_t cp_posix(ssize_t result) {
    if (CP_LIKELY(result >= 0))
        return result;
    errno = (int)-result;
    return -1;
}

#endif
