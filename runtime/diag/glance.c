#include "runtime/diag/glance.h"

#include "runtime/annotate.h"

#include <stdint.h>

__attribute__((no_sanitize("address", "thread"))) void cp_glance(void *to, const void *from,
                                                                 size_t size) {
#ifdef CP_VALGRIND
    VALGRIND_DISABLE_ERROR_REPORTING;
#endif
    for (size_t i = 0; i < size / sizeof(uintptr_t); i++)
        ((uintptr_t *)to)[i] = ((const volatile uintptr_t *)from)[i];
#ifdef CP_VALGRIND
    VALGRIND_ENABLE_ERROR_REPORTING;
    (void)VALGRIND_MAKE_MEM_DEFINED(to, size);
#endif
}
