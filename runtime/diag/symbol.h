/* Names for code addresses. Unlike dladdr, it knows static functions and those of the program
 * itself, and does not wait for a thread that is stuck inside dlopen. */
#ifndef CP_RUNTIME_DIAG_SYMBOL_H
#define CP_RUNTIME_DIAG_SYMBOL_H

#include <stdint.h>

struct cp_symbol {
    char function[512]; /* as the linker spells it; empty if it is not known */
    char file[128];     /* without its folder; empty if no file holds the address */
    uintptr_t offset;   /* in the file, as addr2line takes it */
};

/* Allocates nothing, so the handler of a fatal signal may call it. */
void cp_symbol_find(uintptr_t address, struct cp_symbol *symbol);

/* Spells a C++ function's name as its source does. Allocates, and may take 100 KiB of stack. */
void cp_symbol_demangle(struct cp_symbol *symbol);

#endif
