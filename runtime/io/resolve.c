#include "runtime/io/resolve.h"

#include "runtime/io/offload.h"

#include <arpa/inet.h>
#include <string.h>

struct lookup {
    struct cp_job job;
    const char *node, *service; /* NULL, or in `text` */
    struct addrinfo hints;
    bool has_hints;
    int status, error;
    struct addrinfo *list;
    char text[];
};

/* The name is the hook, if there is one, which passes the call on while the thread may not park. */
static int call_libc(const char *node, const char *service, const struct addrinfo *hints,
                     struct addrinfo **list) {
    struct cp_coro *co = cp_self();
    co->no_park++;
    int status = getaddrinfo(node, service, hints, list);
    co->no_park--;
    return status;
}

static void run(struct cp_job *job) {
    struct lookup *lookup = (struct lookup *)job;
    lookup->status = call_libc(lookup->node, lookup->service,
                               lookup->has_hints ? &lookup->hints : NULL, &lookup->list);
    lookup->error = errno;
}

static void discard(struct cp_job *job) {
    struct lookup *lookup = (struct lookup *)job;
    if (lookup->status == 0 && lookup->list)
        freeaddrinfo(lookup->list);
}

bool cp_is_address(const char *name) {
    struct in6_addr address;
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
}

static bool is_numeric(const char *node, const char *service, int flags) {
    return (!node || (flags & AI_NUMERICHOST) || cp_is_address(node)) &&
           (!service || (flags & AI_NUMERICSERV) || !service[strspn(service, "0123456789")]);
}

static size_t size_of(const char *text) {
    return text ? strlen(text) + 1 : 0;
}

static const char *copy(char *to, const char *text) {
    return text ? memcpy(to, text, size_of(text)) : NULL;
}

int cp_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                   struct addrinfo **list) {
    static const struct cp_job_type type = {CP_LANE_LOOKUP, CP_STOP_ANY_TIME, run, discard,
                                            CP_JOB_WAITS("getaddrinfo")};
    if (is_numeric(node, service, hints ? hints->ai_flags : 0))
        return call_libc(node, service, hints, list);
    struct lookup *lookup = cp_job_create(&type, sizeof *lookup + size_of(node) + size_of(service));
    if (!lookup)
        return EAI_MEMORY;
    lookup->node = copy(lookup->text, node);
    lookup->service = copy(lookup->text + size_of(node), service);
    lookup->has_hints = hints;
    if (hints)
        lookup->hints = (struct addrinfo){.ai_flags = hints->ai_flags,
                                          .ai_family = hints->ai_family,
                                          .ai_socktype = hints->ai_socktype,
                                          .ai_protocol = hints->ai_protocol};

    int error = cp_job_run(&lookup->job);
    int status = error ? EAI_SYSTEM : lookup->status;
    if (status == 0) {
        *list = lookup->list;
        lookup->list = NULL;
    }
    int cause = error ? -error : lookup->error;
    cp_job_free(&lookup->job);
    if (status == EAI_SYSTEM)
        errno = cause;
    return status;
}
