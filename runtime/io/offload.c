#include "runtime/io/offload.h"

#include "runtime/futex.h"
#include "runtime/io/survivors.h"
#include "runtime/memory.h"
#include "runtime/settings.h"

#define RETIRE_AFTER CP_SECOND

/* An offload thread. The record is on its stack. */
struct runner {
    struct cds_list_head link; /* in the idle list */
    struct cp_thread *thread;
    struct cp_job *job; /* handed to it under the lock */
    sigset_t mask;      /* of the thread that started it */
    bool has_mask;      /* and not that of the library's own jobs */
};

/* What a new thread starts with. */
struct launch {
    struct cp_job *job;
    sigset_t mask;
};

static struct offload {
    struct cds_list_head queues[CP_LANES];
    struct cds_list_head idle; /* the latest first: it may still spin, and the others can retire */
    int running[CP_LANES];
    int limit;
    unsigned epoch;
} offload;

static __thread bool is_runner;

static void lock(void) {
    cp_spin_lock(cp_lock_for(&offload));
}

static void unlock(void) {
    cp_spin_unlock(cp_lock_for(&offload));
}

static void start_afresh(void) {
    offload = (struct offload){.epoch = offload.epoch + 1};
    CDS_INIT_LIST_HEAD(&offload.idle);
    for (int lane = 0; lane < CP_LANES; lane++)
        CDS_INIT_LIST_HEAD(&offload.queues[lane]);
}

static void after_fork(void) {
    start_afresh();
    cp_wake_survivors(cp_job_withdraw, 0);
}

static void set_up(void) {
    start_afresh();
    (void)pthread_atfork(NULL, NULL, after_fork);
}

/* Under the lock */

static int counted_running(void) {
    return offload.running[CP_LANE_WORK] + offload.running[CP_LANE_LOOKUP];
}

static bool has_room(enum cp_lane lane) {
    if (lane == CP_LANE_LOOKUP && offload.running[lane] >= CP_MAX(offload.limit / 2, 1))
        return false;
    return lane == CP_LANE_STAND_IN || counted_running() < offload.limit;
}

static void admit(struct cp_job *job) {
    job->state = CP_JOB_RUNNING;
    offload.running[job->type->lane]++;
}

static void enqueue(struct cp_job *job) {
    job->state = CP_JOB_QUEUED;
    cds_list_add_tail(&job->link, &offload.queues[job->type->lane]);
}

/* The next job that may run. The lanes take turns, so neither starves the other. */
static struct cp_job *dequeue(enum cp_lane previous) {
    for (int step = 1; step <= CP_LANES; step++) {
        enum cp_lane lane = (previous + step) % CP_LANES;
        if (cds_list_empty(&offload.queues[lane]) || !has_room(lane))
            continue;
        struct cp_job *job = cds_list_first_entry(&offload.queues[lane], struct cp_job, link);
        cds_list_del(&job->link);
        admit(job);
        return job;
    }
    return NULL;
}

/* Returns the waiter, claimed, or NULL. */
static struct cp_coro *finish(struct cp_job *job) {
    offload.running[job->type->lane]--;
    job->state = CP_JOB_DONE;
    struct cp_coro *waiter = job->waiter;
    job->waiter = NULL;
    return waiter && cp_wait_claim(waiter) ? waiter : NULL;
}

/* Settles a job that a fork has left with the parent. */
static void check_epoch(struct cp_job *job) {
    if (job->epoch != offload.epoch && job->state != CP_JOB_DONE && job->state != CP_JOB_IDLE) {
        job->state = CP_JOB_DONE;
        job->error = -ESRCH;
    }
}

/* The threads */

static void destroy(struct cp_job *job) {
    if (job->type->discard && job->state == CP_JOB_DONE && !job->error)
        job->type->discard(job);
    cp_free(job, job->size);
}

/* Returns false when the thread is to retire. It is in the idle list, or has been handed a job. */
static bool await_job(struct runner *self) {
    if (cp_futex_wait(self->thread, cp_after(RETIRE_AFTER)))
        return true;
    lock();
    bool handed = self->job;
    if (!handed)
        cds_list_del(&self->link);
    unlock();
    return handed && cp_futex_wait(self->thread, CO_NEVER);
}

/* The program's code runs with its mask, which its children inherit. Other jobs take no signal but
 * their own faults, as a program that knows of no thread expects its own mask to hold. */
static void set_mask(struct runner *self, bool programs) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t quiet;
    sigfillset(&quiet);
    for (size_t i = 0; i < CAA_ARRAY_SIZE(faults); i++)
        sigdelset(&quiet, faults[i]);
    pthread_sigmask(SIG_SETMASK, programs ? &self->mask : &quiet, NULL);
    self->has_mask = programs;
}

/* Runs the thread's job, and returns false when there is no other. */
static bool run_job(struct runner *self) {
    struct cp_job *job = self->job;
    if (CP_UNLIKELY(self->has_mask != job->type->runs_program))
        set_mask(self, job->type->runs_program);
    job->type->run(job);
    if (job->epoch != offload.epoch) /* the job forked, and this is the child */
        return false;
    struct cp_coro *co = cp_self(); /* the next job inherits nothing */
    co->flags &= ~CP_HOOKS;
    if (co->flags & CP_DEADLINE)
        co_set_deadline(CO_NEVER);

    lock();
    bool orphan = job->orphan;
    struct cp_coro *waiter = finish(job);
    struct cp_job *next = self->job = dequeue(job->type->lane);
    if (!next) /* before the wake, so that the waiter's next job finds this thread */
        cds_list_add(&self->link, &offload.idle);
    unlock();

    if (waiter)
        cp_wait_wake(waiter, 0);
    if (orphan)
        destroy(job);
    return next || await_job(self);
}

