/* The reference: a step that may wait gets a thread of its own, and the kernel says if it waits. */
#include "tests/hook/differential/calls.h"
#include "tests/hook/differential/play.h"

#include <fcntl.h>

static void *run(void *argument) {
    struct actor *actor = argument;
    actor->tid = gettid();
    actor_perform(actor);
    return NULL;
}

static bool start(struct actor *actor) {
    actor->on_thread = actor->step->manner == PARK || actor->step->manner == MAYBE;
    if (actor->on_thread)
        REQUIRE(!pthread_create(&actor->thread, NULL, run, actor));
    else
        actor_perform(actor);
    return true;
}

static void finish(struct actor *actor) {
    if (actor->on_thread)
        REQUIRE(!pthread_join(actor->thread, NULL));
    actor->on_thread = false;
}

/* How often a sleeping thread has gone to sleep; 0 if it is not asleep. */
static long sleeps(int tid) {
    static const char label[] = "\nvoluntary_ctxt_switches:";
    char path[64] = "", status[8192];
    append(path, sizeof path, "/proc/self/task/%d/status", tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, status, sizeof status - 1);
    close(fd);
    status[size < 0 ? 0 : size] = '\0';
    const char *count = strstr(status, label);
    return count && strstr(status, "State:\tS") ? strtol(count + sizeof label, NULL, 10) : 0;
}

/* The sum of those counts, or -1 if an actor has been seen to move. */
static long census(struct actor *actors, int count) {
    long total = 0;
    for (struct actor *actor = actors; actor < actors + count; actor++) {
        if (!actor->on_thread)
            continue;
        long times = sleeps(actor->tid);
        if (actor->done)
            finish(actor);
        if (!times || !actor->on_thread)
            return -1;
        total += times;
    }
    return total;
}

/* Two equal counts in a row mean that all slept at one instant, with no one left to wake them. */
static void settle(struct actor *actors, int count) {
    for (long before = -1, now; (now = census(actors, count)) && (now < 0 || now != before);
         before = now)
        if (now < 0)
            usleep(20);
}

const struct side on_threads = {"threads", start, finish, settle};
