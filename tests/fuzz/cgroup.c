/* Whatever the files hold, the quota is at least one CPU. The input is their contents, in the order
 * in which they are opened, with a "|" between them. No real file is read. */
#include "runtime/cgroup.h"
#include "tests/fuzz/fuzz.h"

static const uint8_t *rest;
static size_t left;

static FILE *open_next(const char *path) {
    assert(path);
    const uint8_t *start = rest, *bar = memchr(rest, '|', left);
    size_t size = bar ? (size_t)(bar - start) : left;
    rest += size + !!bar;
    left -= size + !!bar;
    return size ? fmemopen((void *)start, size, "r") : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rest = data;
    left = size;
    int cpus = cp_cgroup_cpus(open_next);
    assert(cpus >= 1);
    return 0;
}
