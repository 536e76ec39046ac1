/* Reports: keeping users' names as text in them, and writing them out. */
#ifndef CP_RUNTIME_DIAG_TEXT_H
#define CP_RUNTIME_DIAG_TEXT_H

#include <stdio.h>

enum cp_quoting {
    CP_FOR_PEOPLE,    /* control characters and bytes that are not UTF-8 become \xff */
    CP_FOR_PROMETHEUS /* which has escapes for a newline, a quote and a backslash only */
};

/* Copies `text` for use between double quotes. If it does not fit in `size` bytes, at least 4, it
 * is cut between characters and ends in "...". Returns `out`. */
char *cp_escape(char *out, size_t size, const char *text, enum cp_quoting quoting);

/* Has `compose` print a report in memory, and writes that to `fd`, parking while it is full. So a
 * slow reader holds no lock. Both return 0 or -errno; this one keeps errno. */
int cp_report(int fd, int (*compose)(FILE *out, void *arg), void *arg);

#endif
