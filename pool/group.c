#include "pool/group.h"

#include "pool/runner.h"

/* The last write to the group is the one that lets co_group_wait return without the lock. */
static CP_NOINLINE void subtract_and_wake(struct cp_group *group, size_t amount) {
    struct cp_spinlock *lock = cp_lock_for(group);
    struct cp_waiter *waiters = NULL;
    void (*on_empty)(struct cp_group *) = NULL;
    cp_spin_lock(lock);
    if (atomic_fetch_sub(&group->state, amount) == (amount | CP_GROUP_AWAITED)) {
        waiters = cp_waitq_claim_many(&group->waiters, SIZE_MAX);
        on_empty = group->on_empty;
        atomic_fetch_and(&group->state, ~(size_t)CP_GROUP_AWAITED);
    }
    cp_spin_unlock(lock);
    cp_wait_wake_all(waiters, 0);
    if (on_empty)
        on_empty(group);
}

void cp_group_subtract(struct cp_group *group, size_t count) {
    size_t amount = count * CP_GROUP_MEMBER;
    size_t state = cp_peek(&group->state);
    while (state != (amount | CP_GROUP_AWAITED))
        if (atomic_compare_exchange_weak(&group->state, &state, state - amount))
            return;
    subtract_and_wake(group, amount);
}

void cp_group_detach(struct cp_group *group, void (*on_empty)(struct cp_group *group)) {
    cp_spin_lock(cp_lock_for(group));
    group->on_empty = on_empty;
    cp_group_add(group);
    atomic_fetch_or(&group->state, CP_GROUP_AWAITED);
    cp_spin_unlock(cp_lock_for(group));
    cp_group_subtract(group, 1);
}

void cp_group_enrol(struct cp_group *group, struct cp_coro *co) {
    struct cp_spinlock *lock = cp_lock_for(group);
    cp_spin_lock(lock);
    if (!group->parked.next)
        CDS_INIT_LIST_HEAD(&group->parked);
    cds_list_add_tail(&co->member, &group->parked);
    cp_spin_unlock(lock);
    co->flags |= CP_ENROLLED;
}

void cp_group_unenrol(struct cp_group *group, struct cp_coro *co) {
    struct cp_spinlock *lock = cp_lock_for(group);
    cp_spin_lock(lock);
    cds_list_del(&co->member);
    if (cds_list_empty(&group->parked))
        group->parked.next = NULL; /* an idle group points nowhere, so it may be moved */
    cp_spin_unlock(lock);
}

void co_group_cancel(co_group_t *public) {
    struct cp_group *group = (struct cp_group *)public;
    if (!group)
        return;
    struct cds_wfcq_node first = {NULL};
    struct cds_wfcq_node *last = &first;
    struct cp_spinlock *lock = cp_lock_for(group);
    cp_spin_lock(lock);
    atomic_store(&group->cancelled, true);
    if (group->parked.next) {
        struct cp_coro *co;
        cds_list_for_each_entry (co, &group->parked, member) {
            if (cp_task_mark_cancelled(co->task))
                last = last->next = &co->task->message.node;
        }
    }
    last->next = NULL;
    cp_spin_unlock(lock);

    for (struct cds_wfcq_node *node = first.next, *next; node; node = next) {
        next = node->next;
        cp_task_notify(caa_container_of(node, struct co_task, message.node));
    }
}

static int await(struct cp_group *group, bool interruptible) {
    static const struct cp_wait_kind kinds[] = {
        {.name = "group", .lingers = true, .withdraw = cp_waitq_withdraw},
        {.name = "group", .lingers = true, .withdraw = cp_waitq_withdraw, .interruptible = true}};
    size_t state = atomic_load_explicit(&group->state, memory_order_acquire);
    if (!state)
        return 0;
    struct cp_coro *co = cp_self();
    if (co->task && co->task->group == group)
        return -EDEADLK;
    struct cp_spinlock *lock = cp_lock_for(group);
    cp_spin_lock(lock);
    while (state && !atomic_compare_exchange_weak(&group->state, &state, state | CP_GROUP_AWAITED))
        continue;
    if (state) {
        cp_wait_begin(co, &kinds[interruptible], group);
        cp_waitq_push(&group->waiters, &co->waiter);
    }
    cp_spin_unlock(lock);
    return state ? cp_park_for_children(co) : 0;
}

int co_group_wait(co_group_t *public) {
    struct cp_group *group = (struct cp_group *)public;
    int error = group ? await(group, true) : -EINVAL;
    if (error == -EINVAL || error == -EDEADLK)
        return error;
    if (error) {
        co_group_cancel(public);
        await(group, false);
    }
    if (cp_peek(&group->cancelled))
        cp_poke(&group->cancelled, false);
    return error;
}
