/* A thread's first and last dealings with the library. */
#include "runtime/coro.h"

#include "runtime/env.h"
#include "runtime/fork.h"
#include "runtime/log.h"
#include "runtime/wait.h"

#include <sched.h>
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): the C++ ABI's name; NULL in a C program
extern struct cp_exceptions *__cxa_get_globals(void) __attribute__((weak, visibility("default")));

__thread struct cp_thread cp_thread;

static pthread_key_t exit_key;
static struct cp_exceptions no_exceptions; /* never written */

/* pthread_exit inside a coroutine comes back on the thread's own stack. */
static void drop_call_stack(struct cp_env *env) {
    struct cp_coro *co;
    cp_ready_settle();
    cds_list_for_each_entry (co, &env->coros, sibling) {
        if (cp_peek(&co->state) != CP_RUNNING)
            continue;
        if (co->task) {
            cp_log("a thread exited inside a task, which will never finish");
            env->driver->moving(co, false);
        }
        cp_poke(&co->state, CP_DONE);
    }
    cp_thread.current = &cp_thread.main;
    cp_thread.main.flags &= (uint16_t)~CP_HAS_ERRNO;
    env->looper = NULL;
    env->loops = 0;
    cp_wait_abandon(&cp_thread.main);
}

static void thread_exit(void *unused) {
    (void)unused;
    if (cp_thread.env && cp_thread.current != &cp_thread.main)
        drop_call_stack(cp_thread.env);
    do {
        if (cp_thread.env)
            cp_env_close(cp_thread.env);
        cp_locals_destroy(&cp_thread.main);
    } while (cp_thread.env); /* a destructor has opened another */
    cp_records_release(&cp_thread.records);
    cp_thread.current = NULL; /* a later destructor that calls us starts over */
}

static void set_up_process(void) {
    if (pthread_key_create(&exit_key, thread_exit) != 0)
        cp_log("no pthread key is left, so threads must call co_env_close before they exit");
    cp_fork_install();
}

struct cp_coro *cp_thread_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct cp_coro *main = &cp_thread.main;
    main->flags = CP_MAIN;
    main->credit = CP_CREDIT;
    main->deadline = CO_NEVER;
    main->waiter.co = main;
    cp_note_thread(&main->notes);
    cp_thread.random = (uint32_t)cp_now();
    cp_thread.submitted = cp_thread.random << 8;
    cp_thread.errno_at = &errno;
    cp_thread.exceptions = __cxa_get_globals ? __cxa_get_globals() : &no_exceptions;
    cp_thread.current = main;

    pthread_once(&once, set_up_process);
    (void)pthread_setspecific(exit_key, main);
    return main;
}

#ifdef CP_ASAN
/* AddressSanitizer allocates while a thread starts, and a fork meanwhile would leave its allocator
 * locked in the child. The program cannot know of our threads, so we wait for that to be over. */
struct start {
    void *(*fn)(void *);
    void *arg;
    atomic_bool done;
};

static void *announce_start(void *arg) {
    struct start *start = arg;
    void *(*fn)(void *) = start->fn;
    arg = start->arg;
    atomic_store(&start->done, true);
    return fn(arg);
}

static int create(pthread_t *thread, void *(*fn)(void *), void *arg) {
    struct start start = {fn, arg, false};
    int error = pthread_create(thread, NULL, announce_start, &start);
    while (!error && !atomic_load(&start.done))
        sched_yield();
    return error;
}
#else
static int create(pthread_t *thread, void *(*fn)(void *), void *arg) {
    return pthread_create(thread, NULL, fn, arg);
}
#endif

int cp_thread_create(pthread_t *thread, const char *name, void *(*fn)(void *), void *arg) {
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int error = create(thread, fn, arg);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (error)
        return -error;
    (void)pthread_setname_np(*thread, name);
    cpu_set_t cpus; /* the process's, not the one CPU of a pinned worker */
    if (sched_getaffinity(getpid(), sizeof cpus, &cpus) == 0)
        (void)pthread_setaffinity_np(*thread, sizeof cpus, &cpus);
    return 0;
}

int cp_thread_start(const char *name, void *(*fn)(void *), void *arg) {
    pthread_t thread;
    int error = cp_thread_create(&thread, name, fn, arg);
    return error ? error : -pthread_detach(thread);
}

int *co_errno_location(void) {
    return &errno;
}
