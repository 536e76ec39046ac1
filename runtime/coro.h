/* The coroutine record, and the thread that runs it. A thread's own stack has a record too, its
 * main context, so that plain threads wait like coroutines. */
#ifndef CP_RUNTIME_CORO_H
#define CP_RUNTIME_CORO_H

#include "runtime/annotate.h"
#include "runtime/base.h"
#include "runtime/queue.h"
#include "runtime/record.h"
#include "runtime/spinlock.h"
#include "runtime/timer.h"

#include <urcu/list.h>

struct cp_coro;
struct cp_env;
struct cp_shares;

/* A coroutine's place in a wait queue. */
struct cp_waiter {
    struct cp_waiter *next; /* NULL once a waker has taken it out */
    struct cp_waiter *prev;
    struct cp_coro *co;
    void *data; /* the queue's own use */
};

/* Who may change a state: the coroutine's own thread, and any claimer for WAITING to CLAIMED. */
enum cp_state {
    CP_RUNNING,   /* on the CPU, or on the call stack below the one that is */
    CP_READY,     /* in the run queue */
    CP_WAITING,   /* parked; open to a claim */
    CP_CLAIMED,   /* parked; its wake, or the coroutine itself, is on the way to the env */
    CP_SUSPENDED, /* yielded, until co_resume */
    CP_NEW,       /* has no context yet */
    CP_DONE
};

enum cp_flag {
    CP_MAIN = 1 << 0,      /* a thread's main context */
    CP_SHARED = 1 << 1,    /* runs on a share stack */
    CP_HAS_ERRNO = 1 << 2, /* has stopped with an errno other than 0 */
    CP_CANCELLED = 1 << 3, /* known to be cancelled */
    CP_UNWATCHED = 1 << 4, /* runs a task whose cancellers cannot find it yet */
    CP_HOOKS = 1 << 5,     /* libc's calls park */
    CP_DOOMED = 1 << 6,    /* released while running: freed once it stops */
    CP_CARRIER = 1 << 7,   /* made by a pool, to run tasks */
    CP_OVERDUE = 1 << 8,   /* was cancelled or late at its last checkpoint */
    CP_FRESH = 1 << 9,     /* its task has neither parked nor migrated */
    CP_ENROLLED = 1 << 10, /* `member` is in its group's list */
    CP_AT_HOME = 1 << 11,  /* a carrier on a worker of its task's pool, with its usual stack */
    CP_NAMED = 1 << 12,    /* its task has a name */
    CP_ENDING = 1 << 13,   /* runs destructors and then frees itself: a closing env waits for it */
    CP_DEADLINE = 1 << 14, /* `deadline` is not CO_NEVER */
    CP_STREAMS = 1 << 15   /* has lately met a split channel */
};

/* Something that a coroutine owns until it ends: specifics, scratch memory. */
struct cp_local {
    struct cp_local *next;
    /* Frees it, and identifies its kind. It runs on a task or thread that ends, and may wait
     * there; or on whoever releases a co_create coroutine. */
    void (*destroy)(struct cp_local *local);
    /* Runs on a co_create coroutine that returns, which co_reset may start again. May be NULL. */
    void (*returned)(struct cp_local *local);
    bool of_call;
};

struct cp_coro {
    /* The first cache line has all that a switch touches, and the second the rest of a wait. */
    void *sp;          /* its context, while it is not running */
    atomic_int result; /* of its wait; a switch finds it just after `sp` */
    atomic_uint state; /* an enum cp_state */
    union {
        struct cp_message message; /* while it is in an inbox */
        struct {
            struct cp_coro *next, *prev; /* in the run queue */
        };
        uintptr_t word; /* while it waits: an item on its way out or in */
    };
    _Atomic(struct cp_env *) env; /* NULL: a thread with no env, or one whose env has closed */
    struct cp_coro *resumer;      /* who called co_resume; NULL if the loop continued it */
    uint16_t flags;
    uint8_t credit;                  /* ready calls left until the next checkpoint */
    uint8_t failures;                /* waits that failed in a row */
    int saved_errno;                 /* if CP_HAS_ERRNO */
    const struct cp_wait_kind *kind; /* what it waits for; NULL after a yield */

    struct cp_waiter waiter;
    void *object; /* on what it waits */
    struct cp_timer timer;

    int64_t deadline;
    uint32_t since_ms; /* the env's clock when the wait began */
    uint16_t shields;
    uint16_t no_park; /* pthread locks held: hooked calls block the thread, and it cannot migrate */
    struct cp_local *locals;
    struct cds_list_head sibling; /* in its env's list */
    union {
        struct {
            co_fn_t fn; /* from co_create */
            void *arg;
        };
        struct cds_list_head member; /* a carrier: in its task's group */
    };
    struct co_task *task; /* what a carrier runs now; else NULL */
    union {
        co_fn_t task_fn;  /* that task's function, for diagnostics */
        const char *name; /* CP_NAMED: both change under its env's `coros_lock` */
    };

    union {
        struct { /* a private stack */
            struct cp_arena *arena;
            char *stack; /* its lowest address */
        };
        struct { /* CP_SHARED */
            struct cp_share *share;
            char *image; /* its frames, while another coroutine has the stack */
        };
    };
    uint32_t stack_size; /* of the private stack, or the room in `image` */
    uint16_t size;       /* of this allocation */
    struct cp_notes notes;
};

