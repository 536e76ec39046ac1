/* Waits on objects that have no room for a queue, such as libc's, found by their address. Wakers
 * use the address only as a name, so the object may be gone. Any such wait may end for no reason.
 *
 * A signal handler can wake no one itself. It notifies a relay thread, which does. */
#ifndef CP_RUNTIME_IO_ADDRESS_WAIT_H
#define CP_RUNTIME_IO_ADDRESS_WAIT_H

#include "runtime/wait.h"

struct cp_address_kind {
    struct cp_wait_kind wait; /* with CP_ADDRESS_WAIT */
    /* How many waiters like this one could go on now. Runs under a spinlock, on any thread. NULL
     * for waits that only cp_address_wake ends. */
    size_t (*available)(void *address, void *data);
};

void cp_address_withdraw(struct cp_coro *co);
void cp_address_pass_on(struct cp_coro *co);

#define CP_ADDRESS_WAIT(what)                                                                      \
    .name = (what), .withdraw = cp_address_withdraw, .abandon = cp_address_pass_on

/* Begins a wait, which cp_wait_park must follow. Returns false, and does not, if `available`. */
bool cp_address_enter(struct cp_coro *co, const struct cp_address_kind *kind, void *address,
                      void *data);
/* Wakes the `most` oldest waiters with 0. One load if there is none. */
void cp_address_wake(const void *address, size_t most);

/* Call before each wait that cp_address_notify is to end. Returns 0 or -EAGAIN. */
int cp_relay_start(void);
/* Has the relay ask `available` again, after a seq_cst write to the object. Safe in a signal
 * handler; keeps errno. */
void cp_address_notify(const void *address);
/* Unblocks the signal on the relay, so that its handler runs even if all other threads block it. */
void cp_relay_accept(int signal);

#endif
