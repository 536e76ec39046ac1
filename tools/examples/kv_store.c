#include "kv_store.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static uint64_t seed;

void items_seed(void) {
    if (getrandom(&seed, sizeof seed, 0) < 0)
        err(1, "getrandom");
}

static uint64_t hash(struct slice key) {
    uint64_t state = seed;
    for (size_t i = 0; i < key.size; i++) {
        state = (state ^ (unsigned char)key.bytes[i]) * 0x9e3779b97f4a7c15;
        state ^= state >> 29;
    }
    return state;
}

struct item *item_new(struct slice key, struct slice value) {
    struct item *item = malloc(sizeof *item + key.size + value.size + 1);
    if (!item)
        return NULL;
    *item = (struct item){NULL, hash(key), 1, key.size, value.size};
    memcpy(item->bytes, key.bytes, key.size);
    memcpy(item->bytes + key.size, value.bytes, value.size);
    item->bytes[key.size + value.size] = '\0';
    return item;
}

struct item *item_hold(struct item *item) {
    if (item)
        atomic_fetch_add(&item->references, 1);
    return item;
}

void item_drop(struct item *item) {
    if (item &&
        (atomic_load(&item->references) == 1 || atomic_fetch_sub(&item->references, 1) == 1))
        free(item);
}

bool item_overwrite(struct item *item, struct slice value) {
    if (value.size != item->value_size || atomic_load(&item->references) != 1)
        return false;
    memcpy(item->bytes + item->key_size, value.bytes, value.size);
    return true;
}

struct slice item_key(const struct item *item) {
    return (struct slice){item->bytes, item->key_size};
}

struct slice item_value(const struct item *item) {
    return (struct slice){item->bytes + item->key_size, item->value_size};
}

/* The link that points to the key's item, or the NULL that ends its bucket. */
static struct item **link_to(struct shard *shard, const struct item *like) {
    struct item **link = &shard->buckets[like->hash & (shard->bucket_count - 1)];
    while (*link && ((*link)->hash != like->hash || (*link)->key_size != like->key_size ||
                     memcmp((*link)->bytes, like->bytes, like->key_size) != 0))
        link = &(*link)->next;
    return link;
}

static int grow(struct shard *shard) {
    size_t count = shard->bucket_count ? 2 * shard->bucket_count : 1024;
    struct item **buckets = calloc(count, sizeof *buckets);
    if (!buckets)
        return -1;
    for (size_t i = 0; i < shard->bucket_count; i++) {
        for (struct item *item = shard->buckets[i], *next; item; item = next) {
            next = item->next;
            item->next = buckets[item->hash & (count - 1)];
            buckets[item->hash & (count - 1)] = item;
        }
    }
    free(shard->buckets);
    shard->buckets = buckets;
    shard->bucket_count = count;
    return 0;
}

struct item *shard_find(struct shard *shard, const struct item *like) {
    return shard->buckets ? *link_to(shard, like) : NULL;
}

int shard_put(struct shard *shard, struct item *item) {
    if (!item || (shard->item_count >= shard->bucket_count && grow(shard) < 0)) {
        item_drop(item);
        return -1;
    }
    struct item **link = link_to(shard, item), *old = *link;
    item->next = old ? old->next : NULL;
    *link = item;
    shard->item_count += !old;
    item_drop(old);
    return 0;
}

int shard_remove(struct shard *shard, const struct item *like) {
    struct item *old = shard_find(shard, like);
    if (!old)
        return 0;
    *link_to(shard, like) = old->next;
    shard->item_count--;
    item_drop(old);
    return 1;
}

void shard_clear(struct shard *shard) {
    for (size_t i = 0; i < shard->bucket_count; i++)
        while (shard->buckets[i])
            shard_remove(shard, shard->buckets[i]);
    free(shard->buckets);
    *shard = (struct shard){0};
}
