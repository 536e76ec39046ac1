/* Captures the library's log. */
#include "tests/support/helpers.h"

enum { MOST_LINES = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char lines[MOST_LINES][512];
static int line_count;

static void keep_line(const char *line, void *arg) {
    (void)arg;
    pthread_mutex_lock(&lock);
    if (line_count < MOST_LINES)
        (void)snprintf(lines[line_count++], sizeof lines[0], "%s", line);
    pthread_mutex_unlock(&lock);
}

void log_capture(void) {
    pthread_mutex_lock(&lock);
    line_count = 0;
    pthread_mutex_unlock(&lock);
    co_set_log(keep_line, NULL);
}

int log_count(const char *text) {
    int count = 0;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < line_count; i++)
        count += strstr(lines[i], text) != NULL;
    pthread_mutex_unlock(&lock);
    return count;
}
