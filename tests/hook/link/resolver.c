/* A library after copool with a getaddrinfo of its own. It fails in ways that no name server can
 * make glibc's fail, and its probe says which of them co_net_dial misreports. */
#include <copool.h>

#include <netdb.h>
#include <stdio.h>

int probe(void);

static const struct failure {
    int status, cause, reported;
} failures[] = {
    {EAI_FAIL, 0, -EAGAIN},
    {EAI_MEMORY, 0, -ENOMEM},
    {EAI_SYSTEM, EMFILE, -EMFILE},
    {EAI_SYSTEM, 0, -EIO},
};

static const struct failure *failure;

int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                struct addrinfo **list) {
    (void)node, (void)service, (void)hints, (void)list;
    errno = failure->cause;
    return failure->status;
}

int probe(void) {
    for (failure = failures; failure < failures + sizeof failures / sizeof *failures; failure++) {
        int error = co_net_dial("localhost:0");
        if (error != failure->reported)
            printf("status %d gives %d\n", failure->status, error);
    }
    puts("done");
    return 0;
}
