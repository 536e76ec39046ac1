/* The library's log: one line a call, to stderr or to the function given to co_set_log. */
#ifndef CP_RUNTIME_LOG_H
#define CP_RUNTIME_LOG_H

/* Adds the "copool: " prefix and escapes control characters. Never parks; keeps errno. */
void cp_log(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));

#endif
