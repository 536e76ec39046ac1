/* Backtraces of stacks that the caller does not own. The compiler's unwinder follows whatever it
 * finds, and only at a stack's own address. This one reads nothing outside the bytes that it is
 * given, so a stack that is changing, damaged or swapped out gives a short trace at worst. */
#ifndef CP_RUNTIME_DIAG_UNWIND_H
#define CP_RUNTIME_DIAG_UNWIND_H

#include "runtime/diag/cfi.h"

#include <stddef.h>

enum { CP_MAX_FRAMES = 64, CP_RULE_BITS = 10 };

/* The stack from the address `sp` up, whose `size` bytes now lie at `bytes`. */
struct cp_frames {
    uintptr_t sp;
    size_t size;
    const char *bytes;
};

struct cp_trace {
    size_t depth;
    uintptr_t pcs[CP_MAX_FRAMES]; /* return addresses, the innermost first */
};

/* The rules seen lately. Ready when zeroed. */
struct cp_unwinder {
    struct cp_known_rule {
        uintptr_t pc;
        struct cp_frame_rule rule;
    } known[1 << CP_RULE_BITS];
};

/* `pc` is where the frames' thread has stopped, or 0 if they begin with a saved context. */
void cp_unwind(struct cp_unwinder *unwinder, const struct cp_frames *frames, uintptr_t pc,
               struct cp_trace *trace);

#endif
