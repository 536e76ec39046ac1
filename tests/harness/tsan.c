/* Criterion maps its arenas at addresses that it draws from rand_r, and ThreadSanitizer allows a
 * program only a few ranges. This rand_r stays within one. */
#include <stdlib.h>

#if defined(__SANITIZE_THREAD__) && defined(__x86_64__)
int rand_r(unsigned *seed) {
    enum { FIRST = 0x350000, CHOICES = 0x1000 };
    static unsigned calls;
    (void)seed;
    return (int)(FIRST + calls++ % CHOICES);
}
#endif
