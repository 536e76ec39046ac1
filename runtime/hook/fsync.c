/* fsync and fdatasync, on offload threads. */
#include "runtime/hook/hook.h"
#include "runtime/io/io.h"
#include "runtime/io/offload.h"

struct flush {
    struct cp_job job;
    int (*call)(int fd);
    int fd;
    int result;
};

static void run(struct cp_job *job) {
    struct flush *flush = (struct flush *)job;
    do
        flush->result = flush->call(flush->fd) == 0 ? 0 : -errno;
    while (flush->result == -EINTR);
}

/* Callers take a failure for lost data, so with no thread to be had it blocks this one. */
static int flush_file(int (*call)(int), int fd) {
    static const struct cp_job_type type = {CP_LANE_WORK, CP_STOP_NEVER, run,
                                            CP_JOB_WAITS("fsync")};
    struct flush *flush = cp_hooked() ? cp_job_create(&type, sizeof *flush) : NULL;
    if (!flush)
        return call(fd);
    flush->call = call;
    flush->fd = fd;
    if (cp_job_run(&flush->job) != 0)
        cp_job_run_here(&flush->job);
    int result = flush->result;
    cp_job_free(&flush->job);
    return (int)cp_posix(result);
}

CP_HOOK(int, fsync, (int fd)) {
    return flush_file(CP_REAL(fsync), fd);
}

CP_HOOK(int, fdatasync, (int fd)) {
    return flush_file(CP_REAL(fdatasync), fd);
}
