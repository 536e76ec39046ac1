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

typedef struct stCoRoutineAttr_t {
    int stack_size;
    stShareStack_t *share_stack;
    void *spare[2];
#ifdef __cplusplus
    stCoRoutineAttr_t() : stack_size(128 * 1024), share_stack(), spare() {}
#endif
} stCoRoutineAttr_t;

typedef void *(*pfn_co_routine_t)(void *);
typedef int (*pfn_co_eventloop_t)(void *);

int co_create(stCoRoutine_t **co, const stCoRoutineAttr_t *attr, pfn_co_routine_t fn, void *arg);
void co_resume(stCoRoutine_t *co);
#if !defined(__cpp_impl_coroutine) && (!defined(__cplusplus) || __cplusplus <= 201703L)
void co_yield(stCoRoutine_t *co);
#endif
void co_yield_ct(void);
void co_release(stCoRoutine_t *co);
void co_reset(stCoRoutine_t *co);
stCoRoutine_t *co_self(void);

stCoEpoll_t *co_get_epoll_ct(void);
void co_eventloop(stCoEpoll_t *epoll, pfn_co_eventloop_t callback, void *arg);
int co_poll(stCoEpoll_t *epoll, struct pollfd fds[], nfds_t nfds, int timeout_ms);

stCoCond_t *co_cond_alloc(void);
int co_cond_free(stCoCond_t *cond);
int co_cond_signal(stCoCond_t *cond);
int co_cond_broadcast(stCoCond_t *cond);
int co_cond_timedwait(stCoCond_t *cond, int timeout_ms);

void co_enable_hook_sys(void);
void co_disable_hook_sys(void);
bool co_is_enable_sys_hook(void);
int co_accept(int fd, struct sockaddr *addr, socklen_t *len);

int co_setspecific(pthread_key_t key, const void *value);
void *co_getspecific(pthread_key_t key);
stShareStack_t *co_alloc_sharestack(int count, int stack_size);
int co_free_sharestack(stShareStack_t *stacks);
void co_set_env_list(const char *names[], size_t count);
void co_log_err(const char *format, ...) __attribute__((format(printf, 1, 2)));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
