/* A system call made in line: no errno, and no return for the CPU to mispredict after the kernel.
 */
#ifndef CP_ARCH_SYSCALL_H
#define CP_ARCH_SYSCALL_H

#if defined(__x86_64__)
#define CP_HAS_INLINE_SYSCALL 1

static inline __attribute__((always_inline)) long
cp_inline_syscall(long number, long a, long b, long c, long d, long e, long f) {
    register long fourth __asm__("r10") = d;
    register long fifth __asm__("r8") = e;
    register long sixth __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}
#endif

#endif
