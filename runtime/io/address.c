#include "runtime/io/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define UNIX_PREFIX "unix:"
#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

enum { PATH_OFFSET = offsetof(struct sockaddr_un, sun_path) };

struct cp_endpoint cp_endpoint_v4(struct in_addr host, uint16_t port) {
    return (struct cp_endpoint){
        .v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = host},
        .length = sizeof(struct sockaddr_in)};
}

struct cp_endpoint cp_endpoint_v6(struct in6_addr host, uint16_t port) {
    return (struct cp_endpoint){
        .v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = host},
        .length = sizeof(struct sockaddr_in6)};
}

static bool consists_of(const char *text, const char *characters) {
    return *text && !text[strspn(text, characters)];
}

/* A path ends with a NUL. An abstract name starts with one, which is written as "@". */
static int parse_unix(const char *path, struct cp_endpoint *endpoint) {
    bool abstract = *path == '@';
    size_t size = strlen(path) + !abstract;
    if (size < 2 || size > sizeof endpoint->local.sun_path)
        return -EINVAL;
    endpoint->local.sun_family = AF_UNIX;
    memcpy(endpoint->local.sun_path + abstract, path + abstract, size - abstract);
    endpoint->length = (socklen_t)(PATH_OFFSET + size);
    return 0;
}

static int parse_port(const char *text) {
    if (!consists_of(text, DIGITS))
        return -EINVAL;
    int port = 0;
    for (; *text && port <= UINT16_MAX; text++)
        port = port * 10 + (*text - '0');
    return port <= UINT16_MAX ? port : -EINVAL;
}

static int parse_ipv6(struct cp_address *address) {
    char *zone = strchr(address->host, '%');
    if (zone)
        *zone = '\0';
    struct in6_addr host;
    if (inet_pton(AF_INET6, address->host, &host) != 1)
        return -EINVAL;
    if (!zone) {
        address->endpoint = cp_endpoint_v6(host, address->port);
        return 0;
    }
    *zone = '%';
    address->kind = CP_ADDRESS_NAME;
    return consists_of(zone + 1, NAME_CHARACTERS) ? 0 : -EINVAL;
}

/* A name that ends in a number is a mistyped IPv4 address. The resolver would take some of those
 * for another host: "10.1" for 10.0.0.1, and "010.0.0.1" for 8.0.0.1. */
static bool is_host_name(const char *host) {
    const char *dot = strrchr(host, '.');
    struct in_addr lenient;
    return consists_of(host, NAME_CHARACTERS) && *host != '.' && !strstr(host, "..") &&
           !consists_of(dot ? dot + 1 : host, DIGITS) && !inet_aton(host, &lenient);
}

static int parse_host(struct cp_address *address) {
    struct in_addr host;
    if (!*address->host || strcmp(address->host, "*") == 0)
        address->kind = CP_ADDRESS_ANY;
    else if (inet_pton(AF_INET, address->host, &host) == 1)
        address->endpoint = cp_endpoint_v4(host, address->port);
    else if (is_host_name(address->host))
        address->kind = CP_ADDRESS_NAME;
    else
        return -EINVAL;
    return 0;
}

int cp_address_parse(const char *text, struct cp_address *address) {
    if (!text)
        return -EINVAL;
    memset(address, 0, sizeof *address);
    if (strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return parse_unix(text + strlen(UNIX_PREFIX), &address->endpoint);

    const char *colon = strrchr(text, ':');
    int port = colon ? parse_port(colon + 1) : -EINVAL;
    if (port < 0)
        return port;
    address->port = (uint16_t)port;

    bool bracketed = *text == '[' && colon[-1] == ']';
    size_t length = (size_t)(colon - text) - (bracketed ? 2 : 0);
    if (length >= sizeof address->host)
        return -EINVAL;
    memcpy(address->host, text + bracketed, length);
    return bracketed ? parse_ipv6(address) : parse_host(address);
}

static int format_ipv4(const void *host, in_port_t port, char *text, size_t size) {
    char digits[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, host, digits, sizeof digits);
    return snprintf(text, size, "%s:%u", digits, ntohs(port));
}

static int format_ipv6(const struct sockaddr_in6 *v6, char *text, size_t size) {
    if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
        return format_ipv4(v6->sin6_addr.s6_addr + 12, v6->sin6_port, text, size);
    char digits[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, &v6->sin6_addr, digits, sizeof digits);
    if (v6->sin6_scope_id)
        return snprintf(text, size, "[%s%%%u]:%u", digits, v6->sin6_scope_id, ntohs(v6->sin6_port));
    return snprintf(text, size, "[%s]:%u", digits, ntohs(v6->sin6_port));
}

static int format_unix(const struct cp_endpoint *endpoint, char *text, size_t size) {
    const char *path = endpoint->local.sun_path;
    int length = (int)endpoint->length - PATH_OFFSET;
    bool abstract = length > 0 && !*path;
    return snprintf(text, size, UNIX_PREFIX "%s%.*s", abstract ? "@" : "", length - abstract,
                    path + abstract);
}

int cp_address_format(const struct cp_endpoint *endpoint, char *text, size_t size) {
    int length;
    switch (endpoint->any.sa_family) {
    case AF_INET:
        length = format_ipv4(&endpoint->v4.sin_addr, endpoint->v4.sin_port, text, size);
        break;
    case AF_INET6:
        length = format_ipv6(&endpoint->v6, text, size);
        break;
    case AF_UNIX:
        length = format_unix(endpoint, text, size);
        break;
    default:
        return -EAFNOSUPPORT;
    }
    if ((size_t)length < size)
        return 0;
    if (size)
        *text = '\0'; /* a cut address could name another port */
    return -ERANGE;
}
