/* One shard of kv's data: a hash table that only its own worker touches. */
#ifndef EXAMPLES_KV_STORE_H
#define EXAMPLES_KV_STORE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct slice {
    const char *bytes;
    size_t size;
};

/* A key with its value. Neither changes while there is a second reference, so whoever holds one may
 * read them on any thread. */
struct item {
    struct item *next; /* in its bucket */
    uint64_t hash;
    atomic_uint references;
    uint32_t key_size, value_size;
    char bytes[]; /* the key, the value and a NUL */
};

/* Ready when zeroed. */
struct shard {
    _Alignas(64) struct item **buckets;
    size_t bucket_count, item_count;
};

/* Call once, first: keys hash differently in each run. */
void items_seed(void);
/* NULL if there is no memory. */
struct item *item_new(struct slice key, struct slice value);
struct item *item_hold(struct item *item);
/* NULL is ignored. */
void item_drop(struct item *item);
/* Overwrites the value, if the new one is as long and no one else holds the item. */
bool item_overwrite(struct item *item, struct slice value);
struct slice item_key(const struct item *item);
struct slice item_value(const struct item *item);

/* The item with the same key as `like`, or NULL. The reference stays the shard's. */
struct item *shard_find(struct shard *shard, const struct item *like);
/* Takes the caller's reference and replaces any item with that key. Returns -1 if it cannot. */
int shard_put(struct shard *shard, struct item *item);
/* Returns how many items it removed: 0 or 1. */
int shard_remove(struct shard *shard, const struct item *like);
void shard_clear(struct shard *shard);

#endif
