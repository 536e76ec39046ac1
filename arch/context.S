/* Picks the CPU by the compiler's target, which flags such as -m32 change. */
#if defined(__x86_64__) && defined(__LP64__)
#include "arch/x86_64.S"
#elif defined(__aarch64__) && defined(__LP64__)
#include "arch/aarch64.S"
#elif defined(__i386__)
#include "arch/i386.S"
#else
#error "copool runs only on x86-64, i386 and aarch64"
#endif
