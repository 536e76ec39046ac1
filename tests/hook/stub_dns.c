#include "tests/hook/stub_dns.h"

#include "tests/support/helpers.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

struct reply {
    struct sockaddr_in client;
    int64_t due;
    bool held;
    size_t size; /* 0: the slot is free */
    unsigned char bytes[2048];
};

atomic_int stub_dns_queries;
static struct reply replies[128];
static atomic_bool released, stopping;
static int64_t delay;
static int server;
static pthread_t thread;

static void append(struct reply *reply, const void *bytes, size_t size) {
    require(reply->size + size <= sizeof reply->bytes);
    memcpy(reply->bytes + reply->size, bytes, size);
    reply->size += size;
}

static void add_record(struct reply *reply, unsigned char type, const void *data, size_t size) {
    const unsigned char head[] = {0xc0, NS_HFIXEDSZ, 0, type, 0, ns_c_in, 0, 0, 0, 0, 0, size};
    append(reply, head, sizeof head);
    append(reply, data, size);
    reply->bytes[7]++;
}

/* Returns the question's type, and cuts off what follows it. */
static int read_question(struct reply *reply, char *name) {
    const unsigned char *label = reply->bytes + NS_HFIXEDSZ;
    for (; *label; label += *label + 1)
        name += sprintf(name, "%.*s.", *label, label + 1);
    reply->size = (size_t)(label + 1 + NS_QFIXEDSZ - reply->bytes);
    return label[2];
}

/* Turns the query into its answer. */
static void answer(struct reply *reply) {
    char text[NS_MAXDNAME] = "";
    int type = read_question(reply, text);
    reply->held = strncmp(text, "held.", 5) == 0;
    char *name = text + (reply->held ? 5 : 0);
    memcpy(reply->bytes + 2, (unsigned char[10]){0x81, 0x80, 0, 1}, 10);
    char *end;
    long number = strtol(name + (type != ns_t_ptr), &end, 10);
    if (type == ns_t_ptr) {
        char host[32];
        number += 256 * strtol(end + 1, NULL, 10);
        int length = sprintf(host, "?h%ld\4test", number);
        host[0] = (char)(length - 6);
        add_record(reply, ns_t_ptr, host, (size_t)length + 1);
    } else if (strcmp(name, "many.test.") == 0) {
        for (int i = 0; type == ns_t_a && i < STUB_MANY; i++)
            add_record(reply, ns_t_a, (unsigned char[]){10, 1, 0, i}, 4);
    } else if (strncmp(name, "error", 5) == 0) {
        reply->bytes[3] |= strtol(name + 5, NULL, 10);
    } else if (name[0] != 'h' || strcmp(end, ".test.") != 0) {
        reply->bytes[3] |= ns_r_nxdomain;
    } else if (type == ns_t_a) {
        add_record(reply, ns_t_a, (unsigned char[]){10, 0, number / 256, number % 256}, 4);
    }
}

static void receive(struct reply *reply) {
    socklen_t length = sizeof reply->client;
    require(recvfrom(server, reply->bytes, NS_PACKETSZ, 0, (struct sockaddr *)&reply->client,
                     &length) > NS_HFIXEDSZ);
    answer(reply);
    reply->due = co_now() + delay;
    stub_dns_queries++;
}

static void *serve(void *unused) {
    for (bool last = false; !last;) {
        last = stopping;
        struct reply *free_slot = NULL;
        for (struct reply *reply = replies; reply < replies + COUNT_OF(replies); reply++) {
            if (reply->size && (last || (reply->due <= co_now() && (!reply->held || released)))) {
                sendto(server, reply->bytes, reply->size, 0, (struct sockaddr *)&reply->client,
                       sizeof reply->client);
                reply->size = 0;
            }
            free_slot = reply->size ? free_slot : reply;
        }
        if (poll(&(struct pollfd){server, POLLIN, 0}, 1, 1) == 1 && free_slot)
            receive(free_slot);
    }
    return unused;
}

static void replace_file(const char *path, const char *text) {
    char temporary[] = "/tmp/copool-dns-XXXXXX";
    int fd = mkstemp(temporary);
    require(fd >= 0 && write(fd, text, strlen(text)) > 0);
    require(mount(temporary, path, "", MS_BIND, NULL) == 0 || errno == ENOENT);
    unlink(temporary);
    close(fd);
}

bool stub_dns_start(int delay_ms) {
    const int spaces = CLONE_NEWNET | CLONE_NEWNS;
    if (unshare(spaces) != 0 && unshare(spaces | CLONE_NEWUSER) != 0)
        return false;
    if (mount("", "/", "", MS_REC | MS_PRIVATE, NULL) != 0)
        return false;
    replace_file("/etc/resolv.conf", "nameserver 127.0.0.1\nsearch .\noptions timeout:30\n");
    replace_file("/etc/nsswitch.conf", "hosts: dns\nservices: files\n");
    require(mount("none", "/var/run/nscd", "tmpfs", 0, NULL) == 0 || errno == ENOENT);

    server = socket(AF_INET, SOCK_DGRAM, 0);
    require(ioctl(server, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) ==
            0);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(NS_DEFAULTPORT),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    require(bind(server, (struct sockaddr *)&address, sizeof address) == 0);
    delay = CO_MS(delay_ms);
    thread = start_thread(serve, NULL);
    return true;
}

void stub_dns_release(void) {
    released = true;
}

void stub_dns_stop(void) {
    stopping = true;
    join_thread(thread);
    close(server);
}
