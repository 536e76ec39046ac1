/* The calls that a scenario can make, and what their implementations share. */
#ifndef DIFFERENTIAL_CALLS_H
#define DIFFERENTIAL_CALLS_H

#include "tests/hook/differential/script.h"

#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* For scaffolding, which must work before anything can be compared. */
#define REQUIRE(condition) ((condition) ? (void)0 : err(2, "%s:%d", __FILE__, __LINE__))

/* `run` returns the call's result and leaves its errno. Each table ends with a zeroed entry. */
struct verb {
    const char *names; /* separated by blanks */
    long (*run)(struct call *call);
};

extern const struct verb receive_verbs[], send_verbs[], fd_verbs[], socket_verbs[], poll_verbs[],
    thread_verbs[], process_verbs[], lookup_verbs[], fortify2_verbs[], fortify3_verbs[];

/* Makes the call and writes its outcome. Returns false if that is not the expected one. */
bool call_perform(struct call *call);

/* Makes the call that is spelt by the words from `first` on, and returns its result. */
long call_nested(const struct call *call, int first);

static inline bool is(const struct call *call, const char *name) {
    return !strcmp(call->word[0], name);
}

static inline int arg(const struct call *call, int index) {
    return (int)script_value(call->word[index]);
}

/* The fd that a letter stands for, even after a close; a number stands for itself. */
int fd_arg(const struct call *call, int index);

/* Gives a new fd the letter at `index` and returns 0, or passes a failure on. */
long name_fd(struct call *call, int index, int fd);

/* Leaves the fds from `first` to `last` out of later surveys. */
void forget_fds(int first, int last);

/* Describes the flags of every open fd that has a letter. */
void survey_fds(char *text, size_t size);

/* Has TCP connections end with a reset, so that thousands of scenarios do not use up the ports. */
void abandon_fds(void);

/* These keep errno. A note is part of the outcome. */
void append(char *text, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));
#define NOTE(call, ...) append((call)->outcome, sizeof(call)->outcome, " " __VA_ARGS__)

/* How much a large transfer moves before it is cut short is up to the kernel's buffers. */
long blur_partial(struct call *call, long result, size_t size);

/* Two connected sockets of a kind such as `tcp6` or `seqpacket`. */
void socket_pair_of_kind(const char *kind, int flags, int fds[2]);

/* Bytes that differ with their position and with `salt`. The caller frees them. */
unsigned char *pattern(size_t size, int salt);

int64_t clock_ms(clockid_t clock);

/* `ms` as a duration, or from now on `clock`. INVALID gives nanoseconds that are out of range. */
struct timespec duration(int ms);
struct timespec moment(clockid_t clock, int ms);

/* Notes a wait for `ms` that began at `start` on the monotonic clock and is over too soon. */
void note_if_early(struct call *call, int64_t start, int ms);

#endif
