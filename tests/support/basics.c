/* Giving up, random numbers and the test mode. */
#include "tests/support/helpers.h"

void give_up(const char *what, const char *file, int line) {
    (void)fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", file, line, what, errno);
    abort();
}

unsigned random_below(uint64_t *state, unsigned bound) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (unsigned)(((*state >> 32) * bound) >> 32);
}

bool in_mode(const char *modes) {
    const char *mode = getenv("COPOOL_TEST_MODE");
    while (mode && *modes) {
        size_t length = strcspn(modes, " ");
        if (length == strlen(mode) && !strncmp(modes, mode, length))
            return true;
        modes += length + (modes[length] == ' ');
    }
    return false;
}

int scaled(int count) {
    enum { LEAST = 20, DIVISOR = 100 };
    if (count <= LEAST || !in_mode(SLOW_MODES))
        return count;
    return count / DIVISOR > LEAST ? count / DIVISOR : LEAST;
}
