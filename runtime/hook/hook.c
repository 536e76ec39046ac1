/* Finds libc's own functions. */
#include "runtime/hook/hook.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>

static cp_function *store(struct cp_import *import, void *address) {
    cp_function *function = (cp_function *)address;
    cp_poke(&import->address, function);
    return function;
}

static void *find_in_libc(const char *name) {
    static _Atomic(void *) libc;
    if (!cp_peek(&libc))
        cp_poke(&libc, dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD));
    return cp_peek(&libc) ? dlsym(cp_peek(&libc), name) : NULL;
}

static bool same_object(const void *one, const void *other) {
    Dl_info first, second;
    return one && other && dladdr(one, &first) && dladdr(other, &second) &&
           first.dli_fbase == second.dli_fbase;
}

/* clang links a sanitizer into the program, where the archive's hooks displace its weak names. */
static void *find_interceptor(const char *name) {
    static int displaced = -1; /* constructors run one at a time */
    char full[64];
    if (displaced < 0)
        displaced = same_object(dlsym(RTLD_DEFAULT, "__interceptor_malloc"), &displaced);
    (void)snprintf(full, sizeof full, "__interceptor_%s", name);
    return displaced ? dlsym(RTLD_DEFAULT, full) : NULL;
}

cp_function *cp_import_find(struct cp_import *import) {
    int saved = errno;
    void *address = dlsym(RTLD_NEXT, import->symbol);
    if (!address) /* libc is ahead of this library in the search order, or lacks the name */
        address = find_in_libc(import->symbol);
    errno = saved;
    return store(import, address);
}

void cp_import_load(struct cp_import *import) {
    int saved = errno;
    void *address = find_interceptor(import->symbol);
    if (!address) {
        /* Before glibc 2.36, RTLD_NEXT gives a name's oldest version rather than its default. */
        void *next = dlsym(RTLD_NEXT, import->symbol), *usual = find_in_libc(import->symbol);
        address = !next || (next != usual && same_object(next, usual)) ? usual : next;
    }
    store(import, address);
    dlerror();
    errno = saved;
}
