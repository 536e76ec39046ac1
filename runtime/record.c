#include "runtime/record.h"

#include "runtime/annotate.h"
#include "runtime/memory.h"

/* In magazines: 128 KiB of records for a thread, and 2 MiB between threads. */
enum { THREAD_LIMIT = 8, DEPOT_LIMIT = 128 };
enum { FRESH_BATCH = 31 };

struct cp_spinlock cp_depot_lock;
static struct cp_magazine *depot;
static atomic_uint depot_count; /* written under the lock */

static void push(struct cp_magazine **list, struct cp_magazine *magazine) {
    magazine->next = *list;
    *list = magazine;
}

static struct cp_magazine *pop(struct cp_magazine **list) {
    struct cp_magazine *magazine = *list;
    if (magazine)
        *list = magazine->next;
    return magazine;
}

static void destroy(struct cp_magazine *magazine, unsigned count) {
    while (count > 0)
        cp_free(magazine->records[--count], CP_RECORD_SIZE);
    cp_free(magazine, sizeof *magazine);
}

static struct cp_magazine *withdraw(void) {
    if (!cp_peek(&depot_count))
        return NULL;
    cp_spin_lock(&cp_depot_lock);
    struct cp_magazine *magazine = pop(&depot);
    cp_poke(&depot_count, cp_peek(&depot_count) - (magazine != NULL));
    cp_spin_unlock(&cp_depot_lock);
    return magazine;
}

static void deposit(struct cp_magazine *magazine) {
    cp_spin_lock(&cp_depot_lock);
    bool fits = cp_peek(&depot_count) < DEPOT_LIMIT;
    if (fits) {
        push(&depot, magazine);
        cp_count(&depot_count, 1);
    }
    cp_spin_unlock(&cp_depot_lock);
    if (!fits)
        destroy(magazine, CP_MAGAZINE_SIZE);
}

static void load(struct cp_records *records, struct cp_magazine *magazine, unsigned count) {
    records->open = magazine;
    records->count = count;
    records->room = CP_MAGAZINE_SIZE;
}

/* NULL: no memory. A checker must see each record freed, so under one there are no magazines. */
static struct cp_magazine *empty_magazine(struct cp_records *records) {
    struct cp_magazine *empty = pop(&records->empty);
    if (empty)
        records->empty_count--;
#ifndef CP_CHECKED
    else
        empty = cp_alloc(sizeof *empty);
#endif
    return empty;
}

/* Stocks a few more, so that a thread which seldom spawns finds the allocator cold only once. */
static void *allocate(struct cp_records *records) {
    void *record = cp_alloc(CP_RECORD_SIZE);
    struct cp_magazine *open = records->open ? records->open : empty_magazine(records);
    if (open) {
        unsigned count = 0;
        while (record && count < FRESH_BATCH && (open->records[count] = cp_alloc(CP_RECORD_SIZE)))
            count++;
        load(records, open, count);
    }
    return record;
}

/* Another core had these cache lines last. Writes in a row take them back side by side, where each
 * spawn would wait for one in turn: a prefetch does not always make a line writable. */
static void take_lines(struct cp_magazine *full) {
    for (unsigned i = 0; i < CP_MAGAZINE_SIZE; i++)
        *(volatile char *)full->records[i] = 0;
}

void *cp_record_take_slow(struct cp_records *records) {
    struct cp_magazine *full = pop(&records->full);
    if (full)
        records->full_count--;
    else if ((full = withdraw()))
        take_lines(full);
    else
        return allocate(records);

    if (records->open && records->empty_count < THREAD_LIMIT) {
        push(&records->empty, records->open);
        records->empty_count++;
    } else {
        cp_free(records->open, sizeof *records->open);
    }
    load(records, full, CP_MAGAZINE_SIZE - 1);
    return full->records[CP_MAGAZINE_SIZE - 1];
}

void cp_record_give_slow(struct cp_records *records, void *record) {
    struct cp_magazine *empty = empty_magazine(records);
    if (!empty) {
        cp_free(record, CP_RECORD_SIZE);
        return;
    }

    if (records->open && records->full_count < THREAD_LIMIT) {
        push(&records->full, records->open);
        records->full_count++;
    } else if (records->open) {
        deposit(records->open);
    }
    empty->records[0] = record;
    load(records, empty, 1);
}

void cp_records_release(struct cp_records *records) {
    destroy(records->open, records->count);
    for (struct cp_magazine *magazine; (magazine = pop(&records->empty));)
        destroy(magazine, 0);
    for (struct cp_magazine *magazine; (magazine = pop(&records->full)) || (magazine = withdraw());)
        destroy(magazine, CP_MAGAZINE_SIZE);
    *records = (struct cp_records){0};
}
