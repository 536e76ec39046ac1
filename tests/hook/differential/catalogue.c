/* Reads scenario files: substitutes `$NAME` and multiplies out `{this|that}`. */
#include "tests/hook/differential/calls.h"

#include <stdio.h>
#include <string.h>

enum { MAX_TEXT = 2048, MAX_MACROS = 32 };

static struct macro { char name[32], text[256]; } macros[MAX_MACROS];
static int macro_count;

void catalogue_add(struct catalogue *catalogue, const char *name, const char *text) {
    struct scenario *all = reallocarray(catalogue->scenarios, catalogue->count + 1, sizeof *all);
    REQUIRE(all);
    all[catalogue->count++] = (struct scenario){strdup(name), strdup(text)};
    catalogue->scenarios = all;
}

static const char *macro_text(const char *name, size_t length) {
    for (int i = 0; i < macro_count; i++)
        if (strlen(macros[i].name) == length && !memcmp(macros[i].name, name, length))
            return macros[i].text;
    errx(2, "unknown macro at $%s", name);
}

/* The `|` or `}` that ends the choice which starts at `at`. */
static const char *choice_end(const char *at) {
    for (int depth = 0; depth || (*at != '|' && *at != '}'); at++) {
        if (!*at)
            errx(2, "a brace is not closed");
        depth += (*at == '{') - (*at == '}');
    }
    return at;
}

/* Copies `text`, with `length` bytes of `middle` in place of the part from `from` to `to`. */
static void replace(char *result, const char *text, const char *from, const char *to,
                    const char *middle, size_t length) {
    REQUIRE(snprintf(result, MAX_TEXT, "%.*s%.*s%s", (int)(from - text), text, (int)length, middle,
                     to) < MAX_TEXT);
}

static void expand(struct catalogue *catalogue, const char *name, const char *text) {
    char result[MAX_TEXT];
    const char *dollar = strchr(text, '$'), *brace = strchr(text, '{');
    if (dollar) {
        size_t length = strspn(dollar + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
        const char *value = macro_text(dollar + 1, length);
        replace(result, text, dollar, dollar + 1 + length, value, strlen(value));
        expand(catalogue, name, result);
    } else if (brace) {
        const char *last = brace;
        while (*last != '}')
            last = choice_end(last + 1);
        for (const char *at = brace, *end; at != last; at = end) {
            end = choice_end(at + 1);
            replace(result, text, brace, last + 1, at + 1, (size_t)(end - at - 1));
            expand(catalogue, name, result);
        }
    } else {
        catalogue_add(catalogue, name, text);
    }
}

static void define(const char *line) {
    REQUIRE(macro_count < MAX_MACROS);
    struct macro *macro = &macros[macro_count++];
    if (sscanf(line, "$%31s = %255[^\n]", macro->name, macro->text) != 2)
        errx(2, "not a definition: %s", line);
}

void catalogue_load(struct catalogue *catalogue, const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        err(2, "%s", path);
    char line[256], name[256] = "", text[MAX_TEXT] = "";
    for (bool more = true; more;) {
        more = fgets(line, sizeof line, file);
        line[more ? strcspn(line, "#\n") : 0] = '\0';
        if (*line == ' ') {
            append(text, sizeof text, "%s%s", *text ? "; " : "", line + strspn(line, " "));
            continue;
        }
        if (*text)
            expand(catalogue, name, text);
        *text = '\0';
        if (*line == '$')
            define(line);
        else if (*line)
            memcpy(name, line, sizeof name);
    }
    REQUIRE(fclose(file) == 0);
}