static void *run_jobs(void *arg) {
    struct launch *launch = arg;
    struct runner self = {.thread = &cp_thread, .job = launch->job, .mask = launch->mask};
    set_mask(&self, self.job->type->runs_program);
    cp_free(launch, sizeof *launch);
    is_runner = true;
    while (run_job(&self))
        continue;
    return NULL;
}

static bool launch_thread(struct cp_job *job) {
    struct launch *launch = cp_alloc(sizeof *launch);
    if (!launch)
        return false;
    launch->job = job;
    pthread_sigmask(SIG_SETMASK, NULL, &launch->mask);
    if (cp_thread_start("copool-offload", run_jobs, launch) == 0)
        return true;
    cp_free(launch, sizeof *launch);
    return false;
}

/* No thread could be made for an admitted job. It waits for one that is busy. With none, it fails,
 * and so do the jobs that have queued behind it meanwhile. */
static int lack_thread(struct cp_job *job) {
    lock();
    finish(job);
    bool hope = job->type->lane != CP_LANE_STAND_IN && counted_running() > 0;
    if (hope)
        enqueue(job);
    else
        job->state = CP_JOB_IDLE;
    for (struct cp_job *other; counted_running() == 0 && (other = dequeue(CP_LANE_WORK));) {
        other->error = -EAGAIN;
        struct cp_coro *waiter = finish(other);
        unlock();
        if (waiter)
            cp_wait_wake(waiter, 0);
        lock();
    }
    unlock();
    return hope ? 0 : -EAGAIN;
}

/* The callers */

static void let_go(struct cp_local *local) {
    struct cp_job *job = caa_container_of(local, struct cp_job, local);
    lock();
    check_epoch(job);
    if (job->state == CP_JOB_QUEUED)
        cds_list_del(&job->link);
    bool orphan = job->orphan = job->state == CP_JOB_RUNNING;
    unlock();
    if (!orphan)
        destroy(job);
}

void *cp_job_create(const struct cp_job_type *type, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct cp_coro *co = cp_self(); /* first, so that the runtime's fork handler precedes ours */
    pthread_once(&once, set_up);
    struct cp_job *job = cp_zalloc(size);
    if (!job)
        return NULL;
    job->type = type;
    job->size = size;
    cp_local_add_for_call(co, &job->local, let_go);
    return job;
}

void cp_job_free(struct cp_job *job) {
    cp_local_remove(cp_self(), &job->local);
    let_go(&job->local);
}

int cp_job_start(struct cp_job *job) {
    enum cp_lane lane = job->type->lane;
    int64_t limit = lane == CP_LANE_STAND_IN ? 0 : cp_setting(CP_SET_BLOCKING_THREADS);
    if (limit < 0)
        return (int)limit;

    lock();
    if (limit)
        offload.limit = (int)limit;
    job->epoch = offload.epoch;
    if (!has_room(lane)) {
        enqueue(job);
        unlock();
        return 0;
    }
    admit(job);
    struct cp_thread *thread = NULL;
    if (!cds_list_empty(&offload.idle)) {
        struct runner *runner = cds_list_first_entry(&offload.idle, struct runner, link);
        cds_list_del(&runner->link);
        runner->job = job;
        thread = runner->thread;
    }
    unlock();

    if (thread) {
        cp_futex_wake(thread);
        return 0;
    }
    int saved = errno;
    int error = launch_thread(job) ? 0 : lack_thread(job);
    errno = saved;
    return error;
}

void cp_job_withdraw(struct cp_coro *co) {
    struct cp_job *job = co->object;
    lock();
    job->waiter = NULL;
    check_epoch(job);
    if (job->state == CP_JOB_QUEUED) {
        cds_list_del(&job->link);
        job->state = CP_JOB_IDLE;
    }
    unlock();
}

int cp_job_wait(struct cp_job *job) {
    struct cp_coro *co = cp_self();
    enum cp_patience stop = job->type->stop;
    int stopped = 0;
    for (;;) {
        lock();
        check_epoch(job);
        if (job->state == CP_JOB_DONE) {
            unlock();
            return job->error;
        }
        if (stopped && (job->state == CP_JOB_IDLE || stop == CP_STOP_ANY_TIME)) {
            unlock();
            return stopped;
        }
        bool interruptible =
            stop == CP_STOP_ANY_TIME || (stop == CP_STOP_UNSTARTED && job->state == CP_JOB_QUEUED);
        cp_wait_begin(co, &job->type->waits[interruptible], job);
        job->waiter = co;
        unlock();
        stopped = cp_wait_park(co, CO_NEVER);
    }
}

void cp_job_run_here(struct cp_job *job) {
    job->type->run(job);
    job->state = CP_JOB_DONE;
}

int cp_job_run(struct cp_job *job) {
    struct cp_coro *co = cp_self();
    int error = job->type->stop == CP_STOP_NEVER ? 0 : cp_wait_error(co);
    if (error) /* fails like any wait, which lets others run */
        return cp_sleep_until(co, CO_NEVER, true);
    /* Offload threads that waited for one another could use them all up. */
    if (is_runner && (co->flags & CP_MAIN) && job->type->lane != CP_LANE_STAND_IN) {
        cp_job_run_here(job);
        return 0;
    }
    error = cp_job_start(job);
    return error ? error : cp_job_wait(job);
}
