#include "kv_parser.h"

#include <hiredis/hiredis.h>
#include <stdlib.h>
#include <string.h>

#if HIREDIS_MAJOR >= 1
typedef size_t array_size_t;
#else
typedef int array_size_t;
#endif

static const char malformed[] = "-ERR Protocol error: expected an array of bulk strings\r\n";
static const char oversized[] =
    "-ERR Protocol error: the limits are 4 MiB and 1024 words, and 16 KiB for a line\r\n";
static const char no_memory[] = "-ERR out of memory\r\n";

enum { KEPT_ROOM = 16 * 1024 };

static void *fail(struct parser *parser, const char *error) {
    if (!parser->error)
        parser->error = error;
    return NULL;
}

static void *add_word(struct parser *parser, const char *bytes, uint32_t size) {
    size_t needed = parser->size + sizeof size + size;
    if (needed > MAX_REQUEST || parser->count == MAX_WORDS)
        return fail(parser, oversized);
    if (!parser->words || needed > parser->room) {
        char *words = realloc(parser->words, 2 * needed);
        if (!words)
            return fail(parser, no_memory);
        parser->words = words;
        parser->room = 2 * needed;
    }
    memcpy(parser->words + parser->size, &size, sizeof size);
    memcpy(parser->words + parser->size + sizeof size, bytes, size);
    parser->size = needed;
    parser->count++;
    return parser;
}

struct slice parser_word(const struct parser *parser, const struct slice *word) {
    const char *at = word ? word->bytes + word->size : parser->words;
    uint32_t size;
    memcpy(&size, at, sizeof size);
    return (struct slice){at + sizeof size, size};
}

/* The reader's callbacks build no reply objects. NULL makes it give up. */

static void *on_string(const redisReadTask *task, char *bytes, size_t size) {
    if (task->type != REDIS_REPLY_STRING || memcmp(bytes + size, "\r\n", 2) != 0)
        return NULL;
    return add_word(task->privdata, bytes, size);
}

static void *on_array(const redisReadTask *task, array_size_t count) {
    struct parser *parser = task->privdata;
    if (count > MAX_WORDS)
        return fail(parser, oversized);
    parser->promised = count;
    return task->parent ? NULL : parser;
}

/* The reader skips what has no callback, which leaves the request short of words. */
static redisReplyObjectFunctions callbacks = {.createString = on_string, .createArray = on_array};

/* Starts a fresh reader on what the old one has not consumed, which frees the rest. */
static void renew_reader(struct parser *parser) {
    redisReader *old = parser->reader;
    parser->reader = redisReaderCreateWithFunctions(&callbacks);
    if (!parser->reader ||
        (old && redisReaderFeed(parser->reader, old->buf + old->pos, old->len - old->pos)))
        fail(parser, no_memory);
    else
        parser->reader->privdata = parser;
    if (old)
        redisReaderFree(old);
}

void parser_feed(struct parser *parser, const char *bytes, size_t size) {
    if (!parser->reader)
        renew_reader(parser);
    if (!parser->error && redisReaderFeed(parser->reader, bytes, size) != REDIS_OK)
        fail(parser, no_memory);
}

static bool take_line(struct parser *parser) {
    redisReader *reader = parser->reader;
    const char *at = reader->buf + reader->pos, *end = memchr(at, '\n', reader->len - reader->pos);
    if ((end ? (size_t)(end - at) : reader->len - reader->pos) > MAX_LINE)
        return fail(parser, oversized);
    if (!end)
        return false;
    reader->pos += end + 1 - at;
    while ((at += strspn(at, " \t\r")) < end && !parser->error) {
        size_t size = strcspn(at, " \t\r\n");
        if (!size || *at == '"' || *at == '\'')
            return fail(parser, malformed);
        add_word(parser, at, size);
        at += size;
    }
    return !parser->error;
}

static bool take_array(struct parser *parser) {
    redisReader *reader = parser->reader;
    void *whole = NULL;
    if (redisReaderGetReply(reader, &whole) != REDIS_OK ||
        (whole && (whole != parser || parser->count != parser->promised)))
        return fail(parser, malformed);
    /* A reader that waits for a string stands at its size: refuse that without the bytes. */
    if (!whole && (reader->len - reader->pos > MAX_REQUEST ||
                   strtoll(reader->buf + reader->pos, NULL, 10) > MAX_REQUEST))
        fail(parser, oversized);
    return whole;
}

/* Between requests, an idle connection keeps no buffer that a large request has grown. The reader
 * also discards only what it has parsed itself, and so no lines. */
static void shed_buffers(struct parser *parser) {
    if (parser->room > KEPT_ROOM || parser->reader->pos > KEPT_ROOM) {
        free(parser->words);
        parser->words = NULL;
        parser->room = 0;
        renew_reader(parser);
    }
}

bool parser_next(struct parser *parser) {
    do {
        if (!parser->error && parser->reader->ridx < 0) {
            shed_buffers(parser);
            parser->count = parser->size = 0;
            if (parser->error || parser->reader->pos == parser->reader->len)
                return false;
            parser->typed = parser->reader->buf[parser->reader->pos] != '*';
        }
        if (parser->error || !(parser->typed ? take_line(parser) : take_array(parser)))
            return false;
    } while (!parser->count);
    return true;
}

void parser_free(struct parser *parser) {
    if (parser->reader)
        redisReaderFree(parser->reader);
    free(parser->words);
}
