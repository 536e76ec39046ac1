/* The fd table: what is known about each fd number, and who waits on it.
 *
 *   who                                       may touch
 *   any thread                                the atomic fields
 *   the holder of the record's lock           `waiters`, `last_waiter`, and writes to `registered`
 *   a signal handler, inside a lock or pin    `generation` and `flags`; it leaves the rest to the
 *                                             code that it interrupted
 *
 * Records are never freed. One whose fd was not seen to be made knows nothing that a wait depends
 * on, so the kernel is asked each time. */
#ifndef CP_RUNTIME_IO_FD_H
#define CP_RUNTIME_IO_FD_H

#include "runtime/spinlock.h"
#include "runtime/wait.h"

/* How to try a call without blocking. */
enum cp_fd_kind {
    CP_FD_UNKNOWN,
    CP_FD_SOCKET,   /* MSG_DONTWAIT */
    CP_FD_PIPE,     /* RWF_NOWAIT, else poll first and write no more than is sure to fit */
    CP_FD_EVENT,    /* eventfd and its kin: RWF_NOWAIT, else poll first */
    CP_FD_DEVICE,   /* poll first */
    CP_FD_TERMINAL, /* poll first, and write in pieces */
    CP_FD_FILE,     /* never waits, as far as poll can tell */
    CP_FD_KIND = 7
};

enum cp_fd_flag {
    CP_FD_TRACKED = 1 << 3,     /* it was seen to be made, so its close will be seen too */
    CP_FD_ALIASED = 1 << 4,     /* other numbers or processes can change its mode and options */
    CP_FD_NONBLOCKING = 1 << 5, /* as its user sees it */
    CP_FD_DISGUISED = 1 << 6,   /* a blocking listener that is really non-blocking */
    CP_FD_TCP = 1 << 7,         /* plain TCP: a short read has drained it */
    CP_FD_TUNED = 1 << 8,       /* a timeout or low-water mark has been set on it */
    CP_FD_LOW_WATER = 1 << 9,   /* SO_RCVLOWAT has been set */
    CP_FD_TROUBLED = 1 << 10,   /* has shown RDHUP, PRI, ERR or HUP */
    CP_FD_WANTS_OUT = 1 << 11,  /* envs register it for output too */
    CP_FD_CLOSING = 1 << 12,    /* the number may be changing hands: believe and store nothing */
    CP_FD_QUIET = 1 << 13,      /* a listener whose last accept had to wait */
    CP_FD_WATCHED = 1 << 14,    /* has been waited on, so cp_fd_each must visit it */
    CP_FD_NO_NOWAIT = 1 << 15   /* and the next bit: reads, and writes, refuse RWF_NOWAIT */
};

enum {
    CP_FD_CHUNK_BITS = 16,
    CP_FD_CHUNK = 1 << CP_FD_CHUNK_BITS,
    CP_FD_SLOTS = 192 /* of envs; slot 0 is that of any env beyond them */
};

#define CP_FD_TIMEOUT_UNKNOWN UINT32_MAX

struct cp_fd {
    _Alignas(CP_CACHE_LINE) struct cp_spinlock lock;
    atomic_uint generation; /* changes whenever the number is closed or handed out */
    atomic_uint flags;
    atomic_uint pins;          /* calls in progress that a close must wait for */
    atomic_uint timeout_ms[2]; /* SO_RCVTIMEO and SO_SNDTIMEO */
    atomic_uint forks;         /* cp_fd_forks when it was made */
    atomic_uchar drained_by;   /* the slot of an env that has read it dry and had no event since */
    uint8_t last_waiter;       /* the slot of the env that waited on it last */
    struct cp_waitq waiters;   /* each one's `data` holds the events that it waits for */
    atomic_uint registered[CP_FD_SLOTS / 32]; /* a bit for each env whose epoll instance has it */
};

/* The thread's part in the table. */
struct cp_fd_thread {
    struct cp_fd *volatile inside; /* the record that it has locked or pinned */
    volatile bool interrupted;     /* a signal handler has closed that fd meanwhile */
    uint8_t borrowed;              /* a vfork child runs here, and its fds are not the table's */
};

#pragma GCC visibility push(hidden)
extern __thread struct cp_fd_thread cp_fd_thread;
extern _Atomic(struct cp_fd *) cp_fd_chunks[];
/* Grows when this process or an ancestor starts a child, which can change an older fd's mode. */
extern atomic_uint cp_fd_forks;
#pragma GCC visibility pop

/* For ThreadSanitizer, which sees no ordering in calls that pass libc by. */
#define CP_IO_TOKEN ((void *)&cp_fd_forks)

