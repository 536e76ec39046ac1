#include "runtime/settings_parse.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

enum { MAX_SPIN_US = 1000000, MAX_BLOCKING_THREADS = 65536, MAX_STALL_MS = 86400000 };

static const struct cp_setting_rule rules[CP_SETTINGS] = {
    [CP_SET_THREADS] = {"COPOOL_THREADS", "a whole number from 1 to 1024, or auto",
                        CP_SETTING_AUTO},
    [CP_SET_STACK_SIZE] = {"COPOOL_STACK_SIZE",
                           "a whole size from 16KiB to 1GiB, such as 65536, 256k or 1M", 128 << 10},
    [CP_SET_PIN] = {"COPOOL_PIN", "on, off, or a list of this machine's CPUs, such as 0-3,8", 0},
    [CP_SET_SPIN_US] = {"COPOOL_SPIN_US", "whole microseconds from 0 (never) to 1000000", 50},
    [CP_SET_BLOCKING_THREADS] = {"COPOOL_BLOCKING_THREADS", "a whole number from 1 to 65536", 64},
    [CP_SET_STACK_GUARD] = {"COPOOL_STACK_GUARD", "on or off", 1},
    [CP_SET_STALL_MS] = {"COPOOL_STALL_MS", "whole milliseconds from 0 (never) to 86400000", 1000},
    [CP_SET_DUMP_SIGNAL] = {"COPOOL_DUMP_SIGNAL",
                            "none, or a signal that can be caught and reports no fault, such as "
                            "USR1, SIGQUIT, RTMIN+1 or 12",
                            0},
};

const struct cp_setting_rule *cp_setting_rule(enum cp_setting which) {
    return &rules[which];
}

/* What is left to read. It neither starts nor ends with a blank. */
struct text {
    const char *at, *end;
};

