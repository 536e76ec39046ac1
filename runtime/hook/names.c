/* getaddrinfo and getnameinfo. */
#include "runtime/hook/hook.h"
#include "runtime/io/offload.h"
#include "runtime/io/resolve.h"

#include <string.h>

CP_HOOK(int, getaddrinfo,
        (const char *node, const char *service, const struct addrinfo *hints,
         struct addrinfo **list)) {
    return (cp_hooked() ? cp_getaddrinfo : CP_REAL(getaddrinfo))(node, service, hints, list);
}

CP_IMPORT(int, getnameinfo,
          (const struct sockaddr *, socklen_t, char *, socklen_t, char *, socklen_t, int));

/* A text that the caller may have asked for. */
struct answer {
    bool wanted;
    socklen_t size;
    char text[NI_MAXHOST];
};

struct lookup {
    struct cp_job job;
    struct sockaddr_storage address;
    socklen_t length;
    int flags;
    struct answer host, service;
    int status, error;
};

static void ask(struct answer *answer, const char *buffer, socklen_t size) {
    answer->wanted = buffer;
    answer->size = CP_MIN(size, (socklen_t)sizeof answer->text);
}

static void tell(const struct answer *answer, char *buffer) {
    if (buffer && answer->size > 0)
        memcpy(buffer, answer->text, strnlen(answer->text, answer->size - 1) + 1);
}

static void run(struct cp_job *job) {
    struct lookup *lookup = (struct lookup *)job;
    struct answer *host = &lookup->host;
    struct answer *service = &lookup->service;
    lookup->status = CP_REAL(getnameinfo)(
        (struct sockaddr *)&lookup->address, lookup->length, host->wanted ? host->text : NULL,
        host->size, service->wanted ? service->text : NULL, service->size, lookup->flags);
    lookup->error = errno;
}

CP_EXPORT(int, getnameinfo,
          (const struct sockaddr *address, socklen_t length, char *host, socklen_t host_size,
           char *service, socklen_t service_size, int flags)) {
    static const struct cp_job_type type = {CP_LANE_LOOKUP, CP_STOP_ANY_TIME, run,
                                            CP_JOB_WAITS("getnameinfo")};
    bool numeric = (!host || (flags & NI_NUMERICHOST)) && (!service || (flags & NI_NUMERICSERV));
    if (!cp_hooked() || numeric || !address)
        return CP_REAL(getnameinfo)(address, length, host, host_size, service, service_size, flags);
    struct lookup *lookup = cp_job_create(&type, sizeof *lookup);
    if (!lookup)
        return EAI_MEMORY;
    lookup->length = CP_MIN(length, (socklen_t)sizeof lookup->address);
    memcpy(&lookup->address, address, lookup->length);
    lookup->flags = flags;
    ask(&lookup->host, host, host_size);
    ask(&lookup->service, service, service_size);

    int error = cp_job_run(&lookup->job);
    int status = error ? EAI_SYSTEM : lookup->status;
    if (status == 0) {
        tell(&lookup->host, host);
        tell(&lookup->service, service);
    }
    int cause = error ? -error : lookup->error;
    cp_job_free(&lookup->job);
    if (status == EAI_SYSTEM)
        errno = cause;
    return status;
}
