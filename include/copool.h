/** copool - coroutines that run blocking-style C on every core
 *
 * Each thread has an env: an epoll instance, timers, a run queue and an inbox. A pool is a set of
 * such threads, its workers. A task is a coroutine that a pool schedules and frees. Once started it
 * stays on its thread until it calls co_migrate, and libc's blocking calls park it rather than the
 * thread. Build with `pkg-config --cflags --libs copool`.
 *
 * Unless its page says otherwise, a call works from a task, a co_create coroutine or a plain
 * thread. It returns 0, or a count, index or fd, on success and a negative errno on failure. Times
 * are nanoseconds on CLOCK_MONOTONIC. A zeroed options struct, or NULL, means the defaults. Names
 * are copied, and a parameter called `result` may be NULL. Leave the `spare` fields zero.
 *
 * A call that parks lets the thread's other coroutines run. A thread with no env sleeps instead,
 * and costs no fd, except in co_net_serve or a co_poll of several fds. A waiter that has been woken
 * may free the channel, lock or group at once. A call that "can be cut short" gives -ECANCELED or
 * -ETIMEDOUT, as co_set_deadline describes.
 *
 * These environment variables tune it; the manual's tuning.md has their values: COPOOL_THREADS,
 * COPOOL_STACK_SIZE, COPOOL_PIN, COPOOL_SPIN_US, COPOOL_BLOCKING_THREADS, COPOOL_STACK_GUARD,
 * COPOOL_STALL_MS and COPOOL_DUMP_SIGNAL. A bad value logs one line, and each call that needs it
 * gives -EINVAL. */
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

/* These five are the caller's memory: ready when zeroed, with nothing to destroy. */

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

/** name or end this thread's env
 *
 * co_env_id makes the env if need be and returns its id, which is never reused; or 0 if it cannot
 * be made.
 *
 * co_env_close refuses new work, runs what the inbox has accepted, cancels the env's tasks and runs
 * them to their end. Its co_create coroutines stop, and any thread may then release them. A thread
 * that exits closes its env. Inside a coroutine or on a worker, the call only logs a line. */
co_env_id_t co_env_id(void);
void co_env_close(void);

/** move the calling coroutine to another thread
 *
 * Returns on the thread of the env `to`, which may be any thread's. Deadline, cancellation, errno,
 * hook flag and specifics travel along. Neither a deadline nor cancellation stops it.
 *
 * Compilers keep the addresses of thread-local variables across calls, so a function that migrates
 * must not use one on both sides. errno is safe in code that includes <copool.h>, which defines it
 * through co_errno_location.
 *
 * Returns 0; -ESRCH, without moving, if that env is gone; -EINVAL on a thread's main context or a
 * share stack; -EBUSY while the caller holds a pthread lock. */
int co_migrate(co_env_id_t to);
int *co_errno_location(void);

#undef errno
#define errno (*co_errno_location())

/** run this thread's coroutines from the host's own loop
 *
 * co_env_fd returns an fd that is readable while work or a timer is due. The env owns it: only poll
 * it, and ask again after a fork. co_env_step takes one turn of the loop. If nothing is due it
 * waits, for at most `max_wait`, until it has run something.
 *
 * Both make the env if need be, and fail with -EMFILE, -ENOMEM or -EINVAL if they cannot. */
int co_env_fd(void);
int co_env_step(int64_t max_wait);

/** start a pool of workers, and ask about it
 *
 * co_pool_create blocks the thread until every worker has run `on_start`. It returns 0, -EINVAL for
 * a bad option or setting, -ENOMEM, -EMFILE or -EAGAIN. Wherever a call takes a pool, NULL is the
 * default pool, which starts on first use; that call may then give these errors too.
 *
 * co_pool_env returns a worker's env, or 0 if there is no such worker. co_pool_worker returns the
 * index of the worker that runs the caller, or -ESRCH on any other thread. */
typedef struct co_pool_opts {
    const char *name;
    int threads;                             /* 1 to 1024; 0: COPOOL_THREADS */
    size_t stack_size;                       /* 16 KiB to 1 GiB; 0: COPOOL_STACK_SIZE */
    size_t max_tasks;                        /* queued and started together; 0: no limit */
    void (*on_start)(int worker, void *arg); /* on each worker, before its first task */
    void (*on_stop)(int worker, void *arg);  /* and after its last */
    void *arg;
    uint64_t spare[4];
} co_pool_opts_t;
int co_pool_create(co_pool_t **pool, const co_pool_opts_t *opts);
int co_pool_threads(co_pool_t *pool);
co_env_id_t co_pool_env(co_pool_t *pool, int worker);
int co_pool_worker(void);

