/* Taking features away from the kernel, as this thread and its later offspring see it. */
#ifndef TESTS_SUPPORT_KERNEL_H
#define TESTS_SUPPORT_KERNEL_H

#include <stdbool.h>

/* Kernels have guard advice from 6.13 on. */
bool guard_advice_works(void);

/* Each is false if seccomp is not to be had, or the call is not refused afterwards. */
bool refuse_guard_advice(void);
bool refuse_rwf_nowait(void);
/* Makes a system call fail with `error`, whatever its arguments. */
bool refuse_call(unsigned number, int error);

#endif
