/* The library's log: one line a call, to stderr or to the function given to co_set_log. */
#ifndef CP_RUNTIME_LOG_H
#define CP_RUNTIME_LOG_H

#include "runtime/spinlock.h"

#include <stdarg.h>

/* Keeps the log function together with its argument. */
extern struct cp_spinlock cp_log_lock;

/* Adds the "copool: " prefix and escapes control characters. Never parks; keeps errno. */
void cp_log(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
void cp_vlog(const char *format, va_list arguments) __attribute__((cold, format(printf, 1, 0)));

/* Is this thread inside the function given to co_set_log? */
bool cp_logging(void);

#endif
