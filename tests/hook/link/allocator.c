/* An allocator that uses hooked calls while it starts, before any of copool's constructors, and
 * that cannot be entered again meanwhile. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int state; /* 1: starting; 2: started */

static void configure(void) {
    char byte;
    int fd = open("/dev/zero", O_RDONLY);
    if (!getenv("ALLOCATOR_OPTIONS") || getenv("ALLOCATOR") || read(fd, &byte, 1) != 1 || close(fd))
        abort();
}

__attribute__((constructor)) static void start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (state == 2)
        return;
    if (state++ == 1)
        abort();
    pthread_mutex_lock(&mutex);
    pthread_once(&once, configure);
    pthread_mutex_unlock(&mutex);
    state = 2;
}

void *malloc(size_t size) {
    start();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    start();
    return __libc_calloc(count, size);
}
