/* Criterion maps its arenas at addresses that it draws from rand_r, over whatever a test's process
 * has there. This rand_r keeps them to a range that is safe. */
#include <stdlib.h>

#if defined(__SANITIZE_THREAD__) && defined(__x86_64__)
#define FIRST 0x350000 /* ThreadSanitizer allows a program only a few ranges */
#elif defined(__i386__)
#define FIRST 0 /* below the program and its heap, which lie in the middle of Criterion's range */
#endif

#ifdef FIRST
int rand_r(unsigned *seed) {
    enum { CHOICES = 0x1000 };
    static unsigned calls;
    (void)seed;
    return (int)(FIRST + calls++ % CHOICES);
}
#endif
