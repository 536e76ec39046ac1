/* How one of libc's names is taken over, and how libc's own function is then reached:
 *
 *   CP_HOOK(int, fsync, (int fd)) {
 *       return cp_hooked() ? park_somehow(fd) : CP_REAL(fsync)(fd);
 *   }
 *
 * Hooks run before any constructor, inside allocators, in vfork children and in signal handlers, so
 * outside a coroutine they allocate nothing and set nothing up. The rest of the library needs
 * nothing from this folder, which --disable-hooks leaves out. */
#ifndef CP_RUNTIME_HOOK_HOOK_H
#define CP_RUNTIME_HOOK_HOOK_H

#include "runtime/io/io.h"

typedef void cp_function(void);

/* The definition of a name that this library hides. */
struct cp_import {
    _Atomic(cp_function *) address;
    const char *symbol;
};

/* Looks the name up and stores its address; NULL if libc lacks it. Keeps errno. */
cp_function *cp_import_find(struct cp_import *import) CP_COLD;
/* The same with more care, which may allocate. For constructors. */
void cp_import_load(struct cp_import *import) CP_COLD;

CP_INLINE cp_function *cp_import_get(struct cp_import *import) {
    cp_function *address = cp_peek(&import->address);
    return CP_LIKELY(address) ? address : cp_import_find(import);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists

/* Lets this file use CP_REAL(name). The look-up takes the loader's lock, which a signal handler or
 * a vfork child must not, so it is done at load time; a call that comes sooner does it itself. */
#define CP_IMPORT(type, name, parameters)                                                          \
    typedef type cp_type_##name parameters;                                                        \
    static struct cp_import cp_import_##name = {.symbol = #name};                                  \
    __attribute__((constructor)) static void cp_load_##name(void) {                                \
        cp_import_load(&cp_import_##name);                                                         \
    }                                                                                              \
    struct cp_import

#define CP_REAL(name) ((cp_type_##name *)cp_import_get(&cp_import_##name))

/* Begins the definition of the exported symbol `name`. In C it is cp_hook_NAME, so that libc's
 * headers cannot rename it, wrap it, or promise the compiler that an argument is never NULL. */
#define CP_EXPORT(type, name, parameters)                                                          \
    extern const char cp_anchor_##name; /* by which anchor.c draws the file out of an archive */   \
    const char cp_anchor_##name = 0;                                                               \
    __attribute__((visibility("default"), used)) type cp_hook_##name parameters __asm__(#name);    \
    type cp_hook_##name parameters

#define CP_HOOK(type, name, parameters)                                                            \
    CP_IMPORT(type, name, parameters);                                                             \
    CP_EXPORT(type, name, parameters)

/* A whole hook: `parking`, which sets errno itself, or else libc's function. */
#define CP_POSIX_HOOK(type, name, parameters, arguments, parking)                                  \
    CP_HOOK(type, name, parameters) {                                                              \
        return cp_hooked() ? (type)(parking) : CP_REAL(name) arguments;                            \
    }

/* The same where `parking` gives a count or -errno. */
#define CP_PARKING_HOOK(type, name, parameters, arguments, parking)                                \
    CP_POSIX_HOOK(type, name, parameters, arguments, cp_posix(parking))

// NOLINTEND(bugprone-macro-parentheses)

/* Should this call park, rather than block the thread? */
CP_INLINE bool cp_hooked(void) {
    return cp_hooks_park(cp_thread.current);
}

#endif
