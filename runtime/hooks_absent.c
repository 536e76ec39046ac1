/* Takes the place of runtime/hook/ in a --disable-hooks build. */
#include "runtime/hooks_live.h"

enum cp_hooks_fate cp_hooks_probe(void) {
    return CP_HOOKS_NOT_BUILT;
}
