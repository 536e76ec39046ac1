/* co_dump: a line for each env, then the census, the smallest groups first. */
#include "runtime/diag/census.h"
#include "runtime/diag/glance.h"
#include "runtime/diag/symbol.h"
#include "runtime/diag/text.h"
#include "runtime/wait.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROOMY_STACK = 256 << 10, PLACES = 509 };

struct dump {
    FILE *out;
    struct cp_coro *helper; /* the coroutine that makes the dump, if one was made for it */
    bool roomy;             /* the stack will do for demangling */
    struct cp_census census;
    struct place { /* the addresses named lately: each takes a search of a file */
        uintptr_t pc;
        struct cp_symbol symbol;
    } places[PLACES];
};

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static void survey(struct cp_env *env, void *arg) {
    struct dump *dump = arg;
    char name[CP_THREAD_NAME_SIZE];
    size_t count = cp_census_add(&dump->census, env, dump->helper);
    (void)fprintf(dump->out, "env %" PRIu64 ": thread %d \"%s\", %zu coroutine%s", env->id,
                  env->tid, cp_thread_name(env, name), count, plural(count));
    struct cp_coro main;
    cp_glance(&main, &env->thread->main, sizeof main);
    if (env->observed.reported)
        (void)fprintf(dump->out, ", stalled for %" PRId64 " ms", env->observed.held / CP_MS);
    else if (!cp_peek(&env->owner) && cp_peek(&main.state) == CP_WAITING && main.kind)
        (void)fprintf(dump->out, ", itself waiting for %s", main.kind->name);
    (void)fputc('\n', dump->out);
}

static void print_frame(struct dump *dump, size_t index, uintptr_t pc) {
    struct place *place = &dump->places[pc % PLACES];
    struct cp_symbol *symbol = &place->symbol;
    if (place->pc != pc) {
        place->pc = pc;
        cp_symbol_find(pc - 1, symbol); /* the call, rather than what follows it */
        if (dump->roomy)
            cp_symbol_demangle(symbol);
    }
    char file[sizeof symbol->file];
    (void)fprintf(dump->out, "  #%-2zu %s (%s+%#" PRIxPTR ")\n", index,
                  symbol->function[0] ? symbol->function : "??",
                  cp_escape(file, sizeof file, symbol->file, CP_FOR_PEOPLE), symbol->offset);
}

static void print_name(struct dump *dump, const void *who) {
    char label[CP_LABEL_SIZE];
    (void)fputs(cp_label(who, dump->roomy, label), dump->out);
}

static void print_env(struct dump *dump, const void *id) {
    (void)fprintf(dump->out, "env %" PRIu64, *(const co_env_id_t *)id);
}

static void print_tally(struct dump *dump, const char *title, const struct cp_tally *tally,
                        void (*print)(struct dump *dump, const void *item)) {
    (void)fputs(title, dump->out);
    for (size_t i = 0; i < tally->listed; i++) {
        (void)fputs(i ? ", " : "", dump->out);
        print(dump, tally->rows[i].item);
        if (tally->rows[i].count > 1)
            (void)fprintf(dump->out, " x%zu", tally->rows[i].count);
    }
    if (tally->unlisted)
        (void)fprintf(dump->out, " and %zu more", tally->unlisted);
}

static void print_seconds(struct dump *dump, const char *before, uint32_t ms) {
    (void)fprintf(dump->out, "%s%" PRIu32 ".%03" PRIu32 " s", before, ms / 1000, ms % 1000);
}

static void print_crowd(struct dump *dump, const struct cp_crowd *crowd) {
    const struct cp_sighting *eldest = &crowd->eldest;
    (void)fprintf(dump->out, "\n%zu coroutine%s %s%s", crowd->count, plural(crowd->count),
                  eldest->doing, eldest->wait);
    if (eldest->wait[0])
        print_seconds(dump, ", ", crowd->shortest_ms);
    if (eldest->waited_ms != crowd->shortest_ms)
        print_seconds(dump, " to ", eldest->waited_ms);
    print_tally(dump, "\n  who: ", &crowd->names, print_name);
    if (eldest->wait[0] && crowd->names.listed > 1) {
        (void)fputs("\n  longest: ", dump->out);
        print_name(dump, &eldest->who);
    }
    print_tally(dump, "\n  on: ", &crowd->envs, print_env);
    (void)fputc('\n', dump->out);
    for (size_t i = 0; i < eldest->trace.depth; i++)
        print_frame(dump, i, eldest->trace.pcs[i]);
    if (eldest->trace.depth == CP_MAX_FRAMES)
        (void)fputs("  ...\n", dump->out);
}

/* The odd one out is what a reader looks for. */
static int by_rarity(const void *left, const void *right) {
    const struct cp_crowd *a = *(struct cp_crowd *const *)left;
    const struct cp_crowd *b = *(struct cp_crowd *const *)right;
    if (a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return (a->eldest.waited_ms < b->eldest.waited_ms) -
           (a->eldest.waited_ms > b->eldest.waited_ms);
}

static void *print_all(void *arg) {
    struct dump *dump = arg;
    struct cp_census *census = &dump->census;
    struct cp_coro *self = cp_self();
    self->no_park++;
    (void)fprintf(dump->out, "copool: the coroutines of process %d\n", getpid());
    cp_env_each(survey, dump);
    if (census->count)
        qsort(census->crowds, census->count, sizeof *census->crowds, by_rarity);
    for (size_t i = 0; i < census->count; i++)
        print_crowd(dump, census->crowds[i]);
    (void)fprintf(dump->out, "\n%zu coroutine%s in all\n", census->coroutines,
                  plural(census->coroutines));
    self->no_park--;
    return NULL;
}

/* A coroutine hands the work to another: its own stack may be small, and its context is then saved,
 * so that it has a backtrace like the rest. Where no stack is left, it does without. */
static int compose(FILE *out, void *unused) {
    (void)unused;
    struct dump *dump = calloc(1, sizeof *dump);
    if (!dump)
        return -ENOMEM;
    dump->out = out;
    dump->roomy = cp_self()->flags & CP_MAIN;
    const stCoRoutineAttr_t attr = {.stack_size = ROOMY_STACK};
    stCoRoutine_t *helper;
    if (!dump->roomy && co_create(&helper, &attr, print_all, dump) == 0) {
        dump->helper = (struct cp_coro *)helper;
        dump->roomy = true;
        co_resume(helper);
        co_release(helper);
    } else {
        print_all(dump);
    }
    int error = dump->census.incomplete ? -ENOMEM : 0;
    cp_census_clear(&dump->census);
    free(dump);
    return error;
}

int co_dump(int fd) {
    return cp_report(fd, compose, NULL);
}
