/* A scenario's text, parsed. `README.md` in this folder describes the language. */
#ifndef DIFFERENTIAL_SCRIPT_H
#define DIFFERENTIAL_SCRIPT_H

#include <stddef.h>

enum { MAX_WORDS = 12, MAX_CALLS = 6, MAX_STEPS = 64 };

struct call {
    char *word[MAX_WORDS + 1]; /* the name, then the arguments; NULL after the last */
    const char *expected;      /* what follows `=`, or NULL */
    int step;
    char outcome[256];
};

enum manner { PLAIN, PARK, MAYBE, TIMED, MAIN, RELEASE };

/* Calls that one thread or coroutine makes in a row. */
struct step {
    enum manner manner;
    int count;
    struct call calls[MAX_CALLS];
};

struct script {
    int count;
    struct step steps[MAX_STEPS];
};

/* Cuts `text` into words, which `script` then points to. */
void script_parse(struct script *script, char *text);

/* The value of a word such as `12`, `64K` or `MSG_PEEK+MSG_WAITALL`; 0 for NULL. */
long script_value(const char *word);

struct scenario {
    char *name, *text;
};

struct catalogue {
    size_t count;
    struct scenario *scenarios;
};

void catalogue_add(struct catalogue *catalogue, const char *name, const char *text);

/* Adds every combination of every family in a scenario file. */
void catalogue_load(struct catalogue *catalogue, const char *path);

/* Adds the random scenario that `seed` stands for. */
void catalogue_invent(struct catalogue *catalogue, unsigned seed);

#endif