/** stop a pool
 *
 * co_pool_shutdown refuses spawns from outside the pool, stops every co_net_serve on it, waits up
 * to `grace` for its tasks, cancels the rest, waits for those and joins the threads. It parks, and
 * cannot be cut short. It returns 0; -ETIMEDOUT if it had to cancel; or -EDEADLK, with no effect,
 * from inside the pool.
 *
 * co_pool_free shuts down with no grace, if need be, and frees the pool. Task handles stay valid.
 * NULL is the default pool here too; its next use starts a new one. */
int co_pool_shutdown(co_pool_t *pool, int64_t grace);
void co_pool_free(co_pool_t *pool);

/** start a task
 *
 * Queues fn(arg) and returns without switching. A task that was accepted runs exactly once, even if
 * it is cancelled first, so it can free its argument. It starts with hooks on, and inherits nothing
 * from its spawner. With `task` NULL it is detached; otherwise the caller must join or detach the
 * handle. co_go is a detached spawn with the defaults.
 *
 * Returns 0; -EAGAIN at the pool's `max_tasks`; -ESHUTDOWN; -ESRCH if `env` is gone; -ENOMEM, also
 * when stacks are running out, which is logged; or -EINVAL, also if `arg` or `group` points into
 * the caller's share stack. */
typedef struct co_spawn_opts {
    co_pool_t *pool;   /* NULL: that of `env`, else the calling task's, else the default pool */
    co_env_id_t env;   /* start on this env, never stolen; 0: anywhere in the pool */
    co_group_t *group; /* to join; may be NULL */
    const char *name;  /* for logs and dumps; the first 255 bytes are kept */
    int64_t deadline;  /* absolute; 0: none */
    size_t stack_size; /* 16 KiB to 1 GiB; 0: the pool's */
    bool share_stack;  /* small when parked; others may not point into it, and it cannot migrate */
    uint64_t spare[2];
} co_spawn_opts_t;
CO_MUST_CHECK int co_spawn(co_task_t **task, const co_spawn_opts_t *opts, co_fn_t fn, void *arg);
CO_MUST_CHECK int co_go(co_fn_t fn, void *arg);

/** wait for, let go of or cancel a task
 *
 * co_join parks until the task has returned, stores its result and frees the handle. If the caller
 * is cancelled or passes its deadline, it cancels the task, waits on, does the same and returns
 * -ECANCELED or -ETIMEDOUT. A task that joins itself gets -EDEADLK, and keeps the handle.
 *
 * co_task_wait is an ordinary wait: it can be cut short, cancels nothing and frees nothing.
 * co_detach gives up the handle.
 *
 * co_cancel makes the task's present and later waits fail with -ECANCELED. It never switches, and
 * may be called any number of times until the handle is joined or detached. */
int co_join(co_task_t *task, void **result);
int co_task_wait(co_task_t *task);
void co_detach(co_task_t *task);
void co_cancel(co_task_t *task);

/** wait for or cancel a group of tasks
 *
 * co_group_wait never returns while a member runs. If the caller is cancelled or passes its
 * deadline, it cancels the group, waits on and returns -ECANCELED or -ETIMEDOUT; otherwise 0. The
 * group is then as new. A member that calls it gets -EDEADLK.
 *
 * co_group_cancel cancels the members, and those spawned into the group later. A member may call
 * it. It never switches. */
int co_group_wait(co_group_t *group);
void co_group_cancel(co_group_t *group);

/** read the clock, sleep, or let others run
 *
 * co_now is CLOCK_MONOTONIC. co_sleep parks for at least `duration`, and can be cut short.
 * co_sched_yield lets the thread's other ready coroutines and unstarted tasks run first. */
int64_t co_now(void);
int co_sleep(int64_t duration);
void co_sched_yield(void);

/** bound the caller's waits
 *
 * A deadline, like cancellation, belongs to the coroutine or plain thread and stays in force. A
 * call that would have to wait fails with ETIMEDOUT, or with ECANCELED, which wins if both apply.
 * One that can finish at once does, so a passed deadline makes a wait a try; but after 64 or more
 * such calls one may fail, so that a reader whose source never runs dry still stops. A call that
 * has taken effect reports success. Waits that keep failing pause now and then.
 *
 * co_set_deadline takes an absolute time, or CO_NEVER, and returns the previous one.
 * co_limit_deadline only ever shortens it.
 *
 * co_shield_begin, for clean-up, holds off cancellation and lifts the deadline, which it returns
 * for co_shield_end. Shields nest. co_cancelled tells the truth whatever the shield. */
