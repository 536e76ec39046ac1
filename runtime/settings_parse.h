/* The syntax of the COPOOL_ variables. These functions keep no state and read only their input. */
#ifndef CP_RUNTIME_SETTINGS_PARSE_H
#define CP_RUNTIME_SETTINGS_PARSE_H

#include "runtime/settings.h"

/* CPUs are numbered below this, as in the largest kernel configuration. */
enum { CP_MAX_CPUS = 8192 };

/* The value of a setting that the machine decides: `auto` threads, or pinning that is `on`. */
#define CP_SETTING_AUTO INT64_MAX

struct cp_setting_rule {
    const char *name;
    const char *accepted; /* completes "expected ..." */
    int64_t unset;
};

const struct cp_setting_rule *cp_setting_rule(enum cp_setting which);

/* The value that `text` (NULL: unset) stands for, CP_SETTING_AUTO, or -EINVAL. For a CP_SET_PIN
 * list that is its length, and the CPUs go to `cpus`, which has room for CP_MAX_THREADS. */
int64_t cp_setting_parse(enum cp_setting which, const char *text, uint16_t *cpus);

#endif
