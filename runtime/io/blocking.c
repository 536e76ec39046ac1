/* co_blocking: the program's own function as a job. */
#include "runtime/io/offload.h"

struct call {
    struct cp_job job;
    co_fn_t fn;
    void *value; /* its argument, then its result */
};

static void run(struct cp_job *job) {
    struct call *call = (struct call *)job;
    call->value = call->fn(call->value);
}

int co_blocking(co_fn_t fn, void *arg, void **result) {
    static const struct cp_job_type type = {CP_LANE_WORK, CP_STOP_UNSTARTED, run,
                                            CP_JOB_WAITS("co_blocking"), .runs_program = true};
    if (!fn || cp_on_share_stack(cp_self(), arg))
        return -EINVAL;
    struct call *call = cp_job_create(&type, sizeof *call);
    if (!call)
        return -ENOMEM;
    call->fn = fn;
    call->value = arg;
    int error = cp_job_run(&call->job);
    if (!error && result)
        *result = call->value;
    cp_job_free(&call->job);
    return error;
}
