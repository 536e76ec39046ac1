/* Share stacks: many coroutines of one env take turns on a stack. When one needs it, the frames of
 * the one that has it are copied to that one's image. */
#ifndef CP_RUNTIME_SHARE_H
#define CP_RUNTIME_SHARE_H

#include "runtime/coro.h"

struct cp_share {
    struct cp_coro *occupant; /* whose frames are on it */
    char *stack, *top;
    struct cp_arena *arena;
    struct cp_shares *set;
    size_t users;
    co_env_id_t env; /* of its users */
};

struct cp_shares {
    struct cp_spinlock lock; /* guards `dealt`, and each share's `users` and `env` */
    unsigned count, dealt;
    size_t stack_size;
    struct cp_shares *next; /* the owner's use */
    struct cp_share shares[];
};

/* NULL: no memory. */
struct cp_shares *cp_shares_create(unsigned count, size_t stack_size);
/* Returns 0, or -EBUSY while a coroutine uses one. */
int cp_shares_free(struct cp_shares *set);

/* Deals the next stack to a new coroutine. Returns 0, -ENOMEM, or -EBUSY if another env uses it. */
int cp_share_join(struct cp_shares *set, struct cp_coro *co, co_env_id_t env);
void cp_share_leave(struct cp_coro *co);

/* Frames lie at the end of an image. A large one ends at a cache line, as the stack does, which
 * makes the copy a quarter faster. */
static inline char *cp_image_frames(const struct cp_coro *co, size_t size) {
    return co->image + co->stack_size - size;
}

/* Drops the coroutine's frames, wherever they are. */
void cp_share_vacate(struct cp_coro *co);
/* Makes a first context in the coroutine's image. */
void cp_share_prepare(struct cp_coro *co, void (*entry)(void *));
/* Puts the coroutine's frames on its stack. The caller runs on another stack. */
void cp_share_occupy(struct cp_coro *co);

#endif
