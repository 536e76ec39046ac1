/* Under a descriptor limit of 2^30, the highest fd works, in little memory. A kernel would need 8
 * GiB for a table that long, so this program claims the limit, and that number is an alias of a
 * real fd. */
#include "tests/support/helpers.h"
#include "tests/support/intercept.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { LIMIT = 1 << 30, HIGHEST = LIMIT - 1 };

static int real_fd;

int getrlimit(__rlimit_resource_t resource, struct rlimit *limit) {
    *limit = (struct rlimit){LIMIT, LIMIT};
    return resource == RLIMIT_NOFILE ? 0 : prlimit(0, resource, NULL, limit);
}

long intercept(long number, long arguments[SYSCALL_ARGUMENTS]) {
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        if ((int)arguments[i] == HIGHEST)
            arguments[i] = real_fd;
    if (number != SYS_ppoll || arguments[1] != 1)
        return pass_to_kernel(number, arguments);
    struct pollfd *one = as_pointer(arguments[0]);
    int asked = one->fd;
    one->fd = asked == HIGHEST ? real_fd : asked;
    long ready = pass_to_kernel(number, arguments);
    one->fd = asked;
    return ready;
}

static void *await_input(void *unused) {
    (void)unused;
    struct pollfd input = {.fd = HIGHEST, .events = POLLIN};
    require(co_poll(NULL, &input, 1, -1) == 1);
    return as_pointer(input.revents);
}

static void *give_input(void *arg) {
    require(co_sleep(CO_MS(1)) == 0 && eventfd_write(real_fd, 1) == 0);
    return arg;
}

static void *close_highest(void *arg) {
    require(co_sleep(CO_MS(1)) == 0);
    co_close(HIGHEST);
    return arg;
}

/* On one worker, so the neighbour runs only if the waiter parks. */
static intptr_t wait_beside(co_pool_t *pool, co_fn_t neighbour) {
    co_task_t *waiter = spawn_on(pool, 0, await_input, NULL);
    result_of(spawn_on(pool, 0, neighbour, NULL));
    return result_of(waiter);
}

int main(void) {
    alarm(60);
    real_fd = eventfd(0, 0);
    co_pool_t *pool = pool_of(1);
    require(wait_beside(pool, give_input) == POLLIN);
    require(eventfd_read(real_fd, &(eventfd_t){0}) == 0);
    require(wait_beside(pool, close_highest) == POLLNVAL);
    require(resident_bytes() < 32 << 20 || in_mode(SLOW_MODES)); /* of the whole process */
    co_pool_free(pool);
    return 0;
}
