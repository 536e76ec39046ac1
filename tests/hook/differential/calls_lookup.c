/* Name look-ups. They consult the hosts file alone, so no query leaves the process. */
#include "tests/hook/differential/calls.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <nss.h>

__attribute__((constructor)) static void use_only_the_hosts_file(void) {
    REQUIRE(__nss_configure_lookup("hosts", "files") == 0);
}

static const char *text_arg(const struct call *call, int index) {
    return strcmp(call->word[index], "NULL") ? call->word[index] : NULL;
}

static void note_bytes(struct call *call, const void *data, size_t size) {
    NOTE(call, "at=");
    for (size_t i = 0; i < size; i++)
        append(call->outcome, sizeof call->outcome, "%x", ((const unsigned char *)data)[i]);
}

/* getaddrinfo HOST SERVICE FAMILY FLAGS */
static long find_addresses(struct call *call) {
    struct addrinfo *list,
        hints = {.ai_family = arg(call, 3), .ai_socktype = SOCK_STREAM, .ai_flags = arg(call, 4)};
    int result = getaddrinfo(text_arg(call, 1), text_arg(call, 2), &hints, &list);
    for (struct addrinfo *item = result ? NULL : list; item; item = item->ai_next) {
        NOTE(call, "%d/%s", item->ai_protocol, item->ai_canonname ? item->ai_canonname : "");
        note_bytes(call, item->ai_addr, item->ai_addrlen);
    }
    if (!result)
        freeaddrinfo(list);
    return result;
}

/* getnameinfo ADDRESS FLAGS ROOM */
static long find_name(struct call *call) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(80)};
    char host[64] = "", service[32] = "";
    REQUIRE(inet_pton(AF_INET, call->word[1], &address.sin_addr) == 1 && arg(call, 3) <= 64);
    int result = getnameinfo((struct sockaddr *)&address, sizeof address, host,
                             (socklen_t)arg(call, 3), service, sizeof service, arg(call, 2));
    if (!result)
        NOTE(call, "%s:%s", host, service);
    return result;
}

static void note_host(struct call *call, const struct hostent *host, int error) {
    if (!host) {
        NOTE(call, "h_errno=%d", error);
        return;
    }
    NOTE(call, "%s/%d", host->h_name, host->h_addrtype);
    for (char **alias = host->h_aliases; *alias; alias++)
        NOTE(call, "%s", *alias);
    for (char **address = host->h_addr_list; *address; address++)
        note_bytes(call, *address, (size_t)host->h_length);
}

/* NAME HOST */
static long find_host(struct call *call) {
    const char *name = call->word[1];
    in_addr_t address = inet_addr(name);
    struct hostent *host = is(call, "gethostbyname")    ? gethostbyname(name)
                           : is(call, "gethostbyname2") ? gethostbyname2(name, AF_INET)
                                                        : gethostbyaddr(&address, 4, AF_INET);
    note_host(call, host, h_errno);
    return host != NULL;
}

/* NAME HOST ROOM */
static long find_host_into(struct call *call) {
    _Alignas(void *) char space[2048];
    const char *name = call->word[1];
    size_t room = (size_t)arg(call, 2);
    in_addr_t address = inet_addr(name);
    struct hostent entry, *host = NULL;
    int error = 0, result;
    REQUIRE(room <= sizeof space);
    if (is(call, "gethostbyname_r"))
        result = gethostbyname_r(name, &entry, space, room, &host, &error);
    else if (is(call, "gethostbyname2_r"))
        result = gethostbyname2_r(name, AF_INET, &entry, space, room, &host, &error);
    else
        result = gethostbyaddr_r(&address, 4, AF_INET, &entry, space, room, &host, &error);
    note_host(call, host, error);
    return result;
}

/* What a look-up leaves in errno is unspecified. */
static long look_up(struct call *call) {
    int saved = errno;
    long result = is(call, "getaddrinfo")       ? find_addresses(call)
                  : is(call, "getnameinfo")     ? find_name(call)
                  : strstr(call->word[0], "_r") ? find_host_into(call)
                                                : find_host(call);
    errno = saved;
    return result;
}

const struct verb lookup_verbs[] = {
    {"getaddrinfo getnameinfo gethostbyname gethostbyname2 gethostbyaddr gethostbyname_r "
     "gethostbyname2_r gethostbyaddr_r",
     look_up},
    {0},
};
