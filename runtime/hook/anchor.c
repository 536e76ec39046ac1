/* Keeps the hooks in the program, and finds out whether the loader uses them. */
#include "runtime/hooks_live.h"

#include <dlfcn.h>

/* One hook of each file. The linker takes from an archive only what the program itself refers to,
 * but the program's libraries need the other hooks too. */
/* clang-format off */
#define EACH_FILE(X) \
    X(close) X(fsync) X(getaddrinfo) X(getenv) X(gethostbyname) X(open) X(poll) \
    X(pthread_cond_wait) X(pthread_join) X(pthread_mutex_lock) X(pthread_once) X(read) \
    X(sem_wait) X(sleep) X(socket) X(vfork) X(waitpid)
/* clang-format on */

#define DECLARE(name) extern const char cp_anchor_##name;
#define REFER(name) &cp_anchor_##name,

EACH_FILE(DECLARE)
__attribute__((used)) static const char *const anchors[] = {EACH_FILE(REFER)};

static bool is_ours(const void *address) {
    Dl_info found;
    Dl_info self;
    return address && dladdr(address, &found) && dladdr(anchors, &self) &&
           found.dli_fbase == self.dli_fbase;
}

/* Sanitizers and tracers stand in front of `read` and pass it on, so ask for a hook that they leave
 * alone. A library that dlopen loads is not in the program's scope while its constructors run. */
enum cp_hooks_fate cp_hooks_probe(void) {
    void *program = dlopen(NULL, RTLD_LAZY);
    if (is_ours(dlsym(program, "ftrylockfile")))
        return CP_HOOKS_LIVE;
    if (is_ours(dlsym(program, "co_hooks_live")))
        return CP_HOOKS_BEHIND_LIBC;
    dlerror();
    return CP_HOOKS_OUT_OF_SCOPE;
}
