/* Calls still park when the kernel refuses the usual way. */
#include "tests/io/calls.h"
#include "tests/support/kernel.h"

#include <fcntl.h>
#include <sys/mman.h>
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

static void *select_up_to_a_high_limit(void *set) {
    co_enable_hook_sys();
    return as_pointer(select(1 << 20, set, NULL, NULL, &(struct timeval){60, 0}));
}

/* As in a chroot. The set ends where the mapping does. */
Test(io_fallbacks, select_keeps_within_the_fd_table_without_proc) {
    NEEDS_HOOKS();
    SKIP_IN(SLOW_MODES, "the tool reads as many bits as the count says");
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    fd_set *set = (fd_set *)(pages + page) - 1;
    int fds[2];
    unix_pair(fds);
    FD_SET(fds[0], set);
    NEEDS_SECCOMP(refuse_call(SYS_openat, ENOENT));
    struct call call;
    call_start(&call, select_up_to_a_high_limit, set);
    require(write(fds[1], "x", 1) == 1);
    expect_eq(call_finish(&call), 1);
}
