#include "runtime/share.h"

#include "arch/context.h"
#include "runtime/env.h"
#include "runtime/log.h"
#include "runtime/memory.h"
#include "runtime/stack.h"

#include <string.h>

enum { FIRST_IMAGE = CP_NEW_CONTEXT_SIZE, LARGE_IMAGE = 1024, RED_ZONE = 128 };

static size_t set_bytes(unsigned count) {
    return sizeof(struct cp_shares) + count * sizeof(struct cp_share);
}

int cp_shares_free(struct cp_shares *set) {
    bool busy = false;
    cp_spin_lock(&set->lock);
    for (unsigned i = 0; i < set->count; i++)
        busy |= set->shares[i].users > 0;
    cp_spin_unlock(&set->lock);
    if (busy)
        return -EBUSY;
    for (unsigned i = 0; i < set->count && set->shares[i].stack; i++)
        cp_stack_give(set->shares[i].arena, set->shares[i].stack);
    cp_free(set, set_bytes(set->count));
    return 0;
}

struct cp_shares *cp_shares_create(unsigned count, size_t stack_size) {
    struct cp_shares *set = cp_zalloc(set_bytes(count));
    if (!set)
        return NULL;
    set->count = count;
    set->stack_size = stack_size;
    for (struct cp_share *share = set->shares; share < set->shares + count; share++) {
        if (!(share->stack = cp_stack_take(stack_size, &share->arena))) {
            cp_shares_free(set);
            return NULL;
        }
        share->top = share->stack + stack_size;
        share->set = set;
    }
    return set;
}

int cp_share_join(struct cp_shares *set, struct cp_coro *co, co_env_id_t env) {
    char *image = cp_alloc(FIRST_IMAGE);
    if (!image)
        return -ENOMEM;
    cp_spin_lock(&set->lock);
    struct cp_share *share = &set->shares[set->dealt];
    set->dealt = (set->dealt + 1) % set->count;
    bool ours = !share->users || share->env == env;
    if (ours) {
        share->users++;
        share->env = env;
    }
    cp_spin_unlock(&set->lock);
    if (!ours) {
        cp_free(image, FIRST_IMAGE);
        return -EBUSY;
    }
    co->share = share;
    co->image = image;
    co->stack_size = FIRST_IMAGE;
    return 0;
}

void cp_share_vacate(struct cp_coro *co) {
    if (co->share->occupant == co)
        co->share->occupant = NULL;
}

void cp_share_leave(struct cp_coro *co) {
    struct cp_shares *set = co->share->set;
    cp_free(co->image, co->stack_size);
    cp_spin_lock(&set->lock); /* once their env has closed, any threads may release its users */
    cp_share_vacate(co);
    co->share->users--;
    cp_spin_unlock(&set->lock);
}

void cp_share_prepare(struct cp_coro *co, void (*entry)(void *)) {
    _Alignas(16) char context[FIRST_IMAGE];
    char *sp = cp_context_make(context + sizeof context, entry, co);
    size_t used = (size_t)(context + sizeof context - sp);
    cp_share_vacate(co);
    memcpy(cp_image_frames(co, used), sp, used);
    co->sp = co->share->top - used;
}

/* A switch cannot fail, so without memory it can only wait for some. */
static CP_NOINLINE void resize_image(struct cp_coro *co, size_t used) {
    size_t unit = used < LARGE_IMAGE ? 16 : CP_CACHE_LINE;
    size_t room = CP_MAX((used + unit - 1) / unit * unit, (size_t)FIRST_IMAGE);
    char *image = cp_alloc(room);
    if (!image && used <= co->stack_size)
        return;
    if (!image)
        cp_log("no memory to save %zu bytes of a share stack: this thread waits for some", used);
    for (unsigned round = 0; !image; image = cp_alloc(room))
        cp_backoff(&round);
    char *old_image = co->image;
    size_t old_room = co->stack_size;
    cp_spin_lock(&cp_thread.env->coros_lock); /* co_dump may be reading the old one */
    co->image = image;
    co->stack_size = (uint32_t)room;
    cp_spin_unlock(&cp_thread.env->coros_lock);
    cp_free(old_image, old_room);
}

static void evict(struct cp_coro *co) {
    size_t used = (size_t)(co->share->top - (char *)co->sp);
    if (used > co->stack_size || co->stack_size > 4 * used + 4096)
        resize_image(co, used);
    cp_note_plain_bytes(co->sp, used);
    memcpy(cp_image_frames(co, used), co->sp, used);
}

void cp_share_occupy(struct cp_coro *co) {
    struct cp_share *share = co->share;
    if (share->occupant == co)
        return;
    if (share->occupant)
        evict(share->occupant);
    share->occupant = co;
    size_t used = (size_t)(share->top - (char *)co->sp);
    cp_note_plain_bytes(share->stack, (size_t)(share->top - share->stack));
    cp_note_frames_gone((char *)co->sp - RED_ZONE, used + RED_ZONE);
    memcpy(co->sp, cp_image_frames(co, used), used);
}
