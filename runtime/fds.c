/* An env's own fds, and the record of them that lets close_range spare them. The calls go straight
 * to the kernel, past the hooks. */
#include "runtime/env.h"

#include "runtime/memory.h"
#include "runtime/rcu.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE_SLOTS = 254 };

/* Pages are only ever added, so readers need no lock. A slot holds an fd plus one, or 0. */
static struct page {
    _Atomic(struct page *) next;
    atomic_int slots[PAGE_SLOTS];
} first_page;

static bool replace(int old_fd, int new_fd) {
    for (struct page *page = &first_page; page; page = atomic_load(&page->next)) {
        for (int i = 0; i < PAGE_SLOTS; i++) {
            int expected = old_fd + 1;
            if (cp_peek(&page->slots[i]) == expected &&
                atomic_compare_exchange_strong(&page->slots[i], &expected, new_fd + 1))
                return true;
        }
    }
    return false;
}

/* A program that starts without the standard fds later puts its own there, or writes to them. */
static int above_standard(int fd) {
    if (fd > STDERR_FILENO)
        return fd;
    int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved < 0)
        moved = -errno;
    (void)syscall(SYS_close, fd);
    return moved;
}

/* Takes the result of the call that made the fd. */
static int own(int fd) {
    if ((fd = fd < 0 ? -errno : above_standard(fd)) < 0)
        return fd;
    while (!replace(-1, fd)) {
        struct page *page = cp_zalloc(sizeof *page);
        if (!page) {
            (void)syscall(SYS_close, fd);
            return -ENOMEM;
        }
        struct page *next = atomic_load(&first_page.next);
        do
            cp_poke(&page->next, next);
        while (!atomic_compare_exchange_weak(&first_page.next, &next, page));
    }
    return fd;
}

static void disown(int fd) {
    if (fd >= 0) {
        replace(fd, -1);
        (void)syscall(SYS_close, fd);
    }
}

int cp_env_next_own_fd(int from) {
    int lowest = -1;
    for (struct page *page = &first_page; page; page = atomic_load(&page->next)) {
        for (int i = 0; i < PAGE_SLOTS; i++) {
            int fd = cp_peek(&page->slots[i]) - 1;
            if (fd >= 0 && fd >= from && (lowest < 0 || fd < lowest))
                lowest = fd;
        }
    }
    return lowest;
}

struct move {
    int from, result;
};

static void move_fd(struct cp_env *env, void *arg) {
    struct move *move = arg;
    atomic_int *const fds[] = {&env->epoll_fd, &env->inbox.event_fd, &env->timer_fd};
    for (size_t i = 0; i < CAA_ARRAY_SIZE(fds); i++) {
        if (*fds[i] != move->from)
            continue;
        move->result = own((int)syscall(SYS_fcntl, move->from, F_DUPFD_CLOEXEC, 0));
        if (move->result >= 0)
            *fds[i] = move->result;
    }
}

int cp_env_vacate_fd(int fd) {
    struct move move = {fd, -EBUSY};
    cp_env_each(move_fd, &move);
    if (move.result < 0)
        return move.result;
    cp_rcu_synchronize(); /* a waker may still ring the old number */
    replace(fd, -1);
    return 0;
}

/* Edge-triggered, so that the fd need never be read. */
int cp_env_adopt_fd(struct cp_env *env, int fd) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = 0};
    if ((fd = own(fd)) < 0 || syscall(SYS_epoll_ctl, env->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0)
        return fd;
    int error = -errno;
    disown(fd);
    return error;
}

int cp_env_open_fds(struct cp_env *env) {
    cp_queue_init(&env->inbox.queue);
    cp_queue_init(&env->received);
    cp_poke(&env->inbox.doze, CP_AWAKE);
    env->inbox.event_fd = env->timer_fd = -1;
    env->epoll_fd = own((int)syscall(SYS_epoll_create1, EPOLL_CLOEXEC));
    if (env->epoll_fd < 0)
        return env->epoll_fd;
    int fd = cp_env_adopt_fd(env, (int)syscall(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (fd < 0) {
        disown(atomic_exchange(&env->epoll_fd, -1));
        return fd;
    }
    env->inbox.event_fd = fd;
    return 0;
}

void cp_env_close_fds(struct cp_env *env) {
    disown(atomic_exchange(&env->epoll_fd, -1));
    disown(atomic_exchange(&env->inbox.event_fd, -1));
    disown(atomic_exchange(&env->timer_fd, -1));
}
