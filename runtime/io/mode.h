/* An fd's blocking mode and timeouts, as its user sees them.
 *
 * accept has no flag that keeps it from blocking, so a listener is made non-blocking in disguise:
 * with O_APPEND, which means nothing to a socket, as the mark. The mark lives in the open file, so
 * it holds for dups and in other processes that use this library. */
#ifndef CP_RUNTIME_IO_MODE_H
#define CP_RUNTIME_IO_MODE_H

#include "runtime/io/fd.h"

#include <fcntl.h>

enum { CP_DISGUISE = O_NONBLOCK | O_APPEND };

CP_INLINE bool cp_fd_knows_options(unsigned flags) {
    return (flags & (CP_FD_TRACKED | CP_FD_ALIASED)) == CP_FD_TRACKED;
}

/* Are CP_FD_NONBLOCKING and CP_FD_DISGUISED, in these flags of the record, the truth? */
CP_INLINE bool cp_fd_knows_mode(const struct cp_fd *record, unsigned flags) {
    return cp_fd_knows_options(flags) && cp_peek(&record->forks) == cp_peek(&cp_fd_forks);
}

/* What F_GETFL would give without the disguise, given what it gave. */
int cp_mode_visible(int fd, int status);
bool cp_mode_ask_nonblocking(int fd);

CP_INLINE bool cp_mode_nonblocking(int fd, const struct cp_fd *record) {
    unsigned flags = cp_peek(&record->flags);
    return CP_LIKELY(cp_fd_knows_mode(record, flags)) ? flags & CP_FD_NONBLOCKING
                                                      : cp_mode_ask_nonblocking(fd);
}

/* Makes sure that accept will not block. Returns whether its user expects it to, or -errno. */
int cp_mode_disguise(int fd, struct cp_fd *record);
bool cp_mode_disguised(int fd);
/* The same as far as the table can tell, which lags while a first accept is under way. */
bool cp_mode_may_be_disguised(int fd);
/* Takes the mark off, ahead of a change to O_NONBLOCK alone. */
void cp_mode_unmark(int fd);
/* A disguised listener has been shut down. If it has stopped listening, the disguise comes off. */
void cp_mode_shut_down(int fd);

/* A socket's SO_SNDTIMEO or SO_RCVTIMEO in milliseconds; 0: none. */
unsigned cp_mode_timeout(int fd, struct cp_fd *record, bool writing);

/* The program has changed the fd's mode, or one of its options. */
void cp_mode_changed(int fd, bool nonblocking);
void cp_mode_option_changed(int fd, int level, int name);

#endif
