/* Included first in each of the library's files. It brings liburcu's queues and read sections into
 * the counter's sight: inline, and with the compiler's atomics in place of assembly. */
#define _LGPL_SOURCE
#include <urcu/uatomic.h>

#undef uatomic_xchg
#undef uatomic_cmpxchg
#define uatomic_xchg(address, value) __atomic_exchange_n(address, value, __ATOMIC_SEQ_CST)
#define uatomic_cmpxchg(address, old, value) __sync_val_compare_and_swap(address, old, value)
