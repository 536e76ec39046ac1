/* Invents scenarios: random calls on the two ends of one connection. */
#include "tests/hook/differential/calls.h"

enum { STEPS = 28 };

struct draft {
    unsigned short state[3];
    const char *kind;
    bool socket, stream;
    bool closed[2];
    char text[4096];
};

static int below(struct draft *draft, int limit) {
    return (int)(nrand48(draft->state) >> 8) % limit;
}

/* Appends one of the words in `choices`. */
static void pick(struct draft *draft, const char *choices) {
    int count = 1;
    for (const char *at = choices; *at; at++)
        count += *at == ' ';
    for (int skip = below(draft, count); skip; skip--)
        choices += strcspn(choices, " ") + 1;
    append(draft->text, sizeof draft->text, " %.*s", (int)strcspn(choices, " "), choices);
}

static void words(struct draft *draft, const char *text) {
    append(draft->text, sizeof draft->text, "%s", text);
}

static void receive_once(struct draft *draft, const char *end) {
    pick(draft, draft->socket ? "read readv recv recv recvfrom recvmsg __recv_chk"
                              : "read readv __read_chk");
    pick(draft, end);
    pick(draft, "0 1 3 8 8 20 100 100 5000");
    pick(draft, "0 0 0 0 MSG_PEEK MSG_DONTWAIT MSG_WAITALL MSG_WAITALL MSG_TRUNC "
                "MSG_WAITALL+MSG_DONTWAIT MSG_PEEK+MSG_DONTWAIT");
}

static void receive(struct draft *draft, const char *end) {
    words(draft, "; maybe");
    receive_once(draft, end);
    if (below(draft, 4) == 0) { /* with no turn of the loop in between */
        words(draft, ",");
        receive_once(draft, end);
    }
}

static void transmit(struct draft *draft, const char *end) {
    words(draft, "; maybe");
    pick(draft, draft->socket ? "write writev send sendto sendmsg" : "write writev");
    pick(draft, end);
    pick(draft, "0 1 3 8 8 20 100 700");
    pick(draft, "0 0 MSG_DONTWAIT MSG_NOSIGNAL");
}

static void await(struct draft *draft, const char *end) {
    words(draft, "; maybe");
    pick(draft, "poll poll ppoll select pselect");
    pick(draft, "0 FOREVER 600000");
    pick(draft, end);
    pick(draft, "POLLIN POLLIN POLLIN+POLLOUT POLLIN+POLLPRI POLLIN+POLLRDHUP");
}

static void configure(struct draft *draft, const char *end) {
    static const char *const changes[][3] = {
        {"fcntl", "F_SETFL", "0 0 O_NONBLOCK"},
        {"ioctl", "FIONBIO", "0 0 1"},
        {"ioctl", "FIONREAD", "0"},
        {"renumber", "", ""},
        {"setsockopt", "SO_RCVTIMEO", "0 600000"},
        {"setsockopt", "SO_RCVLOWAT", "1 6"},
    };
    const char *const *change = changes[below(draft, draft->stream ? 6 : draft->socket ? 5 : 4)];
    words(draft, "; maybe");
    pick(draft, change[0]);
    pick(draft, end);
    pick(draft, change[1]);
    pick(draft, change[2]);
}

/* A UDP socket stays open, or its peer would send to a port that may be someone else's. */
static void hang_up(struct draft *draft, const char *end) {
    if (draft->socket && (below(draft, 2) || !strcmp(draft->kind, "udp"))) {
        /* SHUT_WR stirs this end's reader by accident, and TCP then lets one return that wants
         * no bytes, or fewer than the low-water mark. */
        bool output_only = below(draft, 2);
        words(draft, output_only ? "; maybe shutdown" : "; shutdown");
        pick(draft, end);
        pick(draft, output_only ? "SHUT_WR" : "SHUT_RD SHUT_RDWR");
        return;
    }
    words(draft, "; maybe");
    pick(draft, draft->socket ? "close reset" : "close fclose");
    pick(draft, end);
    draft->closed[*end - 'a'] = true;
}

void catalogue_invent(struct catalogue *catalogue, unsigned seed) {
    static const char *const kinds[] = {"tcp", "tcp",   "tcp6",      "unix", "unix",
                                        "udp", "dgram", "seqpacket", "pipe", "fifo"};
    unsigned mixed = seed * 2654435761U;
    struct draft draft = {.state = {1, (unsigned short)mixed, (unsigned short)(mixed >> 16)}};
    int kind = below(&draft, 10);
    draft.kind = kinds[kind];
    draft.stream = kind < 5;
    draft.socket = kind < 8;
    append(draft.text, sizeof draft.text, "%spair %s a b", below(&draft, 3) ? "" : "main ",
           draft.kind);
    for (int step = 0; step < STEPS; step++) {
        int dice = below(&draft, 20);
        bool sends = dice >= 7 && dice < 14;
        int side = sends ^ (below(&draft, draft.socket ? 4 : 20) == 0); /* mostly from b to a */
        const char *end = side ? "b" : "a";
        if (dice == 19 && step > STEPS / 3 && !draft.closed[0] && !draft.closed[1])
            hang_up(&draft, below(&draft, 4) ? "b" : "a");
        else if (!draft.closed[side])
            (dice < 7 ? receive : sends ? transmit : dice < 16 ? await : configure)(&draft, end);
    }
    char name[32] = "";
    append(name, sizeof name, "seed %u", seed);
    catalogue_add(catalogue, name, draft.text);
}
