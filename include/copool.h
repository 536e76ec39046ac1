/* copool: blocking-style C on every core. */
#ifndef COPOOL_H
#define COPOOL_H

#include "co_routine_inner.h"

#include <errno.h>
#include <signal.h>
#include <sys/select.h> /* sigset_t, also under a strict -std=c11 */
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define CO_NEVER INT64_MAX
#define CO_MS(n) ((int64_t)(n)*1000000)
#define CO_MUST_CHECK __attribute__((warn_unused_result))

typedef void *(*co_fn_t)(void *arg);
typedef uint64_t co_env_id_t;
typedef struct co_pool co_pool_t;
typedef struct co_task co_task_t;
typedef struct co_chan co_chan_t;
typedef stCoCond_t co_cond_t;

typedef struct co_group {
    uint64_t opaque[8];
} co_group_t;

typedef struct co_mutex {
    uint64_t opaque[4];
} co_mutex_t;

typedef struct co_rwlock {
    uint64_t opaque[8];
} co_rwlock_t;

typedef struct co_sem {
    uint64_t opaque[4];
} co_sem_t;

/* Envs and handoff */

void co_env_close(void);
co_env_id_t co_env_id(void);
int co_migrate(co_env_id_t to);
int co_env_fd(void);
int co_env_step(int64_t max_wait);

int *co_errno_location(void);
#undef errno
#define errno (*co_errno_location())

/* Pools */

typedef struct co_pool_opts {
    const char *name;
    int threads;
    size_t stack_size;
    size_t max_tasks;
    void (*on_start)(int worker, void *arg);
    void (*on_stop)(int worker, void *arg);
    void *arg;
    uint64_t spare[4];
} co_pool_opts_t;

int co_pool_create(co_pool_t **pool, const co_pool_opts_t *opts);
int co_pool_threads(co_pool_t *pool);
co_env_id_t co_pool_env(co_pool_t *pool, int worker);
/* The index of the worker that runs the caller, or -ESRCH on any other thread. */
int co_pool_worker(void);
int co_pool_shutdown(co_pool_t *pool, int64_t grace);
void co_pool_free(co_pool_t *pool);

/* Tasks */

typedef struct co_spawn_opts {
    co_pool_t *pool;
    co_env_id_t env;
    co_group_t *group;
    const char *name;
    int64_t deadline;
    size_t stack_size;
    bool share_stack;
    uint64_t spare[2];
} co_spawn_opts_t;

CO_MUST_CHECK int co_spawn(co_task_t **task, const co_spawn_opts_t *opts, co_fn_t fn, void *arg);
CO_MUST_CHECK int co_go(co_fn_t fn, void *arg);
int co_join(co_task_t *task, void **result);
int co_task_wait(co_task_t *task);
void co_detach(co_task_t *task);
void co_cancel(co_task_t *task);
int co_group_wait(co_group_t *group);
void co_group_cancel(co_group_t *group);

/* The caller itself */

int64_t co_now(void);
int co_sleep(int64_t duration);
void co_sched_yield(void);
int64_t co_set_deadline(int64_t when);
int64_t co_limit_deadline(int64_t when);
int64_t co_shield_begin(void);
void co_shield_end(int64_t deadline);
bool co_cancelled(void);
int co_key_create(pthread_key_t *key, void (*destroy)(void *));
int co_signal_wait(const sigset_t *set);
int co_blocking(co_fn_t fn, void *arg, void **result);

/* Channels */

typedef struct co_case {
    co_chan_t *chan;
    bool send;
    void *item;
    int result;
    uint64_t spare[1];
} co_case_t;

int co_chan_create(co_chan_t **chan, size_t item_size, size_t capacity);
int co_chan_send(co_chan_t *chan, const void *item);
int co_chan_recv(co_chan_t *chan, void *item);
int co_chan_try_send(co_chan_t *chan, const void *item);
int co_chan_try_recv(co_chan_t *chan, void *item);
void co_chan_close(co_chan_t *chan);
void co_chan_free(co_chan_t *chan);
int co_chan_select(co_case_t *cases, size_t count);

/* Locks */

void co_mutex_lock(co_mutex_t *mutex);
bool co_mutex_trylock(co_mutex_t *mutex);
void co_mutex_unlock(co_mutex_t *mutex);
void co_rwlock_rdlock(co_rwlock_t *lock);
void co_rwlock_wrlock(co_rwlock_t *lock);
void co_rwlock_unlock(co_rwlock_t *lock);
int co_cond_wait(co_cond_t *cond, co_mutex_t *mutex);
int co_sem_wait(co_sem_t *sem);
void co_sem_post(co_sem_t *sem, unsigned count);

/* Servers */

typedef struct co_serve_opts {
    co_spawn_opts_t spawn;
    size_t max_conns;
    int64_t grace;
    uint64_t spare[4];
} co_serve_opts_t;

/* Room for any address that co_net_address writes. */
#define CO_ADDRESS_MAX 128

int co_net_listen(const char *address);
int co_net_dial(const char *address);
int co_net_address(int fd, char *buf, size_t size);
/* The same for the other end of a connection. */
int co_net_peer_address(int fd, char *buf, size_t size);
int co_net_serve(int listener, const co_serve_opts_t *opts, void (*handler)(int fd, void *arg),
                 void *arg);
int co_net_wait_request(int fd);

/* POSIX calls */

ssize_t co_read(int fd, void *buf, size_t size);
ssize_t co_write(int fd, const void *buf, size_t size);
ssize_t co_recvmsg(int fd, struct msghdr *msg, int flags);
ssize_t co_sendmsg(int fd, const struct msghdr *msg, int flags);
int co_connect(int fd, const struct sockaddr *addr, socklen_t len);
int co_close(int fd);

/* Looking inside */

typedef struct co_stats {
    uint64_t spawned;     /* tasks accepted */
    uint64_t finished;    /* tasks that have returned */
    uint64_t live;        /* tasks queued or started, and not finished */
    uint64_t steals;      /* unstarted tasks taken from another worker */
    uint64_t migrations;  /* coroutines that arrived through co_migrate */
    uint64_t wakeups;     /* times the loop came out of a sleep */
    uint64_t stalls;      /* times a coroutine held the worker past COPOOL_STALL_MS */
    uint64_t queued;      /* tasks that have not started */
    uint64_t busy_ns;     /* time spent running */
    uint64_t idle_ns;     /* time spent asleep or spinning */
    uint64_t stacks;      /* private stacks, in use and cached */
    uint64_t stack_bytes; /* the address space of those stacks */
    uint64_t spare[8];
} co_stats_t;

int co_pool_stats(co_pool_t *pool, int worker, co_stats_t *stats);
/* Writes the counters of every worker of `pool` to `fd`, in Prometheus text format. */
int co_pool_metrics(co_pool_t *pool, int fd);
int co_dump(int fd);
bool co_hooks_live(void);
void co_set_log(void (*log)(const char *line, void *arg), void *arg);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
