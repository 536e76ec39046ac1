/* A TCP proxy. It passes half-closes on, drops a connection that is silent in both directions,
 * and on SIGTERM lets open connections finish.
 *
 *     proxy UPSTREAM [ADDRESS [IDLE-MILLISECONDS]] */
#include "service.h"

#include <err.h>

static int64_t idle_limit = CO_MS(60000);

/* Both directions of a connection run on one thread, so this needs no lock. */
struct link {
    co_group_t pumps;
    int64_t idle_at;
};

struct direction {
    struct link *link;
    int from, to;
};

/* Reads or writes, for as long as either direction keeps the link alive. */
static ssize_t transfer(struct link *link, int fd, char *buf, size_t size, bool writing) {
    ssize_t done;
    int64_t deadline;
    do {
        deadline = link->idle_at;
        co_set_deadline(deadline);
        done = writing ? co_write(fd, buf, size) : co_read(fd, buf, size);
    } while (done < 0 && errno == ETIMEDOUT && link->idle_at > deadline);
    if (done >= 0)
        link->idle_at = co_now() + idle_limit;
    return done;
}

static void *pump(void *arg) {
    const struct direction *way = arg;
    char buf[32 * 1024];
    ssize_t size;
    while ((size = transfer(way->link, way->from, buf, sizeof buf, false)) > 0) {
        for (ssize_t sent = 0, done; sent < size; sent += done)
            if ((done = transfer(way->link, way->to, buf + sent, size - sent, true)) < 0)
                return NULL; /* the other direction may still have a last answer to pass on */
    }
    if (size == 0)
        shutdown(way->to, SHUT_WR);
    else
        co_group_cancel(&way->link->pumps);
    return NULL;
}

static void relay(int client, void *upstream) {
    struct link link = {.idle_at = co_now() + idle_limit};
    int64_t deadline = co_set_deadline(link.idle_at);
    int server = dial(upstream);
    co_set_deadline(deadline);
    if (server < 0)
        return;
    struct direction up = {&link, client, server}, down = {&link, server, client};
    co_spawn_opts_t here = {.env = co_env_id(), .group = &link.pumps, .name = "pump"};
    if (co_spawn(NULL, &here, pump, &up) < 0 || co_spawn(NULL, &here, pump, &down) < 0)
        co_group_cancel(&link.pumps);
    co_group_wait(&link.pumps); /* passes this handler's cancellation on */
    co_close(server);
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 4 || argv[1][0] == '-')
        errx(2, "usage: proxy UPSTREAM [ADDRESS [IDLE-MILLISECONDS]]");
    if (argc > 3)
        idle_limit = parse_milliseconds(argv[3]);
    run_service(argc > 2 ? argv[2] : "127.0.0.1:7001", relay, argv[1]);
    return 0;
}
