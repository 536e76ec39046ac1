/* co_net_serve: the caller accepts, and each connection is a task in one group.
 *
 *   who                      may touch
 *   the caller of serve      everything
 *   handlers, on any thread  `handler`, `arg`, `max_conns`, the atomics, `nudge` and `idle`
 *   the pool's shutdown      what stop() does
 *   the last handler         what retire() does, once the caller has been abandoned */
#include "pool/group.h"
#include "pool/pool.h"
#include "runtime/env.h"
#include "runtime/io/io.h"
#include "runtime/log.h"
#include "runtime/memory.h"
#include "runtime/rcu.h"
#include "runtime/settings.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

/* Fds and stacks may be freed by code that tells no one, so a shortage is also retried on a timer
 * that backs off between these two. */
#define FIRST_RETRY CP_MS
#define LAST_RETRY (64 * CP_MS)
#define LOG_INTERVAL (60 * CP_SECOND)

/* A client that has just connected is not idle: its request is on the way, and it will not retry as
 * it would on a connection that it had kept. */
#define FIRST_REQUEST_WAIT CP_SECOND

enum { IDLE_QUEUES = 64 };

/* The program may close it too, after which the number may be another fd's. */
struct owned_fd {
    int fd; /* -1: none, or it was closed out of the hooks' sight */
    unsigned generation;
};

struct server {
    /* Who waits for input or a stop, by env, so that workers share no lock on each request. */
    struct {
        _Alignas(CP_CACHE_LINE) struct cp_waitq waiters;
    } idle[IDLE_QUEUES];

    void (*handler)(int fd, void *arg);
    void *arg;
    size_t max_conns;
    atomic_bool stopping;
    atomic_bool paused; /* the acceptor wants a nudge when a connection ends */

    _Alignas(CP_CACHE_LINE) atomic_size_t live; /* counted only under `max_conns` */
    co_group_t handlers;
    co_sem_t nudge;
    struct cp_pool_watch watch;
    co_spawn_opts_t spawn;
    struct cp_local local; /* of the caller */
    struct owned_fd listener;
    struct owned_fd held; /* a client that has no handler yet */
    bool set_nodelay;     /* connections do not inherit it from the listener */
    int64_t retry_in;
    int64_t quiet_until; /* no shortage is logged before this time */
};

struct connection {
    struct cp_local local;
    struct server *server;
    struct owned_fd client;
    int64_t new_until; /* a stop waits this long for its first request; 0 once that has come */
};

static struct owned_fd own(int fd) {
    return (struct owned_fd){fd, cp_io_generation(fd)};
}

static bool is_open(struct owned_fd owned) {
    return owned.fd >= 0 && cp_io_generation(owned.fd) == owned.generation;
}

static void close_once(struct owned_fd owned) {
    if (is_open(owned))
        co_close(owned.fd);
}

/* Handlers */

static void free_connection(struct cp_local *local) {
    cp_free(caa_container_of(local, struct connection, local), sizeof(struct connection));
}

static void *run_handler(void *arg) {
    struct connection *connection = arg;
    struct server *server = connection->server;
    struct cp_coro *co = cp_self();
    cp_local_add(co, &connection->local, free_connection);
    if (!(co->flags & CP_NAMED)) /* logs and dumps then name it by its function */
        co->task_fn = (co_fn_t)(void (*)(void))server->handler;
    server->handler(connection->client.fd, server->arg);
    close_once(connection->client);

    /* Lower `live` before loading `paused`. Pairs with the store-then-load in wait_for_room();
     * otherwise the acceptor could sleep on a slot that is free. */
    if (server->max_conns)
        atomic_fetch_sub(&server->live, 1);
    if (atomic_load(&server->paused) && atomic_exchange(&server->paused, false))
        co_sem_post(&server->nudge, 1);
    return NULL;
}

static int wait_for_input(struct server *server, int fd) {
    const struct cp_env *env = cp_env_of(cp_self());
    struct cp_waitq *queue = &server->idle[env ? env->id % IDLE_QUEUES : 0].waiters;
    int error = cp_io_wait_readable(fd, queue, &server->stopping);
    return error == -ECANCELED && atomic_load(&server->stopping) ? -ESHUTDOWN : error;
}

static CP_COLD int wait_past_stop(int fd, int64_t until) {
    int64_t deadline = co_limit_deadline(until);
    int error = cp_io_wait_readable(fd, NULL, NULL);
    co_set_deadline(deadline);
    return error == -ETIMEDOUT || error == -ECANCELED ? -ESHUTDOWN : error;
}

