/* Plays every scenario on threads and on coroutines, each time in a fresh process, and compares. */
#include "tests/hook/differential/calls.h"
#include "tests/hook/differential/play.h"
#include "tests/support/helpers.h"

#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Several scenarios are in flight, so that those which sleep overlap. */
enum { LANES = 12, MOST_FAILURES = 40, MODEL_TRIES = 3 };

static struct catalogue catalogue;
static const char *only = "";
static bool verbose;
static unsigned patience = 30;
static struct { atomic_size_t next, played, failed; } * tally;

static void *shared(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static int status_of(pid_t pid) {
    int status;
    REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid);
    return status;
}

/* Ends a forked process. Only coverage counters need what `exit` does. */
static _Noreturn void leave(void) {
    if (in_mode("coverage"))
        exit(0);
    _exit(0);
}

static void perform(const struct side *side, const struct scenario *scenario,
                    const struct transcript *model, struct transcript *transcript) {
    memset(transcript, 0, sizeof *transcript);
    pid_t pid = fork();
    if (pid == 0) {
        alarm(patience);
        play(side, scenario->text, model, transcript);
        leave();
    }
    int status = status_of(pid);
    if (!status)
        return;
    transcript->complete = false;
    bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    append(transcript->text, sizeof transcript->text, "   %s, status %#x\n", hung ? "hung" : "died",
           status);
}

static bool agree(const struct transcript *one, const struct transcript *other) {
    return one->complete && other->complete && !strcmp(one->text, other->text);
}

/* The side that differs from the threads, or NULL. */
static const struct side *dissenter(const struct scenario *scenario, const struct transcript *model,
                                    struct transcript *trial) {
    static const struct side *const sides[] = {&on_coroutines, &on_share_stack};
    if (!model->complete)
        return &on_threads;
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        perform(sides[i], scenario, model, trial);
        if (!agree(model, trial))
            return sides[i];
    }
    return NULL;
}

/* The kernel may put off a loopback packet, and a thread then seems to wait. So a difference is
 * dropped if, and only if, the threads do not repeat their own transcript. */
static bool check(const struct scenario *scenario, struct transcript transcripts[3]) {
    struct transcript *model = &transcripts[0], *trial = &transcripts[1], *again = &transcripts[2];
    const struct side *side;
    perform(&on_threads, scenario, NULL, model);
    for (int tries = 1; (side = dissenter(scenario, model, trial)) && tries < MODEL_TRIES;
         tries++) {
        perform(&on_threads, scenario, NULL, again);
        if (!strcmp(model->text, again->text))
            break;
        printf("note: threads vary on '%s'\n", scenario->text);
        *model = *again;
    }
    if (side || verbose)
        printf("%s: %s\n'%s'\n-- on threads\n%s", side ? "FAIL" : "ok", scenario->name,
               scenario->text, model->text);
    if (side && side != &on_threads)
        printf("-- on %s\n%s", side->name, trial->text);
    return !side;
}

/* qemu turns the mmsg calls into loops. It and the old-kernel filter refuse pwritev2 outright,
 * where a kernel first sees that the fd cannot be written. */
static bool is_misemulated(const struct scenario *scenario) {
    return (in_mode("aarch64") && strstr(scenario->text, "mmsg")) ||
           (in_mode("aarch64 faults") && !strcmp(scenario->name, "a_timerfd_cannot_be_written"));
}

static _Noreturn void run_lane(size_t stride) {
    struct transcript *transcripts = shared(3 * sizeof *transcripts);
    for (size_t i; (i = stride * tally->next++) < catalogue.count;) {
        if (tally->failed >= MOST_FAILURES || !strstr(catalogue.scenarios[i].name, only))
            continue;
        if (is_misemulated(&catalogue.scenarios[i]))
            continue;
        tally->played++;
        tally->failed += !check(&catalogue.scenarios[i], transcripts);
        REQUIRE(fflush(stdout) == 0);
    }
    leave();
}

static void load_scenario_files(void) {
    const char *top = getenv("top_srcdir");
    char files[4096] = "";
    glob_t found;
    append(files, sizeof files, "%s/tests/hook/differential/scenarios/*.txt", top ? top : ".");
    if (glob(files, 0, NULL, &found))
        errx(2, "nothing matches %s; set top_srcdir", files);
    for (size_t i = 0; i < found.gl_pathc; i++)
        catalogue_load(&catalogue, found.gl_pathv[i]);
    globfree(&found);
}

/* Fills the catalogue, and returns how many of its scenarios each one that is played stands for. */
static size_t choose_scenarios(int argc, char **argv) {
    unsigned seed = 1, count = 300;
    bool random_only = false;
    for (int option; (option = getopt(argc, argv, "vk:s:n:t:")) != -1;) {
        if (option == 'v')
            verbose = true;
        else if (option == 'k')
            only = optarg;
        else if (option == '?')
            errx(2, "usage: [-v] [-t SECONDS] [-k NAME | -s SEED [-n COUNT] | SCENARIO...]");
        else
            *(option == 's'   ? &seed
              : option == 'n' ? &count
                              : &patience) = (unsigned)script_value(optarg);
        random_only |= option == 's';
    }
    for (int i = optind; i < argc; i++)
        catalogue_add(&catalogue, "argument", argv[i]);
    if (catalogue.count)
        return 1;
    if (!random_only)
        load_scenario_files();
    for (unsigned i = 0; i < count; i++)
        catalogue_invent(&catalogue, seed + i);
    if (argc > 1)
        return 1;
    return in_mode(SLOW_MODES) ? 5 : 1;
}

int main(int argc, char **argv) {
    static char output[3 * sizeof(struct transcript)]; /* a report is written in one piece */
    REQUIRE(setvbuf(stdout, output, _IOFBF, sizeof output) == 0);
    size_t stride = choose_scenarios(argc, argv);
    tally = shared(sizeof *tally);
    pid_t lanes[LANES];
    for (int i = 0; i < LANES; i++)
        if ((lanes[i] = fork()) == 0)
            run_lane(stride);
    for (int i = 0; i < LANES; i++)
        tally->failed += status_of(lanes[i]) != 0;
    printf("%zu scenarios, %zu failed\n", tally->played, tally->failed);
    return tally->failed || !tally->played;
}
