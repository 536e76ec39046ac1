/* A pool's counters in Prometheus text format. */
#include "pool/pool.h"

#include "runtime/diag/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(name) offsetof(co_stats_t, name)

/* A name that ends in _total is a counter's, and one with _seconds counts nanoseconds here. */
static const struct metric {
    const char *name;
    size_t field;
    const char *help;
} metrics[] = {
    {"tasks_spawned_total", FIELD(spawned), "Tasks accepted."},
    {"tasks_finished_total", FIELD(finished), "Tasks that have returned."},
    {"tasks_live", FIELD(live), "Tasks queued or started, and not finished."},
    {"tasks_queued", FIELD(queued), "Tasks that have not started."},
    {"worker_tasks_finished_total", FIELD(finished), "Tasks that have returned on the worker."},
    {"worker_tasks_live", FIELD(live), "Tasks queued or started on the worker."},
    {"worker_tasks_queued", FIELD(queued), "Tasks that wait to start on the worker."},
    {"worker_steals_total", FIELD(steals), "Unstarted tasks taken from another worker."},
    {"worker_migrations_total", FIELD(migrations), "Coroutines that arrived through co_migrate."},
    {"worker_wakeups_total", FIELD(wakeups), "Times the loop came out of a sleep."},
    {"worker_stalls_total", FIELD(stalls), "Times a coroutine held it past COPOOL_STALL_MS."},
    {"worker_busy_seconds_total", FIELD(busy_ns), "Time spent running."},
    {"worker_idle_seconds_total", FIELD(idle_ns), "Time spent asleep or spinning."},
    {"worker_stacks", FIELD(stacks), "Private stacks, in use and cached."},
    {"worker_stack_bytes", FIELD(stack_bytes), "The address space of those stacks."},
};

struct scrape {
    char pool[sizeof(((struct co_pool *)0)->name) * sizeof "\\\\xff"];
    int threads;
    co_stats_t whole;
    co_stats_t workers[];
};

static void print_value(FILE *out, const struct metric *metric, const co_stats_t *stats) {
    uint64_t value;
    memcpy(&value, (const char *)stats + metric->field, sizeof value);
    if (strstr(metric->name, "_seconds")) /* %f would use the locale's decimal mark */
        (void)fprintf(out, "} %" PRIu64 ".%09" PRIu64 "\n", value / CP_SECOND, value % CP_SECOND);
    else
        (void)fprintf(out, "} %" PRIu64 "\n", value);
}

static void print_metric(FILE *out, const struct metric *metric, const struct scrape *scrape) {
    const char *name = metric->name;
    (void)fprintf(out, "# HELP copool_%s %s\n# TYPE copool_%s %s\n", name, metric->help, name,
                  strstr(name, "_total") ? "counter" : "gauge");
    if (!strstr(name, "worker_")) {
        (void)fprintf(out, "copool_%s{pool=\"%s\"", name, scrape->pool);
        print_value(out, metric, &scrape->whole);
        return;
    }
    for (int i = 0; i < scrape->threads; i++) {
        (void)fprintf(out, "copool_%s{pool=\"%s\",worker=\"%d\"", name, scrape->pool, i);
        print_value(out, metric, &scrape->workers[i]);
    }
}

static int compose(FILE *out, void *arg) {
    struct co_pool *pool = arg;
    struct scrape *scrape = malloc(sizeof *scrape + (size_t)pool->threads * sizeof(co_stats_t));
    if (!scrape)
        return -ENOMEM;
    cp_escape(scrape->pool, sizeof scrape->pool, pool->name, CP_FOR_PROMETHEUS);
    scrape->threads = pool->threads;
    co_pool_stats(pool, -1, &scrape->whole);
    /* A task between two workers counts twice for a moment. */
    scrape->whole.spawned = cp_never_falling(&pool->spawned_scraped, scrape->whole.spawned);
    for (int i = 0; i < pool->threads; i++)
        co_pool_stats(pool, i, &scrape->workers[i]);
    for (size_t i = 0; i < CAA_ARRAY_SIZE(metrics); i++)
        print_metric(out, &metrics[i], scrape);
    free(scrape);
    return 0;
}

int co_pool_metrics(co_pool_t *pool, int fd) {
    int error = cp_pool_or_default(&pool);
    return error ? error : cp_report(fd, compose, pool);
}
