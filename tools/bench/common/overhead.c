/* What a hook adds to a call made outside any coroutine.
 *
 * Between two processes a system call varies by far more than the few nanoseconds in question. So
 * one process alternates short bursts of the function that its name resolves to and of libc's own,
 * and takes the median difference. Linked without copool the two are the same function, which
 * shows the noise of the method.
 *
 * Each of the two has call sites of its own, as in a real program. One site that alternates between
 * them makes even an empty wrapper seem to cost 7 ns. */
#include "bench.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define INLINE static inline __attribute__((always_inline))

enum { BURST = 200 };

static int zero_fd;

/* Calls `name` BURST times and returns how long that took. */
INLINE int64_t transfer_burst(void *scope, const char *name) {
    ssize_t (*transfer)(int, void *, size_t);
    char byte = 0;
    *(void **)&transfer = dlsym(scope, name);
    int64_t start = now_ns();
    for (int i = 0; i < BURST; i++)
        CHECK(transfer(zero_fd, &byte, 1) == 1);
    return now_ns() - start;
}

INLINE int64_t read_burst(void *scope) {
    return transfer_burst(scope, "read");
}

INLINE int64_t write_burst(void *scope) {
    return transfer_burst(scope, "write");
}

INLINE int64_t mutex_burst(void *scope) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int (*lock)(pthread_mutex_t *);
    int (*unlock)(pthread_mutex_t *);
    *(void **)&lock = dlsym(scope, "pthread_mutex_lock");
    *(void **)&unlock = dlsym(scope, "pthread_mutex_unlock");
    int64_t start = now_ns();
    for (int i = 0; i < BURST; i++)
        CHECK(lock(&mutex) == 0 && unlock(&mutex) == 0);
    return now_ns() - start;
}

static void *nothing(void *arg) {
    return arg;
}

INLINE void measure(int64_t (*burst)(void *scope)) {
    long pairs = N / BURST + 1;
    void *libc = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    int64_t *whole = calloc((size_t)pairs, sizeof *whole);
    int64_t *added = calloc((size_t)pairs, sizeof *added);
    zero_fd = open("/dev/zero", O_RDWR | O_CLOEXEC);
    CHECK(libc && whole && added && zero_fd >= 0);

    /* glibc takes short cuts until a process has had a second thread. */
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);

    for (long i = 0; i < pairs; i++) {
        int64_t own = i & 1 ? burst(libc) : 0;
        whole[i] = burst(RTLD_DEFAULT);
        added[i] = whole[i] - (i & 1 ? own : burst(libc));
    }
    report("time", percentile(whole, pairs, 50) / BURST);
    report("added", percentile(added, pairs, 50) / BURST);
    free(whole);
    free(added);
}

WORKLOAD(plain_read) {
    measure(read_burst);
}

WORKLOAD(plain_write) {
    measure(write_burst);
}

WORKLOAD(plain_mutex) {
    measure(mutex_burst);
}
