/* Making and switching CPU contexts. A context is the lowest address in use on its stack: the
 * callee-saved registers and the floating-point control lie there. */
#ifndef CP_ARCH_CONTEXT_H
#define CP_ARCH_CONTEXT_H

/* The most that cp_context_make uses. */
#ifdef __aarch64__
enum { CP_NEW_CONTEXT_SIZE = 192 };
#else
enum { CP_NEW_CONTEXT_SIZE = 80 };
#endif

/* Builds a context below `top` (16-byte aligned) that calls entry(arg) with the caller's
 * floating-point control. `entry` must not return. The context holds no pointer into its stack. */
void *cp_context_make(void *top, void (*entry)(void *), void *arg);

/* Saves the caller in *save and continues the context in *to. The int that follows *to in memory is
 * what that one's own switch returns. It leaves by an indirect jump, so reach it by a tail call: a
 * `ret` after a switch always mispredicts. */
int cp_context_switch(void **save, void *const *to);

/* The same, but calls step(arg) on the stack below `scratch` once the caller is saved. From then on
 * the caller's stack is not touched. */
int cp_context_switch_via(void **save, void *const *to, void *scratch, void (*step)(void *),
                          void *arg);

/* Restores the floating-point control that a process starts with. */
void cp_context_reset_fp(void);

/* Starts to fetch a cache line that another core may have, and that the caller will write. */
static inline void cp_prefetch_to_write(const void *address) {
    if (!address) /* which would cost a page walk */
        return;
#ifdef __x86_64__
    __asm__ volatile("prefetchw (%0)" : : "r"(address)); /* the builtin needs -mprfchw for it */
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Tells the CPU that the caller is spinning. */
static inline void cp_cpu_relax(void) {
#if defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#else
    __builtin_ia32_pause();
#endif
}

#endif
