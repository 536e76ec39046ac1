/* Reads DWARF call frame information, as far as a backtrace needs it. */
#ifndef CP_RUNTIME_DIAG_CFI_H
#define CP_RUNTIME_DIAG_CFI_H

#include <stdbool.h>
#include <stdint.h>

/* The CFA is the caller's stack pointer. */
enum cp_base { CP_BASE_UNKNOWN, CP_BASE_SP, CP_BASE_FP, CP_BASE_CFA, CP_BASES };

/* base + offset, or with `load` the word at that address. */
struct cp_formula {
    uint8_t base;
    bool load;
    int32_t offset;
};

/* How to get from a frame to its caller's. */
struct cp_frame_rule {
    struct cp_formula cfa, fp, pc;
};

/* The rule at the instruction `pc`, which may be any number. All unknown if there is none. */
struct cp_frame_rule cp_cfi_rule(uintptr_t pc);

#endif
