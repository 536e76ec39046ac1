/* libco's interface: coroutines that the program resumes itself, and one thread's loop. */
#ifndef CO_ROUTINE_H
#define CO_ROUTINE_H

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct stCoRoutine_t stCoRoutine_t;
typedef struct stCoRoutineEnv_t stCoRoutineEnv_t;
typedef struct stCoEpoll_t stCoEpoll_t;
typedef struct stShareStack_t stShareStack_t;

typedef struct stCoCond_t {
    uint64_t opaque[4];
} stCoCond_t;

typedef void *(*pfn_co_routine_t)(void *);
typedef int (*pfn_co_eventloop_t)(void *);

/** coroutines that the program runs itself
 *
 * co_create makes a coroutine of the calling thread, without running it. It returns 0, -ENOMEM,
 * -EMFILE or -EINVAL. The caller owns the coroutine, also once it has finished.
 *
 * co_resume runs it at once, and returns when it yields, returns or waits. The thread's loop
 * continues one that waited; only co_resume continues one that yielded. Resuming one that waits in
 * co_poll or on a cond ends that wait with 0. Resuming a finished one does nothing, and one of
 * another thread only logs a line.
 *
 * co_release frees it without unwinding, from any thread. co_reset makes the next resume start from
 * the top, and keeps the hook flag and specifics. Both withdraw any wait. If one had just ended,
 * its lock or permit is passed on, but an item or a cond's signal counts as delivered.
 *
 * co_self is NULL until the thread has an env, and then also names its main context. */
typedef struct stCoRoutineAttr_t {
    int stack_size; /* rounded up to a page; at most 1 GiB; 0 or less: 128 KiB */
    stShareStack_t *share_stack;
    void *spare[2];
#ifdef __cplusplus
    stCoRoutineAttr_t() : stack_size(128 * 1024), share_stack(), spare() {}
#endif
} stCoRoutineAttr_t;
int co_create(stCoRoutine_t **co, const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg);
void co_resume(stCoRoutine_t *co);
void co_release(stCoRoutine_t *co);
void co_reset(stCoRoutine_t *co);
stCoRoutine_t *co_self(void);

/** suspend the caller until co_resume
 *
 * Both suspend the calling coroutine, whatever `co` names. Outside one they only log a line. In
 * C++20 co_yield is a keyword, so use co_yield_ct. */
void co_yield_ct(void);
#if !defined(__cpp_impl_coroutine) && (!defined(__cplusplus) || __cplusplus <= 201703L)
void co_yield(stCoRoutine_t *co);
#endif

/** run this thread's loop
 *
 * co_eventloop calls `callback` after every turn, and about every millisecond when idle, until it
 * returns -1. With none it never returns, and has no tick. It may be entered again, also inside a
 * coroutine, and the callback may resume coroutines. co_get_epoll_ct makes the env if need be; a
 * thread only ever runs its own loop. */
void co_eventloop(stCoEpoll_t *epoll, pfn_co_eventloop_t callback, void *arg);
stCoEpoll_t *co_get_epoll_ct(void);

/** poll and accept that park
 *
 * These are poll(2) and accept(2), and return -1 with errno. They park whether hooks are on or off,
 * and can be cut short. With no fds, co_poll is a sleep. */
int co_poll(stCoEpoll_t *epoll, struct pollfd fds[], nfds_t nfds, int timeout_ms);
int co_accept(int fd, struct sockaddr *addr, socklen_t *len);

/** conditions
 *
 * co_cond_signal wakes the oldest waiter and co_cond_broadcast all, in order. They never switch,
 * and any thread may call them. A signal with no waiter is lost. The cond may be freed right after
 * a broadcast.
 *
 * co_cond_timedwait parks with no mutex; for ever if `timeout_ms` is 0 or less. It returns 0 on a
 * timeout too, and can be cut short. co_cond_alloc returns NULL if there is no memory. */
int co_cond_signal(stCoCond_t *cond);
int co_cond_broadcast(stCoCond_t *cond);
int co_cond_timedwait(stCoCond_t *cond, int timeout_ms);
stCoCond_t *co_cond_alloc(void);
int co_cond_free(stCoCond_t *cond);

/** make libc's blocking calls park
 *
 * The flag belongs to the coroutine and is not inherited. It starts on in a task, and off in a
 * co_create coroutine. Before the thread has an env, enabling it does nothing. */
void co_enable_hook_sys(void);
void co_disable_hook_sys(void);
bool co_is_enable_sys_hook(void);

/** values private to a coroutine
 *
 * Keys come from pthread_key_create or co_key_create. Outside a coroutine these are pthread's own
 * calls. Like that one, co_setspecific returns 0, or a positive EINVAL or ENOMEM. */
int co_setspecific(pthread_key_t key, const void *value);
void *co_getspecific(pthread_key_t key);

/** stacks that many coroutines share
 *
 * co_alloc_sharestack makes `count` guarded stacks, at most 1,048,576, which co_create deals round
 * robin; or returns NULL with errno. A coroutine's frames are copied out when another needs its
 * stack, so no one else may point into them. It may still pass local buffers to I/O and channel
 * calls.
 *
 * co_free_sharestack returns 0, or -EBUSY while a coroutine that is not released uses them. */
stShareStack_t *co_alloc_sharestack(int count, int stack_size);
int co_free_sharestack(stShareStack_t *stacks);

/** environment variables private to each coroutine
 *
 * With hooks on, getenv, setenv and unsetenv treat the listed names as the coroutine's own, and as
 * unset at first. Only the first call that names any counts. */
void co_set_env_list(const char *names[], size_t count);

/** write a line to the library's log
 *
 * Formats as printf does. The line is cut after about 480 bytes. It never parks. */
void co_log_err(const char *format, ...) __attribute__((format(printf, 1, 2)));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