int co_net_wait_request(int fd) {
    struct cp_local *local = cp_local_find(cp_self(), free_connection);
    if (!local)
        return cp_io_wait_readable(fd, NULL, NULL);
    struct connection *connection = caa_container_of(local, struct connection, local);
    int error = wait_for_input(connection->server, fd);
    if (error == -ESHUTDOWN && connection->new_until)
        error = wait_past_stop(fd, connection->new_until);
    if (!error)
        connection->new_until = 0;
    return error;
}

/* Stopping */

static void stop(struct cp_pool_watch *watch) {
    struct server *server = caa_container_of(watch, struct server, watch);
    if (atomic_exchange(&server->stopping, true))
        return;
    for (int i = 0; i < IDLE_QUEUES; i++) {
        struct cp_waitq *queue = &server->idle[i].waiters;
        cp_spin_lock(cp_lock_for(queue));
        struct cp_waiter *claimed = cp_waitq_claim_many(queue, SIZE_MAX);
        cp_spin_unlock(cp_lock_for(queue));
        cp_wait_wake_all(claimed, 0);
    }
    co_sem_post(&server->nudge, 1);
}

/* In a forked child the pool counts as shut down, and the handlers have stayed with the parent. */
static bool is_inherited(const struct server *server) {
    return server->spawn.pool && server->spawn.pool->inherited;
}

static bool is_stopped(struct server *server) {
    return atomic_load(&server->stopping) || is_inherited(server);
}

static bool must_stop(struct server *server) {
    return is_stopped(server) || cp_wait_error(cp_self());
}

/* Under a deadline, a group's wait cancels the members that are left, and waits on. */
static void drain(struct server *server, int64_t grace) {
    int64_t deadline = co_shield_begin();
    co_set_deadline(cp_after(grace));
    co_group_wait(&server->handlers);
    co_shield_end(deadline);
}

static void retire(struct cp_group *handlers) {
    struct server *server = caa_container_of((co_group_t *)handlers, struct server, handlers);
    if (server->spawn.pool)
        cp_pool_unwatch(server->spawn.pool, &server->watch);
    cp_free(server, sizeof *server);
}

/* The caller was released or reset, or its env has closed, so no one can wait for the handlers. */
static void abandon(struct cp_local *local) {
    struct server *server = caa_container_of(local, struct server, local);
    close_once(server->listener);
    close_once(server->held);
    stop(&server->watch);
    co_group_cancel(&server->handlers);
    cp_group_detach((struct cp_group *)&server->handlers, retire);
}

/* Pausing */

static bool is_full(struct server *server) {
    return server->max_conns && atomic_load(&server->live) >= server->max_conns;
}

static void wait_for_room(struct server *server) {
    atomic_store(&server->paused, true);
    if (is_full(server))
        co_sem_wait(&server->nudge);
}

static void sit_out_shortage(struct server *server, const char *step, int error) {
    int64_t now = cp_now();
    /* -EAGAIN is the pool's max_tasks: a limit that was asked for. */
    if (error != -EAGAIN && now >= server->quiet_until) {
        server->quiet_until = now + LOG_INTERVAL;
        cp_log("co_net_serve cannot %s, so new clients wait: %s%s", step, strerror(-error),
               error == -EMFILE ? "; raise `ulimit -n`, or set max_conns" : "");
    }
    atomic_store(&server->paused, true);
    int64_t deadline = co_limit_deadline(now + server->retry_in);
    bool nudged = co_sem_wait(&server->nudge) == 0;
    co_set_deadline(deadline);
    server->retry_in = nudged ? FIRST_RETRY : CP_MIN(2 * server->retry_in, LAST_RETRY);
}

/* Accepting */

static int spawn_handler(struct server *server) {
    struct connection *connection = cp_alloc(sizeof *connection);
    if (!connection)
        return -ENOMEM;
    *connection = (struct connection){
        .server = server, .client = server->held, .new_until = cp_after(FIRST_REQUEST_WAIT)};
    int error = cp_spawn_handler(&server->spawn, run_handler, connection);
    if (error)
        free_connection(&connection->local);
    return error;
}

/* Keeps the client until a task can take it, or serve stops. */
static int hand_over(struct server *server, int fd) {
    if (server->set_nodelay)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (server->max_conns)
        atomic_fetch_add(&server->live, 1);
    server->held = own(fd);
    int error;
    while ((error = spawn_handler(server)) == -EAGAIN || error == -ENOMEM) {
        if (must_stop(server)) {
            error = -ESHUTDOWN;
            break;
        }
        sit_out_shortage(server, "start a task", error);
    }
    if (error)
        close_once(server->held);
    server->held.fd = -1;
    server->retry_in = FIRST_RETRY;
    return error;
}

