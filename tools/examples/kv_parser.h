/* kv's requests: RESP arrays of strings, through hiredis's reader, and lines as typed in telnet. */
#ifndef EXAMPLES_KV_PARSER_H
#define EXAMPLES_KV_PARSER_H

#include "kv_store.h"

#include <stdbool.h>

enum { MAX_WORDS = 1024, MAX_LINE = 16 * 1024, MAX_REQUEST = 4 << 20 };

/* Ready when zeroed. It must not move once it has been fed. */
struct parser {
    struct redisReader *reader;
    const char *error; /* the reply to a stream that cannot be read any further */
    bool typed;        /* the request was a line */
    size_t promised;   /* how many words the array has said that it has */
    size_t count;      /* of the request's words, each of which is a uint32_t size and its bytes */
    char *words;
    size_t size, room;
};

void parser_feed(struct parser *parser, const char *bytes, size_t size);
/* Is there another whole request? If not, it needs more input, or `error` is set. */
bool parser_next(struct parser *parser);
/* The request's word after `word`, or its first. Words last until the next parser_next. */
struct slice parser_word(const struct parser *parser, const struct slice *word);
void parser_free(struct parser *parser);

#endif
