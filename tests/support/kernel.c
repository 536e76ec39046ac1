#include "tests/support/kernel.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { GUARD_INSTALL = 102 };

bool guard_advice_works(void) {
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool works = madvise(page, size, GUARD_INSTALL) == 0 && syscall(SYS_getcwd, page, size) < 0 &&
                 errno == EFAULT;
    munmap(page, size);
    return works;
}

/* Refuses the call when the bits `mask` of one of its arguments are `value`. */
static bool refuse_if(unsigned number, unsigned argument, unsigned mask, unsigned value,
                      int error) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * argument),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof steps[0], steps};
    static const char zeros[16]; /* valgrind wants a readable event or time, though none is read */
    long probe[6] = {[3] = (long)zeros};
    probe[argument] = (long)value;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 &&
           syscall(number, probe[0], probe[1], probe[2], probe[3], probe[4], probe[5]) < 0 &&
           errno == error;
}

bool refuse_guard_advice(void) {
    return refuse_if(SYS_madvise, 2, ~0U, GUARD_INSTALL, EINVAL);
}

bool refuse_rwf_nowait(void) {
    return refuse_if(SYS_preadv2, 5, RWF_NOWAIT, RWF_NOWAIT, EOPNOTSUPP) &&
           refuse_if(SYS_pwritev2, 5, RWF_NOWAIT, RWF_NOWAIT, EOPNOTSUPP);
}

bool refuse_call(unsigned number, int error) {
    return refuse_if(number, 0, 0, 0, error);
}