/* The C++ runtime's exception state for a thread. */
struct cp_exceptions {
    void *caught;
    unsigned uncaught;
};

/* See ready.h. */
struct cp_run_queue {
    struct cp_coro *first;
    int count; /* of those that are ready */
};

struct cp_thread {
    /* First what every switch touches. */
    struct cp_coro *current; /* NULL until the thread first needs `main` */
    struct cp_env *env;
    int *errno_at;
    struct cp_exceptions *exceptions;
    struct cp_run_queue ready;
    int budget;               /* switches and task starts left in this turn; none without an env */
    struct cp_run_queue held; /* ready, but waiting while starved tasks catch up */
    struct cp_records records;
    uint32_t random;
    uint32_t submitted; /* tasks given to pools from outside */
    atomic_uint futex;  /* where a thread with no env waits */
    struct cp_spin_history spins;
    struct cp_coro main;
};

/* Read it afresh, in another function, after anything that may migrate. */
extern __thread struct cp_thread cp_thread;

struct cp_coro *cp_thread_enter(void);

/* The caller's record: a coroutine, or the thread's main context. Never NULL. A hook, which must
 * not set anything up, reads cp_thread.current instead. */
CP_INLINE struct cp_coro *cp_self(void) {
    struct cp_coro *co = cp_thread.current;
    return CP_LIKELY(co) ? co : cp_thread_enter();
}

CP_INLINE struct cp_env *cp_env_of(const struct cp_coro *co) {
    return cp_peek(&co->env);
}

/* Should libc's calls park for this value of cp_thread.current? */
CP_INLINE bool cp_hooks_park(const struct cp_coro *co) {
    return co && (co->flags & CP_HOOKS) && !co->no_park;
}

/* Starts a thread of the library's own, with every signal blocked, joinable or detached. Returns 0
 * or -errno. */
int cp_thread_create(pthread_t *thread, const char *name, void *(*fn)(void *), void *arg);
int cp_thread_start(const char *name, void *(*fn)(void *), void *arg);

/* A coroutine of `env` in state CP_NEW, on one of `shares` or else on a stack of `stack_size`
 * bytes, as cp_stack_round gives them. NULL if there is no memory or no stack. */
struct cp_coro *cp_coro_create(struct cp_env *env, size_t stack_size, struct cp_shares *shares);
/* Gives a CP_NEW coroutine a context that calls entry(co), which begins with cp_note_arrival. */
void cp_coro_prepare(struct cp_coro *co, void (*entry)(void *));
/* Ends the calling coroutine. With `release` it is freed too. */
_Noreturn void cp_coro_exit(struct cp_coro *co, bool release);
/* Frees a co_create coroutine of any thread, whatever its state. */
void cp_coro_release(struct cp_coro *co);
/* The lowest address and size of the stack that it runs on. Not for a main context. */
char *cp_coro_stack(const struct cp_coro *co, size_t *size);
/* Frees a coroutine that is in no queue and not running. `env` is its env, or NULL. */
void cp_coro_free(struct cp_env *env, struct cp_coro *co);
/* Its last step, unless the cache takes the coroutine. */
void cp_coro_destroy(struct cp_env *env, struct cp_coro *co);
/* Adds the coroutine to the env's list, or takes it out. */
void cp_coro_link(struct cp_env *env, struct cp_coro *co);
void cp_coro_unlink(struct cp_env *env, struct cp_coro *co);

/* Where the frames on a private stack begin. Tops differ by up to 31 lines, so that they fall into
 * different cache sets, and still leave half of the first page to frames. */
CP_INLINE char *cp_coro_top(const struct cp_coro *co) {
    enum { LINE_BITS = 5 };
    size_t stagger = (uint32_t)((uintptr_t)co->stack >> 12) * 0x9e3779b1U >> (32 - LINE_BITS);
    return co->stack + co->stack_size - (co->stack_size > 8192 ? stagger * CP_CACHE_LINE : 0);
}

enum { CP_CREDIT = 65 };

/* What a function finds when it starts: no deadline, no shield, no lock held. */
CP_INLINE void cp_coro_clear_limits(struct cp_coro *co) {
    co->flags &= (uint16_t) ~(CP_DEADLINE | CP_CANCELLED | CP_OVERDUE);
    co->credit = CP_CREDIT;
    co->deadline = CO_NEVER;
    co->shields = 0;
    co->no_park = 0;
}

/* Does `address` lie in the share stack that `co` runs on? No one else may use it then. */
bool cp_on_share_stack(const struct cp_coro *co, const void *address);

struct cp_local *cp_local_find(struct cp_coro *co, void (*destroy)(struct cp_local *));
void cp_local_add(struct cp_coro *co, struct cp_local *local, void (*destroy)(struct cp_local *));
/* The same, but it is also destroyed if the call that the coroutine is in will never go on. */
void cp_local_add_for_call(struct cp_coro *co, struct cp_local *local,
                           void (*destroy)(struct cp_local *));
/* Takes it out of the coroutine's list, where it is, and does not destroy it. */
void cp_local_remove(struct cp_coro *co, struct cp_local *local);
void cp_locals_returned(struct cp_coro *co);
void cp_locals_abandon(struct cp_coro *co);
void cp_locals_destroy(struct cp_coro *co);

/* Memory for the length of one call that waits: wait nodes, or a copy of what lies on a share
 * stack. The next call reuses it, and it is freed with the coroutine. NULL: no memory. */
void *cp_scratch(struct cp_coro *co, size_t size);

#endif
