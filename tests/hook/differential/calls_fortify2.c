/* Level 2 checks buffers whose size is a constant. */
#ifdef __OPTIMIZE__
#undef _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 2
#endif
#include "tests/hook/differential/fortified.h"

static long with_fixed_buffers(struct call *call) {
    char bytes[ROOM];
    struct pollfd fds[ROOM];
    return fortified(call, bytes, fds);
}

const struct verb fortify2_verbs[] = {{"fortify2", with_fixed_buffers}, {0}};
