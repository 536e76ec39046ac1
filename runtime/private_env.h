/* The environment variables that co_set_env_list made private to each coroutine. */
#ifndef CP_RUNTIME_PRIVATE_ENV_H
#define CP_RUNTIME_PRIVATE_ENV_H

#include "runtime/coro.h"

/* The name's place in the list, or -1 if it is not private. Allocates nothing. */
int cp_private_env_find(const char *name);
/* The coroutine's value, good until it sets another or ends; NULL if it is unset. */
char *cp_private_env_get(struct cp_coro *co, int place);
/* Copies `value`; NULL unsets. Returns 0 or -ENOMEM, and then the old value stays. */
int cp_private_env_set(struct cp_coro *co, int place, const char *value);

#endif
