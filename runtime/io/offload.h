/* Jobs: calls that can only block, run on threads that start on demand and retire when idle.
 *
 *   job = cp_job_create(&type, size);   fill in what follows the struct cp_job
 *   error = cp_job_run(job);            on 0, read the results
 *   cp_job_free(job);                   in any case
 *
 * A job holds copies of all it needs, as it may outlive its caller's wait. */
#ifndef CP_RUNTIME_IO_OFFLOAD_H
#define CP_RUNTIME_IO_OFFLOAD_H

#include "runtime/wait.h"

enum cp_lane {
    CP_LANE_WORK,     /* may use all of COPOOL_BLOCKING_THREADS */
    CP_LANE_LOOKUP,   /* half of them, so that a dead resolver leaves room for other work */
    CP_LANE_STAND_IN, /* waits for others, maybe for other jobs: never queued, and not counted */
    CP_LANES
};

/* Until when a deadline or cancellation ends the wait for a job. */
enum cp_patience { CP_STOP_NEVER, CP_STOP_UNSTARTED, CP_STOP_ANY_TIME };

struct cp_job;

struct cp_job_type {
    enum cp_lane lane;
    enum cp_patience stop;
    void (*run)(struct cp_job *job);
    /* Disposes of the results that nobody took. Any thread; may be NULL. */
    void (*discard)(struct cp_job *job);
    struct cp_wait_kind waits[2]; /* CP_JOB_WAITS */
    bool runs_program;            /* `run` calls the program's own code */
};

void cp_job_withdraw(struct cp_coro *co);

#define CP_JOB_WAITS(what)                                                                         \
    .waits = {                                                                                     \
        {.name = (what), .lingers = true, .withdraw = cp_job_withdraw},                            \
        {.name = (what), .lingers = true, .withdraw = cp_job_withdraw, .interruptible = true}}

/* The first member of a job's record. Private to offload.c, whose lock guards it. */
struct cp_job {
    struct cp_local local; /* its caller may be released or reset while it waits */
    const struct cp_job_type *type;
    size_t size;
    struct cds_list_head link; /* in its lane's queue */
    struct cp_coro *waiter;
    enum { CP_JOB_IDLE, CP_JOB_QUEUED, CP_JOB_RUNNING, CP_JOB_DONE } state;
    int error;      /* why it will never run */
    unsigned epoch; /* how many forks the process had been through when it was started */
    bool orphan;    /* its thread frees it */
};

/* A zeroed record of `size` bytes that belongs to the caller. NULL: no memory. */
void *cp_job_create(const struct cp_job_type *type, size_t size);
/* Never parks. Returns 0, -EINVAL for a bad setting, or -EAGAIN if there is no thread for it. */
int cp_job_start(struct cp_job *job);
/* Parks. Returns 0 once it has run; -ETIMEDOUT or -ECANCELED as its type allows; -EAGAIN; or, in a
 * forked child, -ESRCH for a job that stayed with the parent. */
int cp_job_wait(struct cp_job *job);
/* Starts it and waits. */
int cp_job_run(struct cp_job *job);
/* Runs it on the caller, in place of cp_job_run or after that has failed for want of a thread. */
void cp_job_run_here(struct cp_job *job);
/* A job that still runs is freed when it ends. */
void cp_job_free(struct cp_job *job);

#endif
