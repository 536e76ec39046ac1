/* What an unwinder must know of each CPU. */
#ifndef CP_ARCH_FRAME_H
#define CP_ARCH_FRAME_H

#include <stdint.h>
#include <ucontext.h>

/* CP_DWARF_*: the numbers of the stack and frame pointers in unwind tables. CP_CONTEXT_SIZE: of a
 * saved context, whose last two words are the frame pointer and the return address. CP_CODE_MASK:
 * the bits of a return address that are not its signature. */
#if defined(__x86_64__)
enum { CP_DWARF_SP = 7, CP_DWARF_FP = 6, CP_CONTEXT_SIZE = 64 };
#define CP_CODE_MASK UINTPTR_MAX
#define CP_INTERRUPTED_SP(ucontext) ((uintptr_t)(ucontext)->uc_mcontext.gregs[REG_RSP])
#elif defined(__i386__)
enum { CP_DWARF_SP = 4, CP_DWARF_FP = 5, CP_CONTEXT_SIZE = 28 };
#define CP_CODE_MASK UINTPTR_MAX
#define CP_INTERRUPTED_SP(ucontext) ((uintptr_t)(ucontext)->uc_mcontext.gregs[REG_ESP])
#else
enum { CP_DWARF_SP = 31, CP_DWARF_FP = 29, CP_CONTEXT_SIZE = 176 };
#define CP_CODE_MASK (UINTPTR_MAX >> 16)
#define CP_INTERRUPTED_SP(ucontext) ((uintptr_t)(ucontext)->uc_mcontext.sp)
#endif

#endif
