/* What every Criterion suite includes. A failing cr_assert jumps across stacks, so coroutines and
 * threads use cr_expect or require(), and forked children require() alone. */
#ifndef TESTS_SUPPORT_SUPPORT_H
#define TESTS_SUPPORT_SUPPORT_H

#include "tests/support/helpers.h"

#include <criterion/criterion.h>

/* Declares a suite. All have one timeout, as Criterion loses differing ones in parallel runs. */
#define SUITE_TIMEOUT 120
#define SUITE(name) TestSuite(name, .timeout = SUITE_TIMEOUT)

/* Skips the test in any of the modes, which blanks separate: SKIP_IN("asan tsan", "why"). */
#define SKIP_IN(modes, reason)                                                                     \
    do {                                                                                           \
        if (in_mode(modes))                                                                        \
            cr_skip_test("%s", reason);                                                            \
    } while (0)

#define NEEDS_HOOKS() SKIP_IN("no-hooks", "this build has no hooks")

/* Skips the test unless one of the refusals of kernel.h has taken effect. */
#define NEEDS_SECCOMP(refusal)                                                                     \
    do {                                                                                           \
        if (!(refusal))                                                                            \
            cr_skip_test("there is no seccomp here");                                              \
    } while (0)

/* Expects two integers to be equal, and prints both if they are not. */
#define expect_eq(actual, expected)                                                                \
    expect_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)

static inline void expect_equal(int64_t actual, int64_t expected, const char *text,
                                const char *file, int line) {
    cr_expect(actual == expected, "%s:%d: %s is %lld, not %lld", file, line, text,
              (long long)actual, (long long)expected);
}

#endif
