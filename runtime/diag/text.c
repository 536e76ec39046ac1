#include "runtime/diag/text.h"

#include "runtime/coro.h"

#include <stdlib.h>
#include <string.h>

/* The length of the character that `text` begins with, or 0 if that is not valid UTF-8. */
static size_t decode(const unsigned char *text, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = (size_t)__builtin_clz(~((unsigned)*text << 24));
    *code = *text & (0x7fU >> length);
    if (length < 2 || length > 4)
        return length == 0;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    bool valid = *code >= least[length] && *code <= 0x10ffff && (*code < 0xd800 || *code > 0xdfff);
    return valid ? length : 0;
}

/* Spells the first character or stray byte of `text`. Returns how many bytes that took. */
static size_t spell(char piece[8], const char *text, enum cp_quoting quoting) {
    uint32_t code;
    size_t length = decode((const unsigned char *)text, &code);
    bool control = code < ' ' || (code >= 0x7f && code < 0xa0);
    if (*text == '\n' || *text == '"' || *text == '\\') {
        (void)snprintf(piece, 8, "\\%c", *text == '\n' ? 'n' : *text);
    } else if (!length || (control && quoting == CP_FOR_PEOPLE)) {
        (void)snprintf(piece, 8, "%sx%02x", quoting == CP_FOR_PEOPLE ? "\\" : "\\\\",
                       (unsigned char)*text);
    } else {
        *(char *)mempcpy(piece, text, length) = '\0';
        return length;
    }
    return 1;
}

char *cp_escape(char *out, size_t size, const char *text, enum cp_quoting quoting) {
    char *at = out;
    for (*at = '\0'; *text;) {
        char piece[8];
        text += spell(piece, text, quoting);
        if ((size_t)(at - out) + strlen(piece) + sizeof "..." > size) {
            memcpy(at, "...", sizeof "...");
            break;
        }
        at = stpcpy(at, piece);
    }
    return out;
}

static int write_all(int fd, const char *text, size_t size) {
    while (size > 0) {
        ssize_t written = co_write(fd, text, size);
        struct pollfd room = {.fd = fd, .events = POLLOUT};
        if (written < 0 && errno == EAGAIN)
            written = co_poll(NULL, &room, 1, -1) < 0 ? -1 : 0;
        if (written < 0 && errno != EINTR)
            return -errno;
        text += CP_MAX(written, 0);
        size -= (size_t)CP_MAX(written, 0);
    }
    return 0;
}

/* A report so far. open_memstream would drop what it has no memory for, and show no error. */
struct draft {
    struct cp_local local; /* of the caller, which may be released while it writes */
    char *text;
    size_t size, room;
    bool cut_short;
};

static ssize_t append(void *cookie, const char *piece, size_t size) {
    struct draft *draft = cookie;
    if (size > draft->room - draft->size) {
        size_t room = 2 * (draft->size + size);
        char *text = realloc(draft->text, room);
        if (!text) {
            draft->cut_short = true;
            return 0;
        }
        draft->text = text;
        draft->room = room;
    }
    memcpy(draft->text + draft->size, piece, size);
    draft->size += size;
    return (ssize_t)size;
}

static void free_draft(struct cp_local *local) {
    struct draft *draft = caa_container_of(local, struct draft, local);
    free(draft->text);
    free(draft);
}

static int compose_and_write(struct draft *draft, int fd, int (*compose)(FILE *out, void *arg),
                             void *arg) {
    FILE *out = fopencookie(draft, "w", (cookie_io_functions_t){.write = append});
    int error = out ? compose(out, arg) : -ENOMEM;
    if (out && (fclose(out) != 0 || draft->cut_short))
        error = -ENOMEM;
    return error ? error : write_all(fd, draft->text, draft->size);
}

int cp_report(int fd, int (*compose)(FILE *out, void *arg), void *arg) {
    int saved = errno;
    int error = -ENOMEM;
    struct draft *draft = calloc(1, sizeof *draft);
    if (draft) {
        struct cp_coro *co = cp_self();
        cp_local_add_for_call(co, &draft->local, free_draft);
        error = compose_and_write(draft, fd, compose, arg);
        cp_local_remove(co, &draft->local);
        free_draft(&draft->local);
    }
    errno = saved;
    return error;
}
