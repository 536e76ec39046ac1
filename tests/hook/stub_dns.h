/* A name server of the test's own, in a private network that reaches no other.
 *
 *   hN.test      10.0.N/256.N%256, and back
 *   many.test    100 addresses, from 10.1.0.0 up
 *   errorN.test  the response code N
 *   held...      as the rest of the name, but only after stub_dns_release
 *   any other    no such name */
#ifndef TESTS_HOOK_STUB_DNS_H
#define TESTS_HOOK_STUB_DNS_H

#include <stdatomic.h>
#include <stdbool.h>

enum { STUB_MANY = 100 };

/* How many queries it has received. */
extern atomic_int stub_dns_queries;

/* Moves the calling thread, and those that it starts later, into the private network. Each answer
 * takes `delay_ms`. Returns false if the kernel does not let this process have namespaces. */
bool stub_dns_start(int delay_ms);
void stub_dns_release(void);
/* Sends every answer that is owed, and ends the server. */
void stub_dns_stop(void);

#endif
