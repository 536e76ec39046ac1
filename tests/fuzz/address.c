/* An address that parses can be written in CO_ADDRESS_MAX bytes, and reads back the same. */
#include "runtime/io/address.h"
#include "tests/fuzz/fuzz.h"

#include <copool.h>

static void check_round_trip(const struct cp_endpoint *endpoint) {
    char first[CO_ADDRESS_MAX], second[CO_ADDRESS_MAX];
    struct cp_address again;
    if (cp_address_format(endpoint, first, sizeof first) || cp_address_parse(first, &again) ||
        cp_address_format(&again.endpoint, second, sizeof second))
        abort();
    assert(strcmp(first, second) == 0);
    if (endpoint->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&endpoint->v6.sin6_addr))
        assert(endpoint->length == again.endpoint.length &&
               memcmp(&endpoint->any, &again.endpoint.any, endpoint->length) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size);
    struct cp_address address;
    int error = cp_address_parse(text, &address);
    assert(error == 0 || error == -EINVAL);
    if (!error && address.kind == CP_ADDRESS_EXACT)
        check_round_trip(&address.endpoint);
    if (!error && address.kind == CP_ADDRESS_NAME)
        assert(*address.host && strstr(text, address.host));
    free(text);
    return 0;
}
