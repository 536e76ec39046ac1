/* old_kernel COMMAND... runs the command, and its children, as on Linux 5.10: seccomp filters give
 * that kernel's answer to each newer call that the library makes. */
#include "tests/support/kernel.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { EPOLL_PWAIT2 = 441 };

int main(int argc, char **argv) {
    if (argc < 2) {
        (void)fputs("Usage: old_kernel COMMAND...\n", stderr);
    } else if (!refuse_call(EPOLL_PWAIT2, ENOSYS) || !refuse_guard_advice() ||
               !refuse_rwf_nowait()) {
        perror("old_kernel: the filters are not in force");
    } else {
        execvp(argv[1], argv + 1);
        perror(argv[1]);
    }
    return 2;
}
