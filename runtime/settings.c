/* There is no lock here, so a fork or a log function that calls back in cannot deadlock: threads
 * that race for a setting's first use each work it out, and the first to finish wins. */
#include "runtime/settings.h"

#include "runtime/cgroup.h"
#include "runtime/coro.h"
#include "runtime/log.h"
#include "runtime/settings_parse.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define PREFIX "COPOOL_"
/* Left to test harnesses, which pass their own variables through programs that use the library. */
#define RESERVED_PREFIX "COPOOL_TEST_"

/* Each holds its value plus one, so that 0 means "not read yet". */
static _Atomic int64_t values[CP_SETTINGS];
static _Atomic uint16_t pin_cpus[CP_MAX_THREADS];

/* Lists the first CP_MAX_THREADS CPUs that the process may use. It asks about the main thread,
 * because the caller may be a pinned worker. */
static int allowed_cpus(uint16_t *cpus) {
    cpu_set_t set[CP_MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(getpid(), sizeof set, set) != 0)
        return 0;
    int count = 0;
    for (unsigned cpu = 0; cpu < CP_MAX_CPUS && count < CP_MAX_THREADS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof set, set))
            cpus[count++] = (uint16_t)cpu;
    return count;
}

static FILE *open_file(const char *path) {
    return fopen(path, "re");
}

int cp_usable_cpus(void) {
    static atomic_int known;
    int count = cp_peek(&known);
    if (count)
        return count;

    int saved_errno = errno;
    struct cp_coro *self = cp_self();
    self->no_park++;
    int quota = cp_cgroup_cpus(open_file);
    self->no_park--;
    uint16_t cpus[CP_MAX_THREADS];
    int allowed = allowed_cpus(cpus);
    errno = saved_errno;
    if (quota < 0)
        return quota;

    count = CP_MAX(CP_MIN(allowed, quota), 1);
    cp_poke(&known, count);
    return count;
}

/* A listed CPU may lie outside the affinity mask, as one set aside with isolcpus does. */
static CP_NOINLINE int64_t read_pinning(const char *text) {
    uint16_t cpus[CP_MAX_THREADS];
    int64_t count = cp_setting_parse(CP_SET_PIN, text, cpus);
    long limit = CP_MAX_CPUS;
    if (count == CP_SETTING_AUTO)
        count = allowed_cpus(cpus);
    else if (count > 0)
        limit = sysconf(_SC_NPROCESSORS_CONF);
    for (int i = 0; i < count; i++) {
        if (cpus[i] >= limit)
            return -EINVAL;
        cp_poke(&pin_cpus[i], cpus[i]);
    }
    return count;
}

static bool is_known(const char *name, size_t length) {
    for (enum cp_setting which = 0; which < CP_SETTINGS; which++) {
        const char *known = cp_setting_rule(which)->name;
        if (strlen(known) == length && strncmp(known, name, length) == 0)
            return true;
    }
    return strncmp(name, RESERVED_PREFIX, strlen(RESERVED_PREFIX)) == 0;
}

static void warn_of_unknown_names(void) {
    static atomic_bool warned;
    if (atomic_exchange(&warned, true) || getauxval(AT_SECURE))
        return;
    for (char **entry = environ; entry && *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        if (strncasecmp(*entry, PREFIX, strlen(PREFIX)) == 0 && !is_known(*entry, length))
            cp_log("ignoring the unknown variable %.*s; copool(7) lists the known ones",
                   (int)CP_MIN(length, 80), *entry);
    }
}

static CP_COLD int64_t read_setting(enum cp_setting which) {
    int saved_errno = errno;
    const struct cp_setting_rule *rule = cp_setting_rule(which);
    const char *text = secure_getenv(rule->name);
    int64_t value = which == CP_SET_PIN ? read_pinning(text) : cp_setting_parse(which, text, NULL);
    if (value == CP_SETTING_AUTO && (value = cp_usable_cpus()) < 0)
        return value;

    int64_t earlier = 0;
    if (!atomic_compare_exchange_strong(&values[which], &earlier, value + 1))
        value = earlier - 1;
    else if (value < 0)
        cp_log("%s=\"%.80s\" is not valid: expected %s", rule->name, text, rule->accepted);
    warn_of_unknown_names();
    errno = saved_errno;
    return value;
}

int64_t cp_setting(enum cp_setting which) {
    /* Acquire pairs with the exchange in read_setting, which publishes `pin_cpus`. */
    int64_t stored = atomic_load_explicit(&values[which], memory_order_acquire);
    return CP_LIKELY(stored) ? stored - 1 : read_setting(which);
}

int cp_setting_pin_cpu(int worker) {
    int64_t count = cp_setting(CP_SET_PIN);
    return count > 0 ? cp_peek(&pin_cpus[worker % count]) : -EINVAL;
}
