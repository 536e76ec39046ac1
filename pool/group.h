/* A group counts its tasks. Only those that have parked are listed, for co_group_cancel; the others
 * look at `cancelled` when they first do. */
#ifndef CP_POOL_GROUP_H
#define CP_POOL_GROUP_H

#include "runtime/wait.h"

enum { CP_GROUP_AWAITED = 1, CP_GROUP_MEMBER = 2 };

/* cp_lock_for of it guards `waiters`, `parked`, `on_empty` and CP_GROUP_AWAITED. */
struct cp_group {
    struct cp_waitq waiters;
    atomic_size_t state;
    struct cds_list_head parked; /* of carriers; zeroed until the first */
    atomic_bool cancelled;
    void (*on_empty)(struct cp_group *group);
};
_Static_assert(sizeof(struct cp_group) <= sizeof(co_group_t), "fits the caller's memory");

CP_INLINE void cp_group_add(struct cp_group *group) {
    atomic_fetch_add_explicit(&group->state, CP_GROUP_MEMBER, memory_order_relaxed);
}

/* `count` members have ended. The group may be gone on return. */
void cp_group_subtract(struct cp_group *group, size_t count);

/* In place of a wait: whoever ends the last member, or else the caller, calls `on_empty`. */
void cp_group_detach(struct cp_group *group, void (*on_empty)(struct cp_group *group));

void cp_group_enrol(struct cp_group *group, struct cp_coro *co);
void cp_group_unenrol(struct cp_group *group, struct cp_coro *co);

#endif
