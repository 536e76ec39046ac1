#include "runtime/specific.h"

#include "runtime/coro.h"
#include "runtime/memory.h"

#include <limits.h>
#include <string.h>

typedef void destructor(void *);

static struct {
    _Atomic(destructor *) destroy; /* from co_key_create */
    atomic_uint generation;
} keys[PTHREAD_KEYS_MAX];

struct slot {
    void *value;
    unsigned generation; /* the key's, when the value was set */
};

struct specifics {
    struct cp_local local;
    struct cp_coro *owner;
    struct slot *slots; /* by key */
    size_t count;
};

static void *value_of(const struct specifics *specifics, size_t key) {
    if (!specifics || key >= specifics->count)
        return NULL;
    const struct slot *slot = &specifics->slots[key];
    return slot->generation == cp_peek(&keys[key].generation) ? slot->value : NULL;
}

static bool destroy_values_once(struct specifics *specifics) {
    bool any = false;
    for (size_t key = 0; key < specifics->count; key++) {
        void *value = value_of(specifics, key);
        destructor *destroy = cp_peek(&keys[key].destroy);
        if (!value || !destroy)
            continue;
        specifics->slots[key].value = NULL;
        destroy(value);
        any = true;
    }
    return any;
}

/* As at a thread's end, a destructor may set values again, a few times. */
static void destroy_values(struct cp_local *local) {
    for (int round = 0; round < PTHREAD_DESTRUCTOR_ITERATIONS; round++)
        if (!destroy_values_once(caa_container_of(local, struct specifics, local)))
            return;
}

static void free_specifics(struct cp_local *local) {
    struct specifics *specifics = caa_container_of(local, struct specifics, local);
    struct cp_coro *owner = specifics->owner;
    /* Listed meanwhile: a destructor may read the other values, or never return. */
    cp_local_add(owner, local, free_specifics);
    destroy_values(local);
    cp_local_remove(owner, local);
    cp_free(specifics->slots, specifics->count * sizeof(struct slot));
    cp_free(specifics, sizeof *specifics);
}

static struct specifics *specifics_of(struct cp_coro *co) {
    struct cp_local *local = cp_local_find(co, free_specifics);
    return local ? caa_container_of(local, struct specifics, local) : NULL;
}

static struct specifics *add_specifics(struct cp_coro *co) {
    struct specifics *specifics = cp_zalloc(sizeof *specifics);
    if (!specifics)
        return NULL;
    specifics->owner = co;
    cp_local_add(co, &specifics->local, free_specifics);
    specifics->local.returned = destroy_values;
    return specifics;
}

static bool make_room(struct specifics *specifics, size_t key) {
    size_t count = (key | 3) + 1;
    struct slot *slots = cp_zalloc(count * sizeof *slots);
    if (!slots)
        return false;
    if (specifics->slots)
        memcpy(slots, specifics->slots, specifics->count * sizeof *slots);
    cp_free(specifics->slots, specifics->count * sizeof *slots);
    specifics->slots = slots;
    specifics->count = count;
    return true;
}

static bool is_thread(const struct cp_coro *co) {
    return !co || (co->flags & CP_MAIN);
}

void *co_getspecific(pthread_key_t key) {
    struct cp_coro *co = cp_thread.current;
    return is_thread(co) ? pthread_getspecific(key) : value_of(specifics_of(co), key);
}

int co_setspecific(pthread_key_t key, const void *value) {
    struct cp_coro *co = cp_thread.current;
    if (is_thread(co))
        return pthread_setspecific(key, value);
    if (key >= PTHREAD_KEYS_MAX)
        return EINVAL;
    struct specifics *specifics = specifics_of(co);
    if (!specifics)
        specifics = add_specifics(co);
    if (!specifics || (key >= specifics->count && !make_room(specifics, key)))
        return ENOMEM;
    specifics->slots[key] = (struct slot){(void *)value, cp_peek(&keys[key].generation)};
    return 0;
}

int co_key_create(pthread_key_t *key, void (*destroy)(void *)) {
    if (!key)
        return -EINVAL;
    int error = pthread_key_create(key, destroy);
    if (!error)
        cp_poke(&keys[*key].destroy, destroy);
    return -error;
}

void cp_key_forget(pthread_key_t key) {
    if (key >= PTHREAD_KEYS_MAX)
        return;
    cp_poke(&keys[key].destroy, NULL);
    atomic_fetch_add_explicit(&keys[key].generation, 1, memory_order_relaxed);
}
