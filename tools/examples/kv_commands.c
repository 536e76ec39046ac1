#include "kv_commands.h"

#include "kv_parser.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char ok[] = "+OK\r\n", no_memory[] = "-ERR out of memory\r\n";
static const struct slice nothing = {"", 0};

struct job text_reply(const char *text) {
    return (struct job){.reply = REPLY_TEXT, .text = text};
}

char *format_number(char *end, long long number) {
    bool negative = number < 0;
    do
        *--end = (char)('0' + llabs(number % 10));
    while (number /= 10);
    if (negative)
        *--end = '-';
    return end;
}

static bool is(struct slice word, const char *name) {
    return word.size == strlen(name) && strncasecmp(word.bytes, name, word.size) == 0;
}

/* What runs on the key's worker */

static void get(struct shard *shard, struct job *job) {
    struct item *found = item_hold(shard_find(shard, job->item));
    item_drop(job->item);
    *job = (struct job){.reply = REPLY_VALUE, .item = found};
}

static void set(struct shard *shard, struct job *job) {
    *job = text_reply(shard_put(shard, job->item) == 0 ? ok : no_memory);
}

static void del(struct shard *shard, struct job *job) {
    job->number = shard_remove(shard, job->item);
}

/* As in Redis, a number is only what prints back the same. */
static bool parse_number(struct slice text, long long *number) {
    char digits[24], *end = digits + sizeof digits;
    *number = strtoll(text.bytes, NULL, 10);
    const char *start = format_number(end, *number);
    return text.size == (size_t)(end - start) && memcmp(text.bytes, start, text.size) == 0;
}

/* Stores `number` under the key of `like`, whose item is `old`, or NULL. */
static bool put_counter(struct shard *shard, const struct item *like, struct item *old,
                        long long number) {
    char digits[24], *end = digits + sizeof digits, *start = format_number(end, number);
    struct slice value = {start, end - start};
    return (old && item_overwrite(old, value)) ||
           shard_put(shard, item_new(item_key(like), value)) == 0;
}

static void incr(struct shard *shard, struct job *job) {
    struct item *old = shard_find(shard, job->item);
    long long number = 0;
    job->reply = REPLY_TEXT;
    if (old && !parse_number(item_value(old), &number))
        job->text = "-ERR value is not an integer or out of range\r\n";
    else if (number == LLONG_MAX)
        job->text = "-ERR increment or decrement would overflow\r\n";
    else if (!put_counter(shard, job->item, old, number + 1))
        job->text = no_memory;
    else
        *job = (struct job){.item = job->item, .reply = REPLY_NUMBER, .number = number + 1};
}

/* What runs on the connection's worker */

static struct job job_for(void (*run)(struct shard *, struct job *), struct slice key,
                          struct slice value) {
    struct item *item = item_new(key, value.bytes ? value : nothing);
    if (!item)
        return text_reply(no_memory);
    return (struct job){.run = run, .item = item, .reply = run ? REPLY_NUMBER : REPLY_VALUE};
}

static struct job plan_get(struct slice key, struct slice none) {
    return job_for(get, key, none);
}

static struct job plan_set(struct slice key, struct slice value) {
    return job_for(set, key, value);
}

static struct job plan_del(struct slice key, struct slice none) {
    return job_for(del, key, none);
}

static struct job plan_incr(struct slice key, struct slice none) {
    return job_for(incr, key, none);
}

static struct job plan_ping(struct slice message, struct slice none) {
    (void)none;
    return message.bytes ? job_for(NULL, nothing, message) : text_reply("+PONG\r\n");
}

static struct job plan_quit(struct slice first, struct slice second) {
    (void)first, (void)second;
    return text_reply(ok);
}

/* redis-benchmark asks for these two when it starts. */
static struct job plan_config(struct slice verb, struct slice name) {
    if (!is(verb, "GET"))
        return text_reply("-ERR only CONFIG GET is supported\r\n");
    return text_reply(is(name, "save")         ? "*2\r\n$4\r\nsave\r\n$0\r\n\r\n"
                      : is(name, "appendonly") ? "*2\r\n$10\r\nappendonly\r\n$2\r\nno\r\n"
                                               : "*0\r\n");
}

/* redis-cli asks for help texts when it starts. */
static struct job plan_command(struct slice first, struct slice second) {
    (void)first, (void)second;
    return text_reply("*0\r\n");
}

const struct command *find_command(struct slice name) {
    static const struct command commands[] = {
        {"GET", 1, 1, .plan = plan_get},
        {"SET", 2, 2, .plan = plan_set},
        {"INCR", 1, 1, .plan = plan_incr},
        {"DEL", 1, MAX_WORDS, .per_key = true, .plan = plan_del},
        {"PING", 0, 1, .plan = plan_ping},
        {"ECHO", 1, 1, .plan = plan_ping},
        {"QUIT", 0, 0, .hangs_up = true, .plan = plan_quit},
        {"CONFIG", 2, 3, .plan = plan_config},
        {"COMMAND", 0, MAX_WORDS, .plan = plan_command},
    };
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (is(name, commands[i].name))
            return &commands[i];
    return NULL;
}
