#include "runtime/private_env.h"

#include "runtime/log.h"
#include "runtime/memory.h"

#include <string.h>

/* Each name ends in a NUL, and an empty one ends the list. Set once. */
static _Atomic(char *) private_names;

struct variable {
    struct variable *next;
    int place;
    size_t size; /* of this record: the caller may write to the value */
    char value[];
};

struct environment {
    struct cp_local local;
    struct variable *first;
};

void co_set_env_list(const char *names[], size_t count) {
    size_t size = 1;
    for (size_t i = 0; names && i < count; i++)
        size += names[i] ? strlen(names[i]) + 1 : 0;
    char *list = cp_zalloc(size);
    if (!list) {
        cp_log("co_set_env_list: out of memory");
        return;
    }
    char *end = list;
    for (size_t i = 0; names && i < count; i++)
        if (names[i] && *names[i])
            end = stpcpy(end, names[i]) + 1;
    char *none = NULL;
    if (end == list || !atomic_compare_exchange_strong(&private_names, &none, list))
        cp_free(list, size);
}

int cp_private_env_find(const char *name) {
    const char *listed = atomic_load_explicit(&private_names, memory_order_acquire);
    for (int place = 0; name && listed && *listed; place++, listed += strlen(listed) + 1)
        if (strcmp(listed, name) == 0)
            return place;
    return -1;
}

static void unlink_variable(struct variable **link) {
    struct variable *variable = *link;
    *link = variable->next;
    cp_free(variable, variable->size);
}

static void free_environment(struct cp_local *local) {
    struct environment *environment = caa_container_of(local, struct environment, local);
    while (environment->first)
        unlink_variable(&environment->first);
    cp_free(environment, sizeof *environment);
}

/* What points to the variable, or the end of the list. NULL if the coroutine has set none. */
static struct variable **link_to(struct cp_coro *co, int place) {
    struct cp_local *local = cp_local_find(co, free_environment);
    if (!local)
        return NULL;
    struct variable **link = &caa_container_of(local, struct environment, local)->first;
    while (*link && (*link)->place != place)
        link = &(*link)->next;
    return link;
}

static struct variable **add_environment(struct cp_coro *co) {
    struct environment *environment = cp_zalloc(sizeof *environment);
    if (!environment)
        return NULL;
    cp_local_add(co, &environment->local, free_environment);
    return &environment->first;
}

char *cp_private_env_get(struct cp_coro *co, int place) {
    struct variable **link = link_to(co, place);
    return link && *link ? (*link)->value : NULL;
}

int cp_private_env_set(struct cp_coro *co, int place, const char *value) {
    struct variable **link = link_to(co, place);
    if (!value) {
        if (link && *link)
            unlink_variable(link);
        return 0;
    }
    if (!link)
        link = add_environment(co);
    size_t length = strlen(value) + 1;
    struct variable *variable = link ? cp_alloc(sizeof *variable + length) : NULL;
    if (!variable)
        return -ENOMEM;
    *variable = (struct variable){.place = place, .size = sizeof *variable + length};
    memcpy(variable->value, value, length); /* first: `value` may be the old one */
    if (*link)
        unlink_variable(link);
    variable->next = *link;
    *link = variable;
    return 0;
}
