/* kv's commands. A request becomes a job, the job runs on its key's shard, and leaves a reply. */
#ifndef EXAMPLES_KV_COMMANDS_H
#define EXAMPLES_KV_COMMANDS_H

#include "kv_store.h"

#include <stdbool.h>

struct job {
    void (*run)(struct shard *shard, struct job *job); /* NULL once there is a reply */
    struct item *item;                                 /* the job holds a reference */
    enum {
        REPLY_TEXT,   /* `text`, as it is */
        REPLY_VALUE,  /* the value of `item`, or nil */
        REPLY_NUMBER, /* `number`, plus the parts before it */
        REPLY_PART    /* nothing yet: a further key of the same DEL follows */
    } reply;
    union {
        const char *text;
        long long number;
    };
};

struct command {
    const char *name;
    size_t least, most; /* arguments */
    bool per_key;       /* each argument is a job of its own, and their numbers add up */
    bool hangs_up;
    /* Arguments that were not given are empty, with NULL for their bytes. */
    struct job (*plan)(struct slice first, struct slice second);
};

/* NULL if there is no such command. */
const struct command *find_command(struct slice name);

struct job text_reply(const char *text);

/* Writes `number` in decimal so that it ends just before `end`, and returns its start. */
char *format_number(char *end, long long number);

#endif