int64_t co_set_deadline(int64_t when);
int64_t co_limit_deadline(int64_t when);
int64_t co_shield_begin(void);
void co_shield_end(int64_t deadline);
bool co_cancelled(void);

/** make a specific that is destroyed with its coroutine
 *
 * The key serves co_setspecific. `destroy` gets each value that is not NULL when its coroutine or
 * thread ends. It may wait. If its coroutine released itself or was released by another thread, an
 * env that closes cancels it and runs it to its end. Returns 0, -EINVAL, -EAGAIN or -ENOMEM. */
int co_key_create(pthread_key_t *key, void (*destroy)(void *));

/** wait for a signal
 *
 * Parks until one in `set` arrives, on whichever thread, and returns its number. From the first
 * call on the set stays caught, so none is lost between calls. It can be cut short. Returns -EINVAL
 * if none of the set can be caught, or -EAGAIN if no thread can start. */
int co_signal_wait(const sigset_t *set);

/** run a function that blocks on another thread
 *
 * Parks while an offload thread runs fn(arg), and stores the result. It can be cut short only until
 * the function has started. Returns 0, -ENOMEM, -EAGAIN if no thread can start, or -EINVAL, also if
 * `arg` points into the caller's share stack. A function that has started runs on if its caller is
 * released or reset, so it must not use such a caller's stack. */
int co_blocking(co_fn_t fn, void *arg, void **result);

/** pass items between coroutines and threads
 *
 * A channel holds up to `capacity` copies of items; with 0, a sender waits for a receiver. Items
 * and waiters are first in, first out. co_chan_create returns 0, -ENOMEM, or -EINVAL if the size
 * overflows.
 *
 * co_chan_send and co_chan_recv park, and can be cut short. The try calls never switch, and give
 * -EAGAIN instead. A receiver may pass NULL to drop the item.
 *
 * After co_chan_close senders, blocked ones too, get -EPIPE; receivers drain the buffer and then
 * get -EPIPE. Closing twice is harmless. co_chan_free closes and frees it; no call may begin on it
 * afterwards. A call may let others run before it reaches the channel, so unless it is known to be
 * blocked there, close the channel, and free it once that call has returned. */
int co_chan_create(co_chan_t **chan, size_t item_size, size_t capacity);
int co_chan_send(co_chan_t *chan, const void *item);
int co_chan_recv(co_chan_t *chan, void *item);
int co_chan_try_send(co_chan_t *chan, const void *item);
int co_chan_try_recv(co_chan_t *chan, void *item);
void co_chan_close(co_chan_t *chan);
void co_chan_free(co_chan_t *chan);

/** wait on several channels
 *
 * Parks until one case can happen, makes it happen and returns its index. Each ready case is as
 * likely as any other. A closed channel counts as ready. It can be cut short, and otherwise fails
 * with -ENOMEM, or -EINVAL, also beyond 16,777,216 cases. */
typedef struct co_case {
    co_chan_t *chan; /* NULL: the case is skipped */
    bool send;
    void *item;
    int result; /* of the chosen case: 0 or -EPIPE */
    uint64_t spare[1];
} co_case_t;
int co_chan_select(co_case_t *cases, size_t count);

/** locks for coroutines and threads
 *
 * A lock is ready when zeroed. It belongs to the coroutine, which may wait or migrate while it
 * holds it; it is not recursive, and starves no one. Locking parks, and cannot be cut short.
 * Unlocking never switches. Without contention there is no allocation and no system call. */
void co_mutex_lock(co_mutex_t *mutex);
bool co_mutex_trylock(co_mutex_t *mutex);
void co_mutex_unlock(co_mutex_t *mutex);
void co_rwlock_rdlock(co_rwlock_t *lock);
void co_rwlock_wrlock(co_rwlock_t *lock);
void co_rwlock_unlock(co_rwlock_t *lock);

/** wait for a condition
 *
 * Unlocks the mutex and parks until co_cond_signal or co_cond_broadcast. It can be cut short, and
 * holds the mutex again on every return. */
int co_cond_wait(co_cond_t *cond, co_mutex_t *mutex);

/** a counting semaphore
 *
 * A zeroed one has no permit. co_sem_wait takes one; it parks, and can be cut short. co_sem_post
 * gives `count`, to the oldest waiters first, and never switches. */
