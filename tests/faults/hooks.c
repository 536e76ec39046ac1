/* Scenarios of the hooks that need memory or a thread. */
#include "tests/faults/faults.h"
#include "tests/hook/stub_dns.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

/* libc's resolver reports some of its own shortages as other errors, so any error will do. */
static void *look_up_names(void *arg) {
    const struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(0x0a000007)}};
    struct addrinfo *list;
    if (granted(getaddrinfo("h7.test", NULL, &(struct addrinfo){.ai_family = AF_INET}, &list) ==
                0)) {
        require(memcmp(list->ai_addr, &address, sizeof address) == 0);
        freeaddrinfo(list);
    }
    char name[16];
    if (granted(getnameinfo((const struct sockaddr *)&address, sizeof address, name, sizeof name,
                            NULL, 0, NI_NAMEREQD) == 0))
        require(strcmp(name, "h7.test") == 0);
    const struct hostent *host = gethostbyname("many.test"); /* too large for the first buffer */
    if (granted(host))
        require(host->h_addr_list[STUB_MANY - 1] && !host->h_addr_list[STUB_MANY]);
    return arg;
}

static bool look_ups(void) {
    return as_task(look_up_names);
}

/* A setenv that fails leaves the old value. */
static void *set_private_variable(void *arg) {
    const char *values[] = {"first", "second"}, *expected = "none";
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        expected = ok_posix(setenv("PRIVATE", values[i], 1)) ? values[i] : expected;
        const char *value = getenv("PRIVATE");
        require(strcmp(value ? value : "none", expected) == 0);
    }
    return arg;
}

static bool environment(void) {
    log_capture();
    co_set_env_list((const char *[]){"PRIVATE"}, 1);
    if (granted(!log_count("co_set_env_list: out of memory")))
        return as_task(set_private_variable);
    return untroubled();
}

static void *nap(void *arg) {
    usleep(2000);
    return arg;
}

static void time_out_on_shared_objects(void) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += end.tv_nsec < 998000000 ? 2000000 : 0;
    sem_t sem;
    require(sem_init(&sem, true, 0) == 0);
    require(sem_timedwait(&sem, &end) == -1 && errno == ETIMEDOUT);

    pthread_condattr_t shared;
    pthread_cond_t cond;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_condattr_init(&shared);
    pthread_condattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_cond_init(&cond, &shared);
    pthread_mutex_lock(&mutex);
    int error = pthread_cond_timedwait(&cond, &mutex, &end);
    require(error == 0 || error == ETIMEDOUT);
    pthread_mutex_unlock(&mutex);
}

/* These calls have no error for a shortage, so they must get by. */
static void *wait_through_stand_ins(void *arg) {
    pthread_t thread;
    if (ok(-pthread_create(&thread, NULL, nap, arg)))
        require(join_thread(thread) == as_number(arg));
    pid_t child;
    int status = -1;
    if (ok(-posix_spawnp(&child, "sleep", NULL, NULL, (char *[]){"sleep", "0.002", NULL}, environ)))
        require(waitpid(child, &status, 0) == child && status == 0);
    int file = memfd_create("file", 0);
    require(fsync(file) == 0 && close(file) == 0);
    time_out_on_shared_objects();
    return NULL;
}

static bool stand_ins(void) {
    return as_task(wait_through_stand_ins);
}

static void *use_other_fd_calls(void *arg) {
    int fds[2], epoll = epoll_create1(0), file = memfd_create("file", 0);
    unix_pair(fds);
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fds[0], &set);
    int ready = select(fds[0] + 1, &set, NULL, NULL, &(struct timeval){.tv_usec = 200});
    require(!ok_posix(ready) || ready == 0);
    ready = epoll_wait(epoll, &(struct epoll_event){0}, 1, 1);
    require(!ok_posix(ready) || ready == 0);

    char byte = 0;
    require(pwrite(file, "x", 1, 0) == 1);
    if (ok_posix(sendfile(fds[0], file, NULL, 1)))
        require(read(fds[1], &byte, 1) == 1 && byte == 'x');
    require(lseek(file, 0, SEEK_CUR) == (byte == 'x'));
    require(!close(fds[0]) && !close(fds[1]) && !close(epoll) && !close(file));
    return arg;
}

static bool other_fd_calls(void) {
    return as_task(use_other_fd_calls);
}

const struct scenario hook_scenarios[] = {
    {SCENARIO(look_ups), .needs_dns = true},
    {SCENARIO(environment)},
    {SCENARIO(stand_ins)},
    {SCENARIO(other_fd_calls)},
    {0},
};
