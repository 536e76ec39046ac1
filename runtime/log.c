#include "runtime/log.h"

#include "runtime/coro.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TEXT_SIZE = 480, LINE_SIZE = 640 };

struct cp_spinlock cp_log_lock;

static struct sink {
    void (*write)(const char *line, void *arg);
    void *arg;
} sink;

static __thread unsigned depth; /* of calls to the log function */

bool cp_logging(void) {
    return depth > 0;
}

void co_set_log(void (*log)(const char *line, void *arg), void *arg) {
    cp_spin_lock(&cp_log_lock);
    sink = (struct sink){log, arg};
    cp_spin_unlock(&cp_log_lock);
}

/* Copies `text` as one line, and leaves room for a newline. Returns the length. */
static size_t escape(char line[LINE_SIZE], const char *text) {
    size_t length = (size_t)(stpcpy(line, "copool: ") - line);
    for (; *text && length < LINE_SIZE - sizeof "\\xff\n"; text++) {
        unsigned char c = (unsigned char)*text;
        if (c == '\n' && !text[1])
            break;
        if (c < ' ' || c == 0x7f)
            length += (size_t)snprintf(line + length, sizeof "\\xff", "\\x%02x", c);
        else
            line[length++] = *text;
    }
    line[length] = '\0';
    return length;
}

void cp_vlog(const char *format, va_list arguments) {
    int saved = errno;
    char text[TEXT_SIZE];
    char line[LINE_SIZE];
    (void)vsnprintf(text, sizeof text, format, arguments);
    size_t length = escape(line, text);

    cp_spin_lock(&cp_log_lock);
    struct sink to = sink;
    cp_spin_unlock(&cp_log_lock);
    if (to.write) {
        struct cp_coro *co = cp_self();
        co->no_park++;
        depth++;
        to.write(line, to.arg);
        depth--;
        co->no_park--;
    } else {
        line[length] = '\n';
        (void)syscall(SYS_write, STDERR_FILENO, line, length + 1);
    }
    errno = saved;
}

void cp_log(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cp_vlog(format, arguments);
    va_end(arguments);
}