static bool is_blank(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static struct text trim(const char *at, const char *end) {
    while (at < end && is_blank(*at))
        at++;
    while (at < end && is_blank(end[-1]))
        end--;
    return (struct text){at, end};
}

/* Docker's --env-file and some CI systems pass a value's quotes along. */
static struct text unquote(struct text text) {
    if (text.end - text.at >= 2 && (*text.at == '"' || *text.at == '\'') &&
        text.end[-1] == *text.at)
        return trim(text.at + 1, text.end - 1);
    return text;
}

static bool is_empty(struct text text) {
    return text.at == text.end;
}

/* Consumes the lower-case `word` in any case. Not strncasecmp, which follows the locale. */
static bool take(struct text *text, const char *word) {
    const char *at = text->at;
    for (; *word; word++, at++)
        if (at == text->end || (*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at) != *word)
            return false;
    *text = trim(at, text->end);
    return true;
}

static bool is(struct text text, const char *word) {
    return take(&text, word) && is_empty(text);
}

static bool is_yes(struct text text) {
    return is(text, "on") || is(text, "yes") || is(text, "y") || is(text, "true") ||
           is(text, "t") || is(text, "enable") || is(text, "enabled");
}

static bool is_no(struct text text) {
    return is(text, "off") || is(text, "no") || is(text, "n") || is(text, "false") ||
           is(text, "f") || is(text, "disable") || is(text, "disabled") || is(text, "none") ||
           is(text, "never");
}

/* Consumes decimal digits. -EINVAL if there are none, or if they exceed every setting's range. */
static int64_t take_number(struct text *text) {
    const char *at = text->at;
    int64_t number = 0;
    for (; at < text->end && *at >= '0' && *at <= '9'; at++) {
        number = number * 10 + (*at - '0');
        if (number > INT32_MAX)
            return -EINVAL;
    }
    if (at == text->at)
        return -EINVAL;
    *text = trim(at, text->end);
    return number;
}

static int64_t finish(struct text rest, int64_t value, int64_t least, int64_t most) {
    return is_empty(rest) && value >= least && value <= most ? value : -EINVAL;
}

static int64_t parse_count(struct text text, int64_t least, int64_t most) {
    take(&text, "+");
    int64_t count = take_number(&text);
    return finish(text, count, least, most);
}

static int64_t parse_duration(struct text text, const char *unit, int64_t most) {
    if (is_no(text))
        return 0;
    take(&text, "+");
    int64_t duration = take_number(&text);
    take(&text, unit);
    return finish(text, duration, 0, most);
}

static int64_t parse_size(struct text text) {
    take(&text, "+");
    int64_t size = take_number(&text);
    int shift = take(&text, "k") ? 10 : take(&text, "m") ? 20 : take(&text, "g") ? 30 : 0;
    if (shift)
        take(&text, "i");
    take(&text, "b");
    return finish(text, size * (INT64_C(1) << shift), CP_MIN_STACK, CP_MAX_STACK);
}

static int64_t parse_cpu_list(struct text text, uint16_t *cpus) {
    int count = 0;
    do {
        int64_t first = take_number(&text);
        int64_t last = take(&text, "-") ? take_number(&text) : first;
        if (first < 0 || last < first || last >= CP_MAX_CPUS ||
            last - first >= CP_MAX_THREADS - count)
            return -EINVAL;
        while (first <= last)
            cpus[count++] = (uint16_t)first++;
        /* Blanks separate CPUs too, as in systemd's CPUAffinity. */
    } while (take(&text, ",") || !is_empty(text));
    return count;
}

static int64_t parse_signal(struct text text) {
    static const struct {
        const char *name;
        int number;
    } signals[] = {
        {"hup", SIGHUP},       {"int", SIGINT},   {"quit", SIGQUIT},   {"usr1", SIGUSR1},
        {"usr2", SIGUSR2},     {"pipe", SIGPIPE}, {"alrm", SIGALRM},   {"term", SIGTERM},
        {"stkflt", SIGSTKFLT}, {"chld", SIGCHLD}, {"cont", SIGCONT},   {"tstp", SIGTSTP},
        {"ttin", SIGTTIN},     {"ttou", SIGTTOU}, {"urg", SIGURG},     {"xcpu", SIGXCPU},
        {"xfsz", SIGXFSZ},     {"prof", SIGPROF}, {"winch", SIGWINCH}, {"vtalrm", SIGVTALRM},
        {"io", SIGIO},         {"poll", SIGPOLL}, {"pwr", SIGPWR},
    };
    if (is_no(text) || is(text, "0"))
        return 0;
    take(&text, "sig");
    int64_t number = parse_count(text, 1, SIGRTMAX);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        if (number == signals[i].number || is(text, signals[i].name))
            return signals[i].number;

    bool from_min = take(&text, "rtmin");
    if (!from_min && !take(&text, "rtmax"))
        return number >= SIGRTMIN ? number : -EINVAL;
    int64_t offset = take(&text, from_min ? "+" : "-") ? take_number(&text) : 0;
    return finish(text, from_min ? SIGRTMIN + offset : SIGRTMAX - offset, SIGRTMIN, SIGRTMAX);
}

int64_t cp_setting_parse(enum cp_setting which, const char *text, uint16_t *cpus) {
    if (!text)
        return rules[which].unset;
    struct text value = unquote(trim(text, text + strlen(text)));
    if (is_empty(value))
        return rules[which].unset;

    switch (which) {
    case CP_SET_THREADS:
        return is(value, "auto") ? CP_SETTING_AUTO : parse_count(value, 1, CP_MAX_THREADS);
    case CP_SET_STACK_SIZE:
        return parse_size(value);
    case CP_SET_PIN:
        return is_yes(value) ? CP_SETTING_AUTO : is_no(value) ? 0 : parse_cpu_list(value, cpus);
    case CP_SET_SPIN_US:
        return parse_duration(value, "us", MAX_SPIN_US);
    case CP_SET_BLOCKING_THREADS:
        return parse_count(value, 1, MAX_BLOCKING_THREADS);
    case CP_SET_STACK_GUARD:
        return is_yes(value) ? 1 : is_no(value) ? 0 : parse_count(value, 0, 1);
    case CP_SET_STALL_MS:
        return parse_duration(value, "ms", MAX_STALL_MS);
    case CP_SET_DUMP_SIGNAL:
        return parse_signal(value);
    default:
        return -EINVAL;
    }
}
