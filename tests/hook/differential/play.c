/* Starts a scenario's steps one at a time, and writes down what has happened after each. */
#include "tests/hook/differential/play.h"
#include "tests/hook/differential/calls.h"

#include <signal.h>

/* No timeout in a scenario is under 30 ms, and a socket's may be short by a 10 ms tick. */
enum { SHORTEST_WAIT_MS = 19 };

static struct script script;
static struct actor actors[MAX_STEPS];
static struct transcript *record;
static atomic_int broken_pipes;
static bool as_stated = true;

#define WRITE(...) append(record->text, sizeof record->text, __VA_ARGS__)

void actor_perform(struct actor *actor) {
    for (int i = 0; i < actor->step->count; i++)
        actor->surprised |= !call_perform(&actor->step->calls[i]);
    actor->done = true;
}

static void count_broken_pipe(int number) {
    (void)number;
    broken_pipes++;
}

static void object(int index, const char *complaint) {
    WRITE("%2d %s\n", index, complaint);
    as_stated = false;
}

static void report_actor(int index) {
    struct actor *actor = &actors[index];
    for (int i = 0; i < actor->step->count; i++) {
        const struct call *call = &actor->step->calls[i];
        WRITE("%2d", index);
        for (char *const *word = call->word; *word; word++)
            WRITE(" %s", *word);
        WRITE(":%s\n", call->outcome);
    }
    if (actor->surprised)
        object(index, "is not what the scenario states");
    actor->reported = true;
}

static void report(int index) {
    static char before[512];
    char now[sizeof before];
    for (int i = index; i >= 0; i--)
        if (!actors[i].reported && actors[i].done) {
            record->ended[index][i] = true;
            report_actor(i);
        } else if (i == index) {
            WRITE("%2d %s waits\n", i, script.steps[i].calls[0].word[0]);
        }
    survey_fds(now, sizeof now);
    if (broken_pipes)
        append(now, sizeof now, " SIGPIPE:%d", broken_pipes);
    if (strcmp(before, now) != 0)
        WRITE("  %s\n", now);
    memcpy(before, now, sizeof now);
}

static const char *first_letter(const struct step *step) {
    for (char *const *word = step->calls[0].word; *word; word++)
        if (**word >= 'a' && !(*word)[1])
            return *word;
    return "";
}

/* Which of two waiters on one fd wins is open, so a `maybe` step stays out of their way. */
static bool would_compete(int index) {
    for (int i = 0; i < index; i++)
        if (!actors[i].reported &&
            *first_letter(&script.steps[i]) == *first_letter(&script.steps[index]))
            return true;
    return false;
}

static void take_step(const struct side *side, int index, const struct transcript *model) {
    struct actor *actor = &actors[index];
    enum manner manner = actor->step->manner;
    int64_t start = clock_ms(CLOCK_MONOTONIC);
    if (manner == MAIN)
        actor_perform(actor);
    else if (!side->start(actor) && manner == TIMED)
        object(index, "blocked the thread");
    if (manner != PARK && manner != MAYBE)
        side->finish(actor);
    if (manner == TIMED && clock_ms(CLOCK_MONOTONIC) - start < SHORTEST_WAIT_MS)
        object(index, "did not take its time");
    for (int i = 0; i <= index; i++)
        if (!actors[i].reported && (manner == RELEASE || (model && model->ended[index][i])))
            side->finish(&actors[i]);
    side->settle(actors, index + 1);
    if (manner == PARK && actor->done)
        object(index, "did not wait");
}

void play(const struct side *side, char *text, const struct transcript *model,
          struct transcript *transcript) {
    record = transcript;
    REQUIRE(signal(SIGPIPE, count_broken_pipe) != SIG_ERR);
    script_parse(&script, text);
    for (int i = 0; i < script.count; i++) {
        actors[i].step = &script.steps[i];
        if (script.steps[i].manner == MAYBE && would_compete(i)) {
            actors[i].reported = true;
            continue;
        }
        take_step(side, i, model);
        report(i);
    }
    for (int i = 0; i < script.count; i++)
        if (script.steps[i].manner == PARK && !actors[i].reported)
            object(i, "never returned");
    abandon_fds();
    record->complete = as_stated;
}
