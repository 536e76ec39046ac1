/* Ordinary calls, for files that set _FORTIFY_SOURCE and so have the compiler choose the checked
 * names: fortify2 CALL FD COUNT, where the buffer has room for a count of 16. */
#ifndef DIFFERENTIAL_FORTIFIED_H
#define DIFFERENTIAL_FORTIFIED_H

#include "tests/hook/differential/calls.h"

#include <poll.h>
#include <sys/socket.h>

enum { ROOM = 16 };

/* Inlined, so that the compiler sees the size of the buffer. */
__attribute__((always_inline)) static inline long fortified(struct call *call, char *bytes,
                                                            struct pollfd *fds) {
    const char *name = call->word[1];
    int fd = fd_arg(call, 2);
    size_t count = (size_t)arg(call, 3);
#if !__USE_FORTIFY_LEVEL || defined(__clang__) || defined(__USE_TIME_BITS64)
    if (count > ROOM) /* this build would not check them all; the checked names are still tested */
        abort();
#endif
    for (int i = 0; i < ROOM; i++)
        fds[i] = (struct pollfd){.fd = i ? -1 : fd, .events = POLLIN};
    if (!strcmp(name, "read"))
        return read(fd, bytes, count);
    if (!strcmp(name, "recv"))
        return recv(fd, bytes, count, 0);
    if (!strcmp(name, "recvfrom"))
        return recvfrom(fd, bytes, count, 0, NULL, NULL);
    return !strcmp(name, "poll") ? poll(fds, count, -1) : ppoll(fds, count, NULL, NULL);
}

#endif
