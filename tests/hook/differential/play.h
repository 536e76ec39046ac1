/* Plays a scenario on one side: plain threads, or coroutines of one thread. */
#ifndef DIFFERENTIAL_PLAY_H
#define DIFFERENTIAL_PLAY_H

#include "tests/hook/differential/script.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The thread or coroutine that makes one step's calls. */
struct actor {
    struct step *step;
    pthread_t thread;
    atomic_int tid;
    atomic_bool done;
    bool surprised; /* an outcome was not the one that the scenario states */
    bool reported;
    bool on_thread; /* it has a thread that has not been joined */
};

void actor_perform(struct actor *actor);

struct side {
    const char *name;
    /* Returns false if the step was seen to block the caller's thread. */
    bool (*start)(struct actor *actor);
    /* Lets all actors run until this one is done. */
    void (*finish)(struct actor *actor);
    /* Lets them run until each is done or waits. */
    void (*settle)(struct actor *actors, int count);
};

extern const struct side on_threads, on_coroutines, on_share_stack;

struct transcript {
    bool complete;
    bool ended[MAX_STEPS][MAX_STEPS]; /* [s][a]: actor `a` was found done after step `s` */
    char text[16384];
};

/* Plays `text` once in this process. With a `model`, it waits at each step for the actors that
 * were done by then in the model, so that a slow machine makes no difference. */
void play(const struct side *side, char *text, const struct transcript *model,
          struct transcript *transcript);

#endif