int co_sem_wait(co_sem_t *sem);
void co_sem_post(co_sem_t *sem, unsigned count);

/** open sockets by address
 *
 * An address is "127.0.0.1:80", "[::1]:80", "name:80", ":80" (every interface; loopback to dial),
 * "unix:/path" or "unix:@abstract". Port 0 lets the kernel choose.
 *
 * co_net_listen and co_net_dial return a close-on-exec socket with TCP_NODELAY, which the caller
 * owns. They park to resolve and connect, and can be cut short. A listener has SO_REUSEADDR and
 * replaces a dead unix socket; a live one gives -EADDRINUSE. A malformed address gives -EINVAL, an
 * unknown name -ENXIO, and a resolver that fails -EAGAIN.
 *
 * co_net_address and co_net_peer_address write a socket's two ends in the same form, and return 0,
 * or -ERANGE if `size` is too small. */
#define CO_ADDRESS_MAX 128 /* room for any address */
int co_net_listen(const char *address);
int co_net_dial(const char *address);
int co_net_address(int fd, char *buf, size_t size);
int co_net_peer_address(int fd, char *buf, size_t size);

/** run a task for each connection
 *
 * co_net_serve accepts on `listener`, which it takes over, spreads the handlers over the workers,
 * and closes each fd when its handler returns, unless co_close or a hooked call has closed it. At
 * `max_conns`, or out of fds or stacks, it pauses and drops no client.
 *
 * It stops when its caller is cancelled or passes its deadline, or the pool shuts down. It then
 * closes the listener, gives the handlers up to `grace`, cancels them, waits, and returns 0. A
 * negative `listener` is returned as it is. An fd that is no listening socket gives -EINVAL,
 * -ENOTSOCK or -EBADF, and stays open. If the calling coroutine is released or reset, or its env
 * closes, the listener is closed and the handlers are cancelled, but not waited for.
 *
 * In a handler, co_net_wait_request parks until there is input and returns 0, or -ESHUTDOWN once
 * serve stops, so that idle clients do not use up the grace. A connection that has sent nothing yet
 * counts as idle only when it is a second old. The call can be cut short. */
typedef struct co_serve_opts {
    co_spawn_opts_t spawn; /* for each handler; `group` must be NULL */
    size_t max_conns;      /* 0: no limit */
    int64_t grace;
    uint64_t spare[4];
} co_serve_opts_t;
int co_net_serve(int listener, const co_serve_opts_t *opts, void (*handler)(int fd, void *arg),
                 void *arg);
int co_net_wait_request(int fd);

/** blocking I/O that parks
 *
 * These are the POSIX calls, and return -1 with errno. They park whether hooks are on or off, can
 * be cut short, except a write to what is no socket, and raise no SIGPIPE on a socket. co_write
 * writes everything, as a blocking write does, or returns the count so far. co_close wakes whoever
 * waits on the fd, on any thread, with EBADF. */
ssize_t co_read(int fd, void *buf, size_t size);
ssize_t co_write(int fd, const void *buf, size_t size);
ssize_t co_recvmsg(int fd, struct msghdr *msg, int flags);
ssize_t co_sendmsg(int fd, const struct msghdr *msg, int flags);
int co_connect(int fd, const struct sockaddr *addr, socklen_t len);
int co_close(int fd);

/** read a pool's counters
 *
 * co_pool_stats reads one worker's, or with -1 the whole pool's, while they run. It returns 0 or
 * -EINVAL. co_pool_metrics writes them all to `fd` in Prometheus text format, parks while that is
 * full, and returns 0 or a negative errno. */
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
int co_pool_metrics(co_pool_t *pool, int fd);

/** list every coroutine
 *
 * Writes each one's name, env, what it waits for and for how long, and its backtrace. Identical
 * stacks are grouped. It needs no help from the threads, so it works while one is stuck. It parks
 * while `fd` is full, and returns 0 or a negative errno. */
int co_dump(int fd);

/** do libc's names reach this library?
 *
 * False after dlopen, a wrong link order or --disable-hooks. One line is then logged, with the
 * cause and the cure. The co_ calls work either way. */
bool co_hooks_live(void);

/** redirect the library's log
 *
 * `log` gets each line, without a newline, on whichever thread logs it, and must not wait through
 * the co_ calls. While the default pool starts, a call from `log` that needs it gives -EAGAIN. NULL
 * restores the default, stderr. */
void co_set_log(void (*log)(const char *line, void *arg), void *arg);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
