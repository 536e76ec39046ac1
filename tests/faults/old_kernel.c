/* old_kernel COMMAND... runs the command, and its children, as on Linux 5.10: a seccomp filter
 * gives that kernel's answer to each newer call that the library makes. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { EPOLL_PWAIT2 = 441, GUARD_INSTALL = 102 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count)
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define REFUSE(call, error) LOAD(nr), SKIP_UNLESS(BPF_JEQ, call, 1), FAIL(error)
#define REFUSE_IF(call, argument, test, value, error)                                              \
    LOAD(nr), SKIP_UNLESS(BPF_JEQ, call, 3), LOAD(args[argument]), SKIP_UNLESS(test, value, 1),    \
        FAIL(error)

static struct sock_filter rules[] = {
    REFUSE(EPOLL_PWAIT2, ENOSYS),
    REFUSE_IF(SYS_madvise, 2, BPF_JEQ, GUARD_INSTALL, EINVAL),
    REFUSE_IF(SYS_preadv2, 5, BPF_JSET, RWF_NOWAIT, EOPNOTSUPP),
    REFUSE_IF(SYS_pwritev2, 5, BPF_JSET, RWF_NOWAIT, EOPNOTSUPP),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

static bool rules_hold(void) {
    return syscall(EPOLL_PWAIT2, -1, 0, 0, 0, 0, 0) < 0 && errno == ENOSYS &&
           madvise(NULL, 0, GUARD_INSTALL) < 0 && errno == EINVAL &&
           preadv2(-1, NULL, 0, -1, RWF_NOWAIT) < 0 && errno == EOPNOTSUPP &&
           pwritev2(-1, NULL, 0, -1, RWF_NOWAIT) < 0 && errno == EOPNOTSUPP;
}

int main(int argc, char **argv) {
    struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    if (argc < 2) {
        (void)fputs("Usage: old_kernel COMMAND...\n", stderr);
    } else if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
               prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0 || !rules_hold()) {
        perror("old_kernel: the filter is not in force");
    } else {
        execvp(argv[1], argv + 1);
        perror(argv[1]);
    }
    return 2;
}
