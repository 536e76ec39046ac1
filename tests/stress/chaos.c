/* chaos [SECONDS [SEED]]: runs seeded rounds of everything at once, and accounts for every task and
 * item. The rounds run in a child process, so that any death is reported with its seed. */
#include "tests/stress/chaos.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SECOND CO_MS(1000)

enum { HANG_SECONDS = 60, REPORTS = 20 };

static _Atomic uint64_t *current_seed; /* shared with the parent */

/* Hooked calls would park, and the point may lie where nothing may switch. */
void cp_chaos_point(void) {
    static __thread uint64_t random;
    if (!random)
        random = *current_seed ^ (uintptr_t)&random;
    int saved_errno = errno;
    unsigned choice = random_below(&random, 128);
    if (choice == 0)
        syscall(SYS_nanosleep, (long[]){0, random_below(&random, 200000)}, NULL);
    else if (choice < 4)
        syscall(SYS_sched_yield);
    else if (choice < 20)
        for (volatile unsigned spins = random_below(&random, 2000); spins > 0; spins--)
            continue;
    errno = saved_errno;
}

static void *watch_for_a_hang(void *finished) {
    for (;;) {
        uint64_t seed = *current_seed;
        co_set_deadline(co_now() + HANG_SECONDS * SECOND);
        if (co_sem_wait(finished) == 0)
            return NULL;
        if (seed == *current_seed)
            break;
    }
    (void)fputs("chaos: a round hangs\n", stderr);
    co_dump(STDERR_FILENO);
    abort();
}

static void report(int64_t elapsed, uint64_t rounds, uint64_t tasks) {
    printf("%5" PRId64 " s  %8" PRIu64 " rounds  %10" PRIu64 " tasks  %7" PRId64
           " KiB resident  %3d fds\n",
           elapsed / SECOND, rounds, tasks, resident_bytes() >> 10, open_fd_count());
    (void)fflush(stdout);
}

static void run_rounds(int64_t duration) {
    co_sem_t finished = {0};
    pthread_t watcher = start_thread(watch_for_a_hang, &finished);
    int64_t began = co_now(), elapsed = 0, reported = 0;
    uint64_t rounds = 0, tasks = 0;
    int fds = 0;
    do {
        run_round(*current_seed);
        if (rounds++ == 0)
            fds = open_fd_count();
        require(open_fd_count() == fds);
        for (int i = 0; i < MOST_TASKS; i++)
            tasks += (uint64_t)this_round.entries[i].finished;
        ++*current_seed;
        elapsed = co_now() - began;
        if (elapsed >= duration || elapsed - reported >= duration / REPORTS + SECOND)
            report(reported = elapsed, rounds, tasks);
    } while (elapsed < duration);
    co_sem_post(&finished, 1);
    join_thread(watcher);
}

static uint64_t parse_number(const char *text, uint64_t most) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (*text >= '0' && *text <= '9' && !*end && !errno && number <= most)
        return number;
    (void)fprintf(stderr, "chaos: bad number '%s'\nusage: chaos [SECONDS [SEED]]\n", text);
    exit(2);
}

int main(int argc, char **argv) {
    int64_t seconds = argc > 1 ? (int64_t)parse_number(argv[1], 1000000) : 1;
    void *shared =
        mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED);
    current_seed = shared;
    *current_seed = argc > 2 ? parse_number(argv[2], UINT64_MAX) : (uint64_t)co_now();
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_rounds(seconds * SECOND);
        return 0;
    }
    int status;
    require(waitpid(child, &status, 0) == child);
    if (status)
        (void)fprintf(stderr, "chaos: failed with status %#x, in the round with seed %" PRIu64 "\n",
                      (unsigned)status, (uint64_t)*current_seed);
    return status != 0;
}
