/* What the libFuzzer targets share. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input up to its first NUL, in a block of just that size. Free it. */
static inline char *text_of(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    assert(text);
    return text;
}

#endif
