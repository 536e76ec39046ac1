/* What the larger examples share: a server's life from the first line of output to SIGTERM. */
#ifndef EXAMPLES_SERVICE_H
#define EXAMPLES_SERVICE_H

#include <copool.h>

/* Prints the address and serves it until SIGTERM or SIGINT. Handlers then have five seconds to
 * finish. Exits with a message if it cannot serve. Call it from the main thread. */
void run_service(const char *address, void (*handler)(int fd, void *arg), void *arg);

/* co_net_dial, which says on stderr why it has failed. */
int dial(const char *address);

/* A command-line duration, in nanoseconds. Exits with a message if it is not one. */
int64_t parse_milliseconds(const char *text);

#endif
