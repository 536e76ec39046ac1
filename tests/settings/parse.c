#include "runtime/settings_parse.h"
#include "tests/support/support.h"

SUITE(settings_syntax);

static uint16_t cpus[CP_MAX_THREADS];

static void expect_value(enum cp_setting which, const char *text, int64_t expected) {
    int64_t value = cp_setting_parse(which, text, cpus);
    cr_expect(value == expected, "%s=\"%s\" gives %lld, not %lld", cp_setting_rule(which)->name,
              text ? text : "(unset)", (long long)value, (long long)expected);
}

/* Expects every text to stand for `expected`. */
#define expect_all(which, expected, ...)                                                           \
    for (const char *const *text = (const char *const[]){__VA_ARGS__, NULL}; *text; text++)        \
    expect_value(which, *text, expected)

Test(settings_syntax, empty_means_unset) {
    static const int64_t defaults[] = {CP_SETTING_AUTO, 128 << 10, 0, 50, 64, 1, 1000, 0};
    for (enum cp_setting which = 0; which < CP_SETTINGS; which++) {
        expect_value(which, NULL, defaults[which]);
        expect_all(which, defaults[which], "", " ", "\r", "\"\"", "' '");
    }
}

Test(settings_syntax, threads_are_a_whole_number_or_auto) {
    expect_all(CP_SET_THREADS, 8, "8", " 8 ", "8\r", "\t8\r\n", "+8", "008", "\"8\"", "'8'\r");
    expect_all(CP_SET_THREADS, 10, "010");
    expect_all(CP_SET_THREADS, 1024, "1024");
    expect_all(CP_SET_THREADS, CP_SETTING_AUTO, "auto", "AUTO", " Auto\r");
    expect_all(CP_SET_THREADS, -EINVAL, "0", "-1", "1025", "1.5", "2.0", "4x", "4 4", "1,000",
               "0x4", "1e2", "four", "autox", "+", "\"8", "4294967297", "18446744073709551617");
}

Test(settings_syntax, sizes_take_binary_units) {
    expect_all(CP_SET_STACK_SIZE, 256 << 10, "262144", "256k", "256K", "256KiB", "256kb", "256Ki",
               "256 KB", "262144B", " 256 kib\r");
    expect_all(CP_SET_STACK_SIZE, 1 << 20, "1M", "1m", "1MiB", "1 MB", "1024k");
    expect_all(CP_SET_STACK_SIZE, 16 << 10, "16k", "16384");
    expect_all(CP_SET_STACK_SIZE, 1 << 30, "1G", "1GiB", "1073741824");
    expect_all(CP_SET_STACK_SIZE, -EINVAL, "16383", "256", "1073741825", "2G", "1.5M", "0,5M", "k",
               "-256k", "256kk", "256kx", "65536i", "1T", "2147483647G", "18014398509482000k");
}

Test(settings_syntax, switches_take_the_usual_spellings) {
    expect_all(CP_SET_STACK_GUARD, 1, "on", "ON", "1", "yes", "Y", "True", "enabled", "on\r");
    expect_all(CP_SET_STACK_GUARD, 0, "off", "Off", "0", "no", "N", "FALSE", "disable", " off ");
    expect_all(CP_SET_STACK_GUARD, -EINVAL, "2", "of", "onn", "maybe", "on off");
    expect_all(CP_SET_PIN, CP_SETTING_AUTO, "on", "YES", "true");
    expect_all(CP_SET_PIN, 0, "off", "No", "false", "none");
}

Test(settings_syntax, a_digit_in_the_pin_list_is_a_cpu) {
    for (int cpu = 0; cpu < 2; cpu++) {
        expect_value(CP_SET_PIN, cpu ? "1" : "0", 1);
        expect_eq(cpus[0], cpu);
    }
}

Test(settings_syntax, a_pin_list_keeps_its_order) {
    static const char *const texts[] = {"8,0-3", "8, 0 - 3\r", "8 0-3", "8,0,1,2-2,3"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        memset(cpus, 0xff, sizeof cpus);
        expect_value(CP_SET_PIN, texts[i], 5);
        cr_expect_arr_eq(cpus, ((uint16_t[]){8, 0, 1, 2, 3}), 5 * sizeof *cpus);
    }
    expect_all(CP_SET_PIN, 1024, "0-1023");
    expect_all(CP_SET_PIN, -EINVAL, "3-0", "0-", "-1", "0,", ",0", "0,,1", "0;1", "1.5", "0-1-2",
               "8192", "0-1024", "0-1023,0", "all");
}

Test(settings_syntax, durations_take_their_own_unit_and_no_other) {
    expect_all(CP_SET_SPIN_US, 20, "20", "20us", "20 US");
    expect_all(CP_SET_SPIN_US, 0, "0", "off", "never");
    expect_all(CP_SET_SPIN_US, -EINVAL, "20ms", "0.5", "-1", "1000001", "on", "us");
    expect_all(CP_SET_STALL_MS, 500, "500", "500ms");
    expect_all(CP_SET_STALL_MS, 0, "0", "No");
    expect_all(CP_SET_STALL_MS, -EINVAL, "2s", "500us", "1.5", "86400001");
}

Test(settings_syntax, there_is_at_least_one_blocking_thread) {
    expect_all(CP_SET_BLOCKING_THREADS, 1, "1");
    expect_all(CP_SET_BLOCKING_THREADS, -EINVAL, "0", "off", "65537");
}

Test(settings_syntax, signals_go_by_name_or_number) {
    expect_all(CP_SET_DUMP_SIGNAL, SIGUSR1, "USR1", "usr1", "SIGUSR1", "SigUsr1\r", "10");
    expect_all(CP_SET_DUMP_SIGNAL, SIGQUIT, "QUIT", "3");
    expect_all(CP_SET_DUMP_SIGNAL, SIGRTMIN + 2, "RTMIN+2", "SIGRTMIN+2");
    expect_all(CP_SET_DUMP_SIGNAL, SIGRTMAX - 1, "rtmax-1");
    expect_all(CP_SET_DUMP_SIGNAL, 0, "none", "off", "0");
    expect_all(CP_SET_DUMP_SIGNAL, -EINVAL, "KILL", "9", "STOP", "SEGV", "11", "32", "65", "USR3",
               "SIG", "RTMIN-1", "RTMIN+", "RTMAX+1", "RTMIN+99", "on");
}
