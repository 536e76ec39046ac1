/* Making the calls that the library relies on fail. */
#ifndef TESTS_FAULTS_FAULTS_H
#define TESTS_FAULTS_FAULTS_H

#include "tests/support/helpers.h"

enum call { ALLOCATION, MMAP, PTHREAD_CREATE, EPOLL_CREATE, EPOLL_CTL, EVENTFD, TIMERFD, CALLS };

struct plan {
    atomic_int to_pass; /* so many calls succeed, on whichever threads, */
    int to_fail;        /* then so many fail, and the rest succeed */
    atomic_int failed[CALLS];
};

/* NULL: nothing fails. */
extern struct plan *_Atomic plan_in_force;
extern atomic_int stacks_held;

/* A scenario checks its results, frees all that it made, and returns false if a call failed. */
struct scenario {
    const char *name;
    bool (*run)(void);
};

/* Ends with a NULL name. */
extern const struct scenario scenarios[];

#endif
