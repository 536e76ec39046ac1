#include "tests/diag/scene.h"

#include <regex.h>

SUITE(metrics);

static co_pool_t *pool_named(const char *name, int threads) {
    co_pool_t *pool;
    require(co_pool_create(&pool, &(co_pool_opts_t){.name = name, .threads = threads}) == 0);
    return pool;
}

/* Each family is a HELP line, a TYPE line, and its samples. */
static void expect_well_formed(const char *text) {
    regex_t family;
    require(regcomp(&family,
                    "^# HELP copool_[a-z_]+ [^\n]+\n# TYPE copool_[a-z_]+ (counter|gauge)\n"
                    "(copool_[a-z_]+[{]pool=\"([^\"\\\n]|\\\\[\"\\n])*\"(,worker=\"[0-9]+\")?[}] "
                    "[0-9]+([.][0-9]{9})?\n)+",
                    REG_EXTENDED) == 0);
    int families = 0;
    for (regmatch_t match; regexec(&family, text, 1, &match, 0) == 0; families++)
        text += match.rm_eo;
    cr_expect(families > 0 && !*text, "at: %s", text);
    regfree(&family);
}

Test(metrics, give_the_pool_and_each_worker) {
    co_pool_t *pool = pool_named("web", 2);
    for (int i = 0; i < 3; i++)
        result_of(spawn_on(pool, 1, return_arg, NULL));
    const char *text = metrics_text(pool);
    expect_well_formed(text);
    expect_entry(text, "# HELP", "# TYPE copool_tasks_spawned_total counter\n",
                 "copool_tasks_spawned_total{pool=\"web\"} 3\n", "# TYPE copool_tasks_live gauge\n",
                 "copool_tasks_live{pool=\"web\"} 0\n",
                 "copool_worker_tasks_finished_total{pool=\"web\",worker=\"0\"} 0\n",
                 "copool_worker_tasks_finished_total{pool=\"web\",worker=\"1\"} 3\n");
    co_pool_free(pool);
}

Test(metrics, give_times_in_seconds) {
    co_pool_t *pool = pool_named("web", 1);
    wait_until(stats_of(pool, 0).idle_ns > CO_MS(2));
    co_pool_shutdown(pool, 0);
    const char *key = "idle_seconds_total{pool=\"web\",worker=\"0\"}";
    const char *line = strstr(metrics_text(pool), key);
    cr_assert(line);
    cr_expect_float_eq(strtod(line + strlen(key), NULL) * 1e9, (double)stats_of(pool, 0).idle_ns,
                       1);
    co_pool_free(pool);
}

Test(metrics, escape_names_and_stay_valid_utf8) {
    static const char *const cases[][2] = {
        {"a\"b\\c\nd%n", "\"a\\\"b\\\\c\\nd%n\""},
        {"é€\xf0\x9f\x98\x80", "\"é€\xf0\x9f\x98\x80\""},
        {"\xff\x80z", "\"\\\\xff\\\\x80z\""},
        {"\xc0\xaf", "\"\\\\xc0\\\\xaf\""},                       /* overlong */
        {"\xed\xa0\x80", "\"\\\\xed\\\\xa0\\\\x80\""},            /* a surrogate */
        {"\xf4\x90\x80\x80", "\"\\\\xf4\\\\x90\\\\x80\\\\x80\""}, /* past U+10FFFF */
        {"\xe2\x82", "\"\\\\xe2\\\\x82\""}};                      /* cut short */
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        co_pool_t *pool = pool_named(cases[i][0], 1);
        const char *text = metrics_text(pool);
        expect_well_formed(text);
        cr_expect(strstr(text, cases[i][1]), "case %zu: %s", i, text);
        co_pool_free(pool);
    }
}

Test(metrics, report_a_bad_fd) {
    expect_eq(co_pool_metrics(NULL, -1), -EBADF);
}
