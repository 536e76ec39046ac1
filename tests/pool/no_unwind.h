/* Code that is compiled without unwind tables. */
#ifndef TESTS_POOL_NO_UNWIND_H
#define TESTS_POOL_NO_UNWIND_H

/* Makes up to `count` waits that are ready at once. Returns the first error, or 0. */
int ready_calls_without_unwind_tables(int count);

#endif
