/* Records of one cache line, for tasks. Each thread keeps some in magazines, arrays that it fills
 * and empties without a lock. Whole magazines pass from threads that free to threads that take. */
#ifndef CP_RUNTIME_RECORD_H
#define CP_RUNTIME_RECORD_H

#include "runtime/annotate.h"
#include "runtime/spinlock.h"

enum { CP_RECORD_SIZE = CP_CACHE_LINE, CP_MAGAZINE_SIZE = 254, CP_RECORD_LOOKAHEAD = 8 };

struct cp_magazine {
    struct cp_magazine *next;
    void *records[CP_MAGAZINE_SIZE];
};

struct cp_records {
    struct cp_magazine *open;
    unsigned count; /* of records in `open` */
    unsigned room;  /* CP_MAGAZINE_SIZE, or 0 while there is no `open` */
    struct cp_magazine *full, *empty;
    unsigned full_count, empty_count;
};

extern struct cp_spinlock cp_depot_lock;

void *cp_record_take_slow(struct cp_records *records);
void cp_record_give_slow(struct cp_records *records, void *record);
/* Frees the thread's records, and those that no thread has. */
void cp_records_release(struct cp_records *records);

/* The record that will be taken a few calls from now, or NULL. */
CP_INLINE void *cp_record_ahead(const struct cp_records *records) {
    unsigned count = records->count;
    return count >= CP_RECORD_LOOKAHEAD ? records->open->records[count - CP_RECORD_LOOKAHEAD]
                                        : NULL;
}

/* `count` is not 0. */
CP_INLINE void *cp_record_pop(struct cp_records *records) {
    return records->open->records[--records->count];
}

/* NULL: no memory. */
CP_INLINE void *cp_record_take(struct cp_records *records) {
    return CP_LIKELY(records->count) ? cp_record_pop(records) : cp_record_take_slow(records);
}

/* A push needs room. Under a checker it frees the record, so that its callers are checked too. */
#ifdef CP_CHECKED
#define cp_records_have_room(records) true
#define cp_record_push cp_record_give_slow
#else
CP_INLINE bool cp_records_have_room(const struct cp_records *records) {
    return records->count < records->room;
}

CP_INLINE void cp_record_push(struct cp_records *records, void *record) {
    records->open->records[records->count++] = record;
}
#endif

CP_INLINE void cp_record_give(struct cp_records *records, void *record) {
    if (CP_LIKELY(cp_records_have_room(records)))
        cp_record_push(records, record);
    else
        cp_record_give_slow(records, record);
}

#endif
