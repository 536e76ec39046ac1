/* Any text gives a value in range or -EINVAL, whatever its case and the blanks around it. */
#include "runtime/settings_parse.h"
#include "tests/fuzz/fuzz.h"

#include <ctype.h>
#include <stdio.h>

static void check(enum cp_setting which, const char *text, const char *variant) {
    static const int64_t ranges[CP_SETTINGS][2] = {
        [CP_SET_THREADS] = {1, CP_MAX_THREADS}, [CP_SET_STACK_SIZE] = {CP_MIN_STACK, CP_MAX_STACK},
        [CP_SET_PIN] = {0, CP_MAX_THREADS},     [CP_SET_SPIN_US] = {0, 1000000},
        [CP_SET_BLOCKING_THREADS] = {1, 65536}, [CP_SET_STACK_GUARD] = {0, 1},
        [CP_SET_STALL_MS] = {0, 86400000},      [CP_SET_DUMP_SIGNAL] = {0, 64},
    };
    uint16_t cpus[CP_MAX_THREADS];
    int64_t value = cp_setting_parse(which, text, cpus);
    int64_t again = cp_setting_parse(which, variant, cpus);
    assert(value == again);
    if (value == CP_SETTING_AUTO) {
        assert(which == CP_SET_THREADS || which == CP_SET_PIN);
        return;
    }
    assert(value == -EINVAL || (value >= ranges[which][0] && value <= ranges[which][1]));
    for (int i = 0; which == CP_SET_PIN && i < value; i++)
        assert(cpus[i] < CP_MAX_CPUS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size), *variant;
    if (asprintf(&variant, " \t%s \r", text) < 0)
        abort();
    for (char *at = variant; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    for (enum cp_setting which = 0; which < CP_SETTINGS; which++)
        check(which, text, variant);
    free(variant);
    free(text);
    return 0;
}
