/* Dispatches calls, and keeps the letters that stand for fds. */
#include "tests/hook/differential/calls.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { LETTERS = 26, UNTOUCHED = EDOM };

static struct {
    atomic_int fd;
    atomic_bool open;
} letters[LETTERS];

void append(char *text, size_t size, const char *format, ...) {
    int saved = errno;
    size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text + used, size - used, format, args);
    va_end(args);
    errno = saved;
}

static const struct verb *find_verb(const char *name) {
    static const struct verb *const tables[] = {
        receive_verbs, send_verbs,   fd_verbs,       socket_verbs,   poll_verbs, thread_verbs,
        process_verbs, lookup_verbs, fortify2_verbs, fortify3_verbs, NULL};
    size_t length = strlen(name);
    for (const struct verb *const *table = tables; *table; table++)
        for (const struct verb *verb = *table; verb->names; verb++)
            for (const char *at = verb->names; (at = strstr(at, name)); at++)
                if ((at == verb->names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
                    return verb;
    errx(2, "unknown call: %s", name);
}

bool call_perform(struct call *call) {
    const struct verb *verb = find_verb(call->word[0]);
    errno = UNTOUCHED;
    long result = verb->run(call);
    const char *error = errno == UNTOUCHED ? "" : errno ? strerrorname_np(errno) : "errno=0";
    NOTE(call, "= %ld %s", result, error);
    if (!call->expected)
        return true;
    if (*call->expected == 'E')
        return result == -1 && !strcmp(error, call->expected);
    return result == script_value(call->expected);
}

long call_nested(const struct call *call, int first) {
    struct call inner = {.step = call->step};
    for (int i = first; call->word[i]; i++)
        inner.word[i - first] = call->word[i];
    REQUIRE(inner.word[0]);
    return find_verb(inner.word[0])->run(&inner);
}

static int letter_arg(const struct call *call, int index) {
    const char *word = call->word[index];
    return word && *word >= 'a' && *word <= 'z' && !word[1] ? *word - 'a' : -1;
}

int fd_arg(const struct call *call, int index) {
    int letter = letter_arg(call, index);
    if (!call->word[index] || (letter >= 0 && !letters[letter].fd))
        errx(2, "argument %d of %s names no fd", index, call->word[0]);
    return letter < 0 ? arg(call, index) : letters[letter].fd;
}

long name_fd(struct call *call, int index, int fd) {
    int letter = letter_arg(call, index);
    if (letter < 0)
        errx(2, "argument %d of %s must be a letter", index, call->word[0]);
    if (fd < 0)
        return fd;
    if (letters[letter].fd == fd)
        NOTE(call, "same-number");
    letters[letter].fd = fd;
    letters[letter].open = true;
    return 0;
}

void forget_fds(int first, int last) {
    for (int i = 0; i < LETTERS; i++)
        if (letters[i].fd >= first && letters[i].fd <= last)
            letters[i].open = false;
}

static bool listens(int fd) {
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &value, &size) == 0 && value;
}

/* The third figure is what another program sees. Only for a listener may it be different. */
void survey_fds(char *text, size_t size) {
    *text = '\0';
    for (int i = 0; i < LETTERS; i++) {
        int fd = letters[i].fd;
        if (!letters[i].open)
            continue;
        append(text, size, " %c:%x/%x", 'a' + i, fcntl(fd, F_GETFL), fcntl(fd, F_GETFD));
        if (!listens(fd))
            append(text, size, "/%lx", syscall(SYS_fcntl, fd, F_GETFL, 0));
    }
}

void abandon_fds(void) {
    struct linger none = {.l_onoff = 1};
    for (int i = 0; i < LETTERS; i++)
        if (letters[i].open)
            setsockopt(letters[i].fd, SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

long blur_partial(struct call *call, long result, size_t size) {
    if (size < (size_t)512 * 1024 || result <= 0 || (size_t)result == size)
        return result;
    NOTE(call, "partial");
    return 1;
}

unsigned char *pattern(size_t size, int salt) {
    enum { PERIOD = 251 };
    unsigned char *bytes = malloc(size + 1);
    REQUIRE(bytes);
    for (size_t i = 0; i < size && i < PERIOD; i++)
        bytes[i] = (unsigned char)(i + (size_t)salt * 37);
    for (size_t done = PERIOD; done < size; done *= 2)
        memcpy(bytes + done, bytes, done < size - done ? done : size - done);
    return bytes;
}

int64_t clock_ms(clockid_t clock) {
    struct timespec now;
    REQUIRE(clock_gettime(clock, &now) == 0);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct timespec duration(int ms) {
    return (struct timespec){.tv_sec = ms < 0 ? 0 : ms / 1000,
                             .tv_nsec = ms < 0 ? 1000000000 : ms % 1000 * 1000000L};
}

struct timespec moment(clockid_t clock, int ms) {
    if (ms <= 0)
        return duration(ms);
    int64_t when = clock_ms(clock) + ms + 1;
    return (struct timespec){.tv_sec = (time_t)(when / 1000),
                             .tv_nsec = (long)(when % 1000) * 1000000};
}

void note_if_early(struct call *call, int64_t start, int ms) {
    if (clock_ms(CLOCK_MONOTONIC) - start < ms)
        NOTE(call, "early");
}
