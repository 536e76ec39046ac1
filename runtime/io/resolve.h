/* Name look-ups that do not block the thread, with hooks on or off. */
#ifndef CP_RUNTIME_IO_RESOLVE_H
#define CP_RUNTIME_IO_RESOLVE_H

#include <netdb.h>
#include <stdbool.h>

/* getaddrinfo on an offload thread; a numeric address and port are converted at once. Any thread or
 * coroutine; parks. The arguments may lie on a share stack. Free the list with freeaddrinfo.
 * Returns 0 or an EAI_ code. With EAI_SYSTEM, errno may be ETIMEDOUT or ECANCELED. */
int cp_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                   struct addrinfo **list);

/* Is `name` an IPv4 or IPv6 address, which needs no resolver? */
bool cp_is_address(const char *name);

#endif
