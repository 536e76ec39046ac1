/* Finds libc's own functions. */
#include "runtime/hook/hook.h"

#include <dlfcn.h>

cp_function *cp_import_find(struct cp_import *import) {
    int saved = errno;
    union {
        void *data;
        cp_function *code;
    } found = {dlsym(RTLD_NEXT, import->name)};
    if (!found.data) { /* libc is ahead of this library in the search order, or lacks the name */
        void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
        found.data = libc ? dlsym(libc, import->name) : NULL;
        dlerror();
    }
    cp_poke(&import->address, found.code);
    errno = saved;
    return found.code;
}
