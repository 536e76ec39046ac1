/* getenv, setenv and unsetenv, for the names that co_set_env_list made private. */
#include "runtime/hook/hook.h"
#include "runtime/io/io.h"
#include "runtime/private_env.h"

#include <string.h>
#include <unistd.h>

/* Nothing here parks, so a pthread lock makes no difference. */
static int private_place(const char *name) {
    const struct cp_coro *co = cp_thread.current;
    return co && (co->flags & CP_HOOKS) ? cp_private_env_find(name) : -1;
}

static char *search_environ(const char *name) {
    size_t length = strlen(name);
    for (char **entry = environ; length && entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

CP_HOOK(char *, getenv, (const char *name)) {
    /* An allocator that is starting asks before any constructor, and the loader may allocate. */
    if (!cp_peek(&cp_import_getenv.address))
        return search_environ(name);
    int place = private_place(name);
    return place < 0 ? CP_REAL(getenv)(name) : cp_private_env_get(cp_thread.current, place);
}

CP_HOOK(int, setenv, (const char *name, const char *value, int overwrite)) {
    int place = private_place(name);
    if (place < 0)
        return CP_REAL(setenv)(name, value, overwrite);
    if (!overwrite && cp_private_env_get(cp_thread.current, place))
        return 0;
    return (int)cp_posix(cp_private_env_set(cp_thread.current, place, value));
}

CP_HOOK(int, unsetenv, (const char *name)) {
    int place = private_place(name);
    return place < 0 ? CP_REAL(unsetenv)(name) : cp_private_env_set(cp_thread.current, place, NULL);
}
