/* An in-memory server for redis-cli and redis-benchmark: PING, GET, SET, DEL and INCR.
 *
 *     kv [ADDRESS]
 *
 * Each worker owns a shard of the keys and needs no lock for it. A connection's task migrates to
 * the owners of the keys that it has read, and comes home for its I/O. It visits each owner once
 * for a whole pipeline, so, as in Redis Cluster, replies and the commands on one key keep their
 * order, while other clients may see changes to different keys in another. */
#include "kv_commands.h"
#include "kv_parser.h"
#include "service.h"

#include <err.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

enum { BATCH = 128, BUFFER = 16 * 1024 };

static struct worker {
    struct shard shard;
    _Alignas(64) uint64_t connections, requests;
    _Alignas(64) co_env_id_t env;
} * workers;
static int worker_count;

struct client {
    int fd;
    struct worker *home;
    bool closing; /* read no further */
    bool broken;  /* a write has failed */
    struct parser parser;
    long long parts; /* the sum so far of a DEL of several keys */
    size_t job_count, out_size;
    struct job *jobs; /* BATCH */
    char *out;        /* BUFFER */
};

/* Replies */

static void send_all(struct client *client, const char *bytes, size_t size) {
    if (size && !client->broken && co_write(client->fd, bytes, size) != (ssize_t)size)
        client->broken = client->closing = true;
}

static void flush(struct client *client) {
    send_all(client, client->out, client->out_size);
    client->out_size = 0;
}

static void put(struct client *client, const char *bytes, size_t size) {
    if (client->out_size + size > BUFFER)
        flush(client);
    if (size > BUFFER) {
        send_all(client, bytes, size);
    } else {
        memcpy(client->out + client->out_size, bytes, size);
        client->out_size += size;
    }
}

static void put_number(struct client *client, char type, long long number) {
    char line[32] = {[30] = '\r', '\n'};
    char *start = format_number(line + 30, number);
    *--start = type;
    put(client, start, line + sizeof line - start);
}

static void put_reply(struct client *client, const struct job *job) {
    if (job->reply == REPLY_PART) {
        client->parts += job->number;
        return;
    }
    if (job->reply == REPLY_TEXT) {
        put(client, job->text, strlen(job->text));
    } else if (job->reply == REPLY_NUMBER) {
        put_number(client, ':', client->parts + job->number);
    } else if (job->item) {
        struct slice value = item_value(job->item);
        put_number(client, '$', (long long)value.size);
        put(client, value.bytes, value.size);
        put(client, "\r\n", 2);
    } else {
        put_number(client, '$', -1);
    }
    client->parts = 0;
}

/* Jobs */

static struct worker *owner_of(const struct job *job) {
    return &workers[(job->item->hash >> 32) * worker_count >> 32];
}

static void move_to(const struct worker *worker) {
    int error = co_migrate(worker->env);
    if (error)
        errx(1, "cannot migrate: %s", strerror(-error));
}

/* Runs all the jobs that belong to `worker`, on its thread. */
static void visit(struct client *client, struct worker *worker) {
    move_to(worker);
    for (struct job *job = client->jobs; job < client->jobs + client->job_count; job++) {
        if (job->run && owner_of(job) == worker) {
            job->run(&worker->shard, job);
            job->run = NULL;
        }
    }
}

static void run_jobs(struct client *client) {
    visit(client, client->home);
    for (size_t i = 0; i < client->job_count; i++)
        if (client->jobs[i].run)
            visit(client, owner_of(&client->jobs[i]));
    move_to(client->home);
    for (size_t i = 0; i < client->job_count; i++) {
        put_reply(client, &client->jobs[i]);
        item_drop(client->jobs[i].item);
    }
    client->job_count = 0;
}

static void add_job(struct client *client, struct job job) {
    if (client->job_count == BATCH)
        run_jobs(client);
    client->jobs[client->job_count++] = job;
}

/* Requests */

static void add_request(struct client *client) {
    const struct parser *parser = &client->parser;
    struct slice name = parser_word(parser, NULL), first = {0}, second = {0};
    const struct command *command = find_command(name);
    size_t count = parser->count - 1;
    client->home->requests++;
    if (!command || count < command->least || count > command->most) {
        add_job(client, text_reply(command ? "-ERR wrong number of arguments\r\n"
                                           : "-ERR unknown command\r\n"));
        client->closing |= parser->typed; /* it may be another protocol altogether */
        return;
    }
    if (count > 0)
        first = parser_word(parser, &name);
    for (; command->per_key && count > 1; count--, first = parser_word(parser, &first)) {
        struct job part = command->plan(first, second);
        if (part.run)
            part.reply = REPLY_PART;
        add_job(client, part);
        if (!part.run)
            return; /* its error is the reply */
    }
    if (count > 1)
        second = parser_word(parser, &first);
    add_job(client, command->plan(first, second));
    client->closing |= command->hangs_up;
}

/* Closing a socket while its peer sends would reset it, and lose the replies still on their way. */
static void hang_up(struct client *client) {
    int unsent = 0;
    ioctl(client->fd, SIOCOUTQNSD, &unsent);
    if (client->broken || (!client->closing && !unsent))
        return;
    shutdown(client->fd, SHUT_WR);
    co_set_deadline(co_now() + CO_MS(5000));
    while (co_read(client->fd, client->out, BUFFER) > 0)
        continue;
}

static void serve_client(int fd, void *arg) {
    (void)arg;
    struct job jobs[BATCH];
    char buffer[BUFFER]; /* for input and output in turn: the parser keeps a copy */
    struct client client = {fd, &workers[co_pool_worker()], .jobs = jobs, .out = buffer};
    client.home->connections++;
    while (!client.closing && co_net_wait_request(fd) == 0) {
        ssize_t size = co_read(fd, buffer, sizeof buffer);
        if (size <= 0)
            break;
        parser_feed(&client.parser, buffer, size);
        while (!client.closing && parser_next(&client.parser))
            add_request(&client);
        if (client.parser.error) {
            add_job(&client, text_reply(client.parser.error));
            client.closing = true;
        }
        run_jobs(&client);
        flush(&client);
    }
    parser_free(&client.parser);
    hang_up(&client);
}

static void report(void) {
    uint64_t requests = 0;
    for (int i = 0; i < worker_count; i++) {
        co_stats_t stats = {0};
        co_pool_stats(NULL, i, &stats);
        printf("worker %d: %" PRIu64 " connections, %" PRIu64 " handoffs\n", i,
               workers[i].connections, stats.migrations);
        requests += workers[i].requests;
    }
    printf("%" PRIu64 " requests\n", requests);
}

int main(int argc, char **argv) {
    if (argc > 2 || (argc > 1 && argv[1][0] == '-'))
        errx(2, "usage: kv [ADDRESS]");
    worker_count = co_pool_threads(NULL);
    if (worker_count < 0)
        errx(1, "cannot start the workers: %s", strerror(-worker_count));
    workers = aligned_alloc(_Alignof(struct worker), worker_count * sizeof *workers);
    if (!workers)
        err(1, "cannot make the shards");
    for (int i = 0; i < worker_count; i++)
        workers[i] = (struct worker){.env = co_pool_env(NULL, i)};
    items_seed();

    run_service(argc > 1 ? argv[1] : "127.0.0.1:6380", serve_client, NULL);

    report();
    for (int i = 0; i < worker_count; i++)
        shard_clear(&workers[i].shard);
    free(workers);
    return 0;
}