/* Returns 0 to go on, -ESHUTDOWN to stop, or an error that will not pass. */
static int accept_one(struct server *server) {
    int error = is_open(server->listener) ? wait_for_input(server, server->listener.fd) : -EBADF;
    if (!error && is_stopped(server)) /* in the backlog it can reach a successor */
        return -ESHUTDOWN;
    int fd = error ? error : cp_io_accept(server->listener.fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        return hand_over(server, fd);
    switch (-fd) {
    case EBADF:
    case ENOTSOCK:
        server->listener.fd = -1;
        return -EBADF;
    case EINVAL: /* shutdown(2) ended the listening */
    case ESHUTDOWN:
        return fd;
    case EAGAIN: /* another acceptor was first */
    case ECONNABORTED:
    case ECANCELED:
    case ETIMEDOUT:
        return 0;
    default:
        sit_out_shortage(server, "accept", fd);
        return 0;
    }
}

static int accept_until_stopped(struct server *server) {
    /* A thread with no env would have to wake now and then to look for a stop. */
    bool borrowed = !cp_thread.env && cp_env_open(NULL);
    int error = 0;
    while (!error && !must_stop(server)) {
        if (is_full(server))
            wait_for_room(server);
        else
            error = accept_one(server);
    }
    if (borrowed)
        co_env_close();
    return error;
}

/* The option's value, or -errno. */
static int get_option(int fd, int level, int name) {
    int value;
    return getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) == 0 ? value : -errno;
}

/* The listener must not block: where processes share it, another may take the client between the
 * wait and the accept, and a stop would go unnoticed. */
static int prepare_listener(struct server *server) {
    int fd = server->listener.fd;
    server->set_nodelay = get_option(fd, IPPROTO_TCP, TCP_NODELAY) == 0;
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

/* The pool whose shutdown stops the serve: the one that its handlers will count in. */
static int resolve_pool(co_spawn_opts_t *spawn) {
    if (!spawn->env || spawn->pool)
        return cp_pool_resolve(&spawn->pool);
    cp_rcu_enter();
    struct cp_env *env = cp_env_find(spawn->env);
    const struct cp_worker *worker = env ? cp_peek(&env->owner) : NULL;
    spawn->pool = worker ? worker->pool : NULL;
    cp_rcu_leave();
    if (!env)
        return -ESRCH;
    const struct co_task *task = cp_self()->task;
    return !worker && task && task->pool ? cp_pool_resolve(&spawn->pool) : 0;
}

/* Takes the server over. */
static int serve(struct server *server, int64_t grace) {
    int error = prepare_listener(server);
    if (!error)
        error = resolve_pool(&server->spawn);
    co_pool_t *pool = server->spawn.pool; /* NULL: handlers run on a host's own thread */
    if (!error && pool)
        error = cp_pool_watch(pool, &server->watch);
    if (error) {
        close_once(server->listener);
        cp_free(server, sizeof *server);
        return error;
    }
    cp_local_add_for_call(cp_self(), &server->local, abandon);
    error = accept_until_stopped(server);
    close_once(server->listener);
    server->listener.fd = -1;
    stop(&server->watch);
    if (!is_inherited(server))
        drain(server, grace);
    cp_local_remove(cp_self(), &server->local);
    cp_group_detach((struct cp_group *)&server->handlers, retire);
    return error;
}

static bool can_serve(const co_serve_opts_t *opts, bool has_handler, const void *arg) {
    if (opts->spawn.group)
        cp_log("co_net_serve keeps its handlers in a group of its own: leave spawn.group NULL, and "
               "put the task that calls it in yours");
    size_t stack_size = opts->spawn.stack_size;
    if (stack_size && (stack_size < CP_MIN_STACK || stack_size > CP_MAX_STACK))
        return false;
    return has_handler && !opts->spawn.group && opts->grace >= 0 &&
           !cp_on_share_stack(cp_self(), arg);
}

int co_net_serve(int listener, const co_serve_opts_t *opts, void (*handler)(int fd, void *arg),
                 void *arg) {
    static const co_serve_opts_t defaults;
    if (listener < 0)
        return listener;
    int listening = get_option(listener, SOL_SOCKET, SO_ACCEPTCONN);
    if (listening <= 0)
        return listening ? listening : -EINVAL;
    if (!opts)
        opts = &defaults;

    /* On the heap, because the caller may run on a share stack. */
    bool valid = can_serve(opts, handler != NULL, arg);
    struct server *server = valid ? cp_zalloc(sizeof *server) : NULL;
    if (!server) {
        co_close(listener);
        return valid ? -ENOMEM : -EINVAL;
    }
    server->handler = handler;
    server->arg = arg;
    server->max_conns = opts->max_conns;
    server->watch.stop = stop;
    server->spawn = opts->spawn;
    server->spawn.group = &server->handlers;
    server->listener = own(listener);
    server->held.fd = -1;
    server->retry_in = FIRST_RETRY;

    int error = serve(server, opts->grace);
    return error == -ESHUTDOWN ? 0 : error;
}
