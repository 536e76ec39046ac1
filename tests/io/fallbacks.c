/* Calls still park when the kernel refuses the usual way. */
#include "tests/io/calls.h"
#include "tests/support/kernel.h"

#include <sys/syscall.h>

SUITE(io_fallbacks);

static void expect_every_call_to_park(void) {
    EACH_CALL(call) {
        struct attempt attempt;
        if (!call->release || !strncmp(call->name, "epoll", 5))
            continue;
        attempt_prepare(&attempt, call);
        stCoRoutine_t *co = start_coroutine(attempt_run, &attempt);
        cr_expect(!attempt.done, "%s did not wait", call->name);
        call->release(attempt.fds);
        wait_until(attempt.done);
        cr_expect(!attempt.error, "%s gave %d", call->name, attempt.error);
        co_release(co);
    }
}

static void *write_a_megabyte(void *arg) {
    static const char bytes[1 << 20];
    int fd = (int)as_number(arg);
    expect_eq(co_write(fd, bytes, sizeof bytes), sizeof bytes);
    co_close(fd);
    return NULL;
}

Test(io_fallbacks, pipes_park_on_a_kernel_without_rwf_nowait) {
    NEEDS_HOOKS();
    NEEDS_SECCOMP(refuse_rwf_nowait());
    expect_every_call_to_park();
    int fds[2];
    require(pipe(fds) == 0);
    stCoRoutine_t *writer = start_coroutine(write_a_megabyte, as_pointer(fds[1]));
    expect_eq(as_number(count_bytes(as_pointer(fds[0]))), 1 << 20);
    co_release(writer);
}

Test(io_fallbacks, calls_still_park_when_epoll_takes_no_more_fds) {
    NEEDS_HOOKS();
    co_init_curr_thread_env();
    NEEDS_SECCOMP(refuse_call(SYS_epoll_ctl, ENOSPC));
    expect_every_call_to_park();
}
