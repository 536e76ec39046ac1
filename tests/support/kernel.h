/* Guard advice, which kernels have from 6.13 on. */
#ifndef TESTS_SUPPORT_KERNEL_H
#define TESTS_SUPPORT_KERNEL_H

#include <stdbool.h>

bool guard_advice_works(void);
/* Makes it fail in this process, as on an older kernel. False if seccomp is not to be had. */
bool refuse_guard_advice(void);

#endif
