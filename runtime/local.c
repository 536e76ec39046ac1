/* What a coroutine owns until it ends. */
#include "runtime/coro.h"

#include "runtime/memory.h"

struct cp_local *cp_local_find(struct cp_coro *co, void (*destroy)(struct cp_local *)) {
    struct cp_local *local = co->locals;
    while (local && local->destroy != destroy)
        local = local->next;
    return local;
}

void cp_local_add(struct cp_coro *co, struct cp_local *local, void (*destroy)(struct cp_local *)) {
    *local = (struct cp_local){.next = co->locals, .destroy = destroy};
    co->locals = local;
}

void cp_local_add_for_call(struct cp_coro *co, struct cp_local *local,
                           void (*destroy)(struct cp_local *)) {
    cp_local_add(co, local, destroy);
    local->of_call = true;
}

void cp_local_remove(struct cp_coro *co, struct cp_local *local) {
    struct cp_local **link = &co->locals;
    while (*link != local)
        link = &(*link)->next;
    *link = local->next;
}

void cp_locals_returned(struct cp_coro *co) {
    for (struct cp_local *local = co->locals; local; local = local->next)
        if (local->returned)
            local->returned(local);
}

void cp_locals_abandon(struct cp_coro *co) {
    for (struct cp_local *local = co->locals, *next; local; local = next) {
        next = local->next;
        if (local->of_call) {
            cp_local_remove(co, local);
            local->destroy(local);
        }
    }
}

void cp_locals_destroy(struct cp_coro *co) {
    for (struct cp_local *local; (local = co->locals);) {
        co->locals = local->next;
        local->destroy(local);
    }
}

struct scratch {
    struct cp_local local;
    size_t size;
    _Alignas(max_align_t) char bytes[];
};

static void free_scratch(struct cp_local *local) {
    struct scratch *scratch = caa_container_of(local, struct scratch, local);
    cp_free(scratch, sizeof *scratch + scratch->size);
}

void *cp_scratch(struct cp_coro *co, size_t size) {
    struct cp_local **link = &co->locals;
    while (*link && (*link)->destroy != free_scratch)
        link = &(*link)->next;
    if (*link) {
        struct scratch *old = caa_container_of(*link, struct scratch, local);
        if (old->size >= size)
            return old->bytes;
        *link = old->local.next;
        free_scratch(&old->local);
    }
    struct scratch *scratch = size < SIZE_MAX / 2 ? cp_alloc(sizeof *scratch + size) : NULL;
    if (!scratch)
        return NULL;
    scratch->size = size;
    cp_local_add(co, &scratch->local, free_scratch);
    return scratch->bytes;
}