/* NULL if nothing near that number has a record. */
CP_INLINE struct cp_fd *cp_fd_find(int fd) {
    struct cp_fd *chunk =
        atomic_load_explicit(&cp_fd_chunks[(unsigned)fd >> CP_FD_CHUNK_BITS], memory_order_acquire);
    return CP_LIKELY(chunk) ? &chunk[(unsigned)fd % CP_FD_CHUNK] : NULL;
}

struct cp_fd *cp_fd_grow(int fd) CP_COLD;

/* Never NULL: a bad fd, or lack of memory, gives a shared record that is for ever CP_FD_CLOSING. */
CP_INLINE struct cp_fd *cp_fd_get(int fd) {
    struct cp_fd *record = cp_fd_find(fd);
    return CP_LIKELY(record) ? record : cp_fd_grow(fd);
}

/* Makes sure that cp_fd_each reaches this fd. */
void cp_fd_note(int fd);
/* Visits the records of the numbers from `first` to `last` that may be in use. */
void cp_fd_each(unsigned first, unsigned last, void (*visit)(struct cp_fd *, int fd, unsigned arg),
                unsigned arg);

/* Does the rest of a close that a signal handler began. */
void cp_fd_catch_up(struct cp_fd *record) CP_COLD;

CP_INLINE void cp_fd_enter(struct cp_fd *record) {
    cp_fd_thread.inside = record;
    atomic_signal_fence(memory_order_seq_cst);
}

CP_INLINE void cp_fd_leave(struct cp_fd *record) {
    atomic_signal_fence(memory_order_seq_cst);
    cp_fd_thread.inside = NULL;
    if (CP_UNLIKELY(cp_fd_thread.interrupted))
        cp_fd_catch_up(record);
}

CP_INLINE void cp_fd_lock(struct cp_fd *record) {
    cp_fd_enter(record);
    cp_spin_lock(&record->lock);
}

CP_INLINE void cp_fd_unlock(struct cp_fd *record) {
    cp_spin_unlock(&record->lock);
    cp_fd_leave(record);
}

/* Keeps the number from being closed until cp_fd_unpin, which must follow whatever the result.
 * False if it has been closed since `generation`. Do not block or switch in between. */
CP_INLINE bool cp_fd_pin(struct cp_fd *record, unsigned generation) {
    cp_fd_enter(record);
    /* Count the pin before loading the generation. Pairs with retire(), which does the reverse;
     * otherwise each can miss the other, and the call reaches the number's next owner. */
    atomic_fetch_add(&record->pins, 1);
    return atomic_load(&record->generation) == generation;
}

CP_INLINE void cp_fd_unpin(struct cp_fd *record) {
    atomic_fetch_sub_explicit(&record->pins, 1, memory_order_release);
    cp_fd_leave(record);
}

/* Claims the waiters of `env` (NULL: all) that wait for any of `events`, and chains them by `prev`.
 * Hold the lock. */
CP_INLINE struct cp_waiter *cp_fd_claim(struct cp_fd *record, const struct cp_env *env,
                                        unsigned events) {
    struct cp_waiter *claimed = NULL, *first = record->waiters.first;
    for (struct cp_waiter *waiter = first ? first->prev : NULL, *older; waiter; waiter = older) {
        cp_waiter_prefetch(waiter);
        older = waiter == first ? NULL : waiter->prev;
        if (!((uintptr_t)waiter->data & events) || (env && cp_env_of(waiter->co) != env))
            continue;
        cp_waitq_unlink(&record->waiters, waiter);
        if (cp_wait_claim(waiter->co)) {
            waiter->prev = claimed;
            claimed = waiter;
        }
    }
    return claimed;
}

/* Sets and clears flags, unless the fd has been closed since `generation`. */
void cp_fd_update(struct cp_fd *record, unsigned generation, unsigned set, unsigned clear);

/* The kind of `fd`, from the kernel; CP_FD_FILE for a bad one. */
enum cp_fd_kind cp_fd_probe(int fd, struct cp_fd *record);

/* The rest report what the program does with its fds. They are safe in signal handlers, do nothing
 * in a vfork child or for a negative fd, and keep errno. */

/* The kernel has handed out `fd`, which is returned. */
int cp_fd_opened(int fd, unsigned flags);
int cp_fd_socket_opened(int fd, int domain, int type, int protocol);
int cp_fd_accepted(int fd, int listener, int flags);
int cp_fd_duplicated(int fd, int original);
/* For the fds that a message has carried into, or out of, the process. */
void cp_fd_rights_moved(const struct msghdr *message, bool received);

/* Before and after the start of a child process, as other threads may make fds in between. */
void cp_fd_inherited(void);

/* Is it an env's? A program that closes it is closing every fd, or one of its own twice. */
bool cp_fd_is_spared(int fd);

/* Around whatever closes the numbers from `first` to `last`. Waiters get -EBADF. */
void cp_fd_closing(unsigned first, unsigned last);
void cp_fd_closed(unsigned first, unsigned last);

#endif
