/* Socket addresses as text. These functions make no system call. */
#ifndef CP_RUNTIME_IO_ADDRESS_H
#define CP_RUNTIME_IO_ADDRESS_H

#include <netinet/in.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct cp_endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    };
    socklen_t length;
};

enum cp_address_kind {
    CP_ADDRESS_EXACT, /* "127.0.0.1:80", "[::1]:80", "unix:/path", "unix:@abstract" */
    CP_ADDRESS_ANY,   /* ":80", "*:80" */
    CP_ADDRESS_NAME   /* "name:80", "[fe80::1%eth0]:80": for the resolver */
};

struct cp_address {
    enum cp_address_kind kind;
    struct cp_endpoint endpoint; /* CP_ADDRESS_EXACT */
    char host[256];              /* CP_ADDRESS_NAME */
    uint16_t port;
};

/* Returns 0, or -EINVAL if `text` is NULL or malformed. */
int cp_address_parse(const char *text, struct cp_address *address);

/* Writes what cp_address_parse reads. Returns 0, -EAFNOSUPPORT, or -ERANGE if it does not fit. */
int cp_address_format(const struct cp_endpoint *endpoint, char *text, size_t size);

struct cp_endpoint cp_endpoint_v4(struct in_addr host, uint16_t port);
struct cp_endpoint cp_endpoint_v6(struct in6_addr host, uint16_t port);

#endif
