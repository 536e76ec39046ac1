/* The fd table, and the life of its records. */
#include "runtime/io/fd.h"

#include "runtime/env.h"
#include "runtime/hooks_live.h"
#include "runtime/io/mode.h"
#include "runtime/io/sys.h"
#include "runtime/rcu.h"

#include <limits.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <termios.h>

_Static_assert(sizeof(struct cp_fd) == CP_CACHE_LINE, "a record is one cache line");

__thread struct cp_fd_thread cp_fd_thread;
/* The upper half, for negative numbers, stays empty. Only pages that are used take memory. */
_Atomic(struct cp_fd *) cp_fd_chunks[(UINT_MAX >> CP_FD_CHUNK_BITS) + 1];
atomic_uint cp_fd_forks;

static atomic_int highest;
static struct cp_fd nowhere = {.flags = CP_FD_CLOSING};

struct cp_fd *cp_fd_grow(int fd) {
    if (cp_sys(fcntl, fd, F_GETFD) < 0)
        return &nowhere;
    int saved = errno;
    size_t size = CP_FD_CHUNK * sizeof(struct cp_fd);
    struct cp_fd *none = NULL, *chunk = mmap(NULL, size, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (chunk != MAP_FAILED) {
        madvise(chunk, size, MADV_NOHUGEPAGE);
        if (!atomic_compare_exchange_strong(&cp_fd_chunks[fd >> CP_FD_CHUNK_BITS], &none, chunk))
            munmap(chunk, size);
    }
    errno = saved;
    struct cp_fd *record = cp_fd_find(fd);
    return record ? record : &nowhere;
}

void cp_fd_note(int fd) {
    for (int seen = cp_peek(&highest); seen < fd;)
        if (atomic_compare_exchange_weak(&highest, &seen, fd))
            break;
}

void cp_fd_each(unsigned first, unsigned last, void (*visit)(struct cp_fd *, int fd, unsigned arg),
                unsigned arg) {
    if (first != last)
        last = CP_MIN(last, (unsigned)atomic_load(&highest));
    for (unsigned fd = first; fd <= last && fd <= INT_MAX; fd++) {
        struct cp_fd *record = cp_fd_find((int)fd);
        if (!record)
            fd |= CP_FD_CHUNK - 1;
        else if (first == last || cp_peek(&record->flags) || cp_peek(&record->generation))
            visit(record, (int)fd, arg);
    }
}

/* Wakes those who waited under an earlier generation, and lets their calls in progress finish. */
static void evict(struct cp_fd *record) {
    struct cp_fd_thread outer = cp_fd_thread; /* of the code that a signal handler interrupted */
    cp_fd_thread.interrupted = false;
    cp_fd_lock(record);
    for (unsigned word = 0; word < CP_FD_SLOTS / 32; word++)
        cp_poke(&record->registered[word], 0);
    cp_poke(&record->drained_by, 0);
    struct cp_waiter *claimed = cp_fd_claim(record, NULL, ~0U);
    cp_fd_unlock(record);
    cp_fd_thread = outer;

    for (struct cp_waiter *next; claimed; claimed = next) {
        next = claimed->prev;
        cp_poke(&claimed->co->result, 0);
        cp_rcu_enter(); /* by the inbox, as a signal handler must not touch the run queue */
        cp_wait_post(cp_env_of(claimed->co), claimed->co);
        cp_rcu_leave();
    }
    for (unsigned round = 0; atomic_load(&record->pins);)
        cp_backoff(&round);
}

void cp_fd_catch_up(struct cp_fd *record) {
    cp_fd_thread.interrupted = false;
    evict(record);
}

/* Ends the number's present generation. */
static void retire(struct cp_fd *record, int fd, unsigned flags) {
    cp_fd_note(fd);
    /* The flags go first: whoever sees the new generation must not believe the old ones. */
    cp_poke(&record->flags, CP_FD_CLOSING);
    atomic_fetch_add(&record->generation, 1);
    cp_chaos_point();
    if (cp_fd_thread.inside == record)
        cp_fd_thread.interrupted = true;
    else
        evict(record);
    atomic_store_explicit(&record->flags, flags, memory_order_release);
}

void cp_fd_update(struct cp_fd *record, unsigned generation, unsigned set, unsigned clear) {
    unsigned flags = atomic_load_explicit(&record->flags, memory_order_acquire), updated;
    do {
        updated = (flags & ~clear) | set;
        if (updated == flags || flags & CP_FD_CLOSING || cp_fd_thread.borrowed ||
            cp_peek(&record->generation) != generation)
            return;
    } while (!atomic_compare_exchange_weak(&record->flags, &flags, updated));
}

static enum cp_fd_kind kind_of(int fd) {
    struct stat64 status;
    struct termios modes;
    if (fstat64(fd, &status))
        return CP_FD_UNKNOWN;
    switch (status.st_mode & S_IFMT) {
    case S_IFSOCK:
        return cp_sys_option(fd, SO_TYPE) < 0 ? CP_FD_FILE : CP_FD_SOCKET; /* O_PATH */
    case S_IFIFO:
        return CP_FD_PIPE;
    case S_IFCHR:
        return cp_sys(ioctl, fd, TCGETS, &modes) ? CP_FD_DEVICE : CP_FD_TERMINAL;
    case 0:
        return CP_FD_EVENT;
    default:
        return CP_FD_FILE;
    }
}

enum cp_fd_kind cp_fd_probe(int fd, struct cp_fd *record) {
    int saved = errno;
    unsigned generation = atomic_load(&record->generation);
    enum cp_fd_kind kind = kind_of(fd);
    if (kind && cp_hooks_live()) {
        cp_fd_note(fd);
        cp_fd_update(record, generation, kind, CP_FD_KIND);
    }
    errno = saved;
    return kind ? kind : CP_FD_FILE;
}

static int open_record(int fd, unsigned flags, unsigned timeout_ms) {
    if (fd < 0 || cp_fd_thread.borrowed)
        return fd;
    struct cp_fd *record = flags ? cp_fd_get(fd) : cp_fd_find(fd);
    if (record && record != &nowhere) {
        cp_poke(&record->timeout_ms[0], timeout_ms);
        cp_poke(&record->timeout_ms[1], timeout_ms);
        cp_poke(&record->forks, cp_peek(&cp_fd_forks));
        retire(record, fd, flags);
    }
    return fd;
}

int cp_fd_opened(int fd, unsigned flags) {
    return open_record(fd, flags, 0);
}

static unsigned socket_flags(int type) {
    return CP_FD_SOCKET | CP_FD_TRACKED | (type & SOCK_NONBLOCK ? CP_FD_NONBLOCKING : 0);
}

int cp_fd_socket_opened(int fd, int domain, int type, int protocol) {
    bool tcp = (domain == AF_INET || domain == AF_INET6) &&
               (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
               (protocol == 0 || protocol == IPPROTO_TCP);
    return cp_fd_opened(fd, socket_flags(type) | (tcp ? CP_FD_TCP : 0));
}

/* A connection inherits its listener's options, as they were when it arrived. */
int cp_fd_accepted(int fd, int listener, int flags) {
    if (fd < 0)
        return fd;
    struct cp_fd *record = cp_fd_get(listener);
    unsigned parent = cp_peek(&record->flags);
    if (!(parent & (CP_FD_TRACKED | CP_FD_LOW_WATER)) &&
        cp_sys_option(fd, SO_PROTOCOL) == IPPROTO_TCP)
        parent |= CP_FD_TCP;
    bool plain = cp_fd_knows_options(parent) && !(parent & CP_FD_TUNED);
    return open_record(fd, socket_flags(flags) | (parent & (CP_FD_TCP | CP_FD_LOW_WATER)),
                       plain ? 0 : CP_FD_TIMEOUT_UNKNOWN);
}

/* Returns the flags that the fd had. */
static unsigned alias(int fd) {
    struct cp_fd *record = cp_fd_find(fd);
    if (!record)
        return 0;
    unsigned flags = cp_peek(&record->flags);
    if (flags & CP_FD_TRACKED)
        cp_fd_update(record, cp_peek(&record->generation), CP_FD_ALIASED, 0);
    return flags;
}

int cp_fd_duplicated(int fd, int original) {
    if (fd < 0)
        return fd;
    unsigned kept = alias(original) & (CP_FD_KIND | CP_FD_TRACKED | CP_FD_TCP | CP_FD_LOW_WATER);
    return cp_fd_opened(fd, kept | CP_FD_ALIASED);
}

void cp_fd_rights_moved(const struct msghdr *message, bool received) {
    struct msghdr copy = *message;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&copy); part; part = CMSG_NXTHDR(&copy, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            if (received)
                cp_fd_opened(fd, 0);
            else
                alias(fd);
        }
    }
}

void cp_fd_inherited(void) {
    atomic_fetch_add(&cp_fd_forks, 1);
}

bool cp_fd_is_spared(int fd) {
    const struct cp_fd *record = cp_fd_find(fd);
    if (record && cp_peek(&record->flags) & (CP_FD_TRACKED | CP_FD_ALIASED))
        return false; /* the program has made it, or has put its own there with dup2 */
    return fd >= 0 && !cp_fd_thread.borrowed && cp_env_next_own_fd(fd) == fd;
}

void cp_fd_closing(unsigned first, unsigned last) {
    if (!cp_fd_thread.borrowed)
        cp_fd_each(first, last, retire, CP_FD_CLOSING);
}

/* By now the number may have a new owner, whose flags stay. */
static void settle(struct cp_fd *record, int fd, unsigned closing) {
    (void)fd;
    atomic_compare_exchange_strong(&record->flags, &closing, 0);
}

void cp_fd_closed(unsigned first, unsigned last) {
    if (!cp_fd_thread.borrowed)
        cp_fd_each(first, last, settle, CP_FD_CLOSING);
}
