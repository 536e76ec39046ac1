/* Callers allocate these structs, so a change of size needs a new soname. */
#include "tests/support/support.h"

SUITE(layout);

#define expect_size(type, on_64_bits, on_32_bits)                                                  \
    expect_eq(sizeof(type), sizeof(void *) == 8 ? (on_64_bits) : (on_32_bits))

Test(layout, public_structs_keep_their_sizes) {
    /* NOLINTBEGIN(bugprone-branch-clone) */
    expect_size(stCoRoutineAttr_t, 32, 16);
    expect_size(co_cond_t, 32, 32);
    expect_size(co_mutex_t, 32, 32);
    expect_size(co_rwlock_t, 64, 64);
    expect_size(co_sem_t, 32, 32);
    expect_size(co_group_t, 64, 64);
    expect_size(co_case_t, 40, 24);
    expect_size(co_pool_opts_t, 88, 60);
    expect_size(co_spawn_opts_t, 72, 52);
    expect_size(co_serve_opts_t, 120, 96);
    expect_size(co_stats_t, 160, 160);
    /* NOLINTEND(bugprone-branch-clone) */
}
