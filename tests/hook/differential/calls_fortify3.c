/* Level 3 also checks buffers whose size is known only at run time. */
#if defined(__OPTIMIZE__) && (__GNUC__ >= 12 || defined(__clang__))
#undef _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 3
#endif
#include "tests/hook/differential/fortified.h"

static long with_allocated_buffers(struct call *call) {
    static volatile size_t unknown = ROOM;
    size_t room = __USE_FORTIFY_LEVEL > 2 ? unknown : ROOM;
    char *bytes = malloc(room);
    struct pollfd *fds = malloc(room * sizeof *fds);
    REQUIRE(bytes && fds);
    long result = fortified(call, bytes, fds);
    free(bytes);
    free(fds);
    return result;
}

const struct verb fortify3_verbs[] = {{"fortify3", with_allocated_buffers}, {0}};
