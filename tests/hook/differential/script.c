/* Parses one scenario. */
#include "tests/hook/differential/script.h"

#include <err.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* clang-format off */
#define S(name) {#name, (long)(name)}
static const struct { const char *name; long value; } symbols[] = {
    {"FOREVER", -1}, {"INVALID", -2},
    S(MSG_WAITALL), S(MSG_PEEK), S(MSG_DONTWAIT), S(MSG_OOB), S(MSG_TRUNC), S(MSG_NOSIGNAL),
    S(MSG_WAITFORONE), S(MSG_ERRQUEUE), S(MSG_CMSG_CLOEXEC),
    S(SO_RCVTIMEO), S(SO_SNDTIMEO), S(SO_RCVLOWAT), S(SO_OOBINLINE), S(SO_PASSCRED), S(SO_ERROR),
    S(SHUT_RD), S(SHUT_WR), S(SHUT_RDWR), S(SOCK_NONBLOCK), S(SOCK_CLOEXEC),
    S(POLLIN), S(POLLOUT), S(POLLPRI), S(POLLRDHUP), S(POLLRDNORM), S(POLLWRNORM),
    S(EPOLLIN), S(EPOLLOUT), S(EPOLLET), S(EPOLLONESHOT),
    S(F_SETFL), S(F_SETFD), S(F_DUPFD), S(F_DUPFD_CLOEXEC), S(FD_CLOEXEC),
    S(F_SETPIPE_SZ), S(F_GETPIPE_SZ), S(F_SETSIG), S(F_GETSIG), S(F_GETOWN), S(F_GETLEASE),
    S(F_GET_SEALS), S(F_OFD_SETLK), S(F_OFD_GETLK),
    S(O_NONBLOCK), S(O_CLOEXEC), S(O_APPEND), S(O_DIRECT), S(CLOSE_RANGE_CLOEXEC),
    S(FIONBIO), S(FIONREAD), S(FIOCLEX), S(SIOCATMARK), S(EFD_SEMAPHORE),
    S(CLOCK_MONOTONIC), S(CLOCK_REALTIME), S(CLOCK_BOOTTIME), S(CLOCK_THREAD_CPUTIME_ID),
    S(TIMER_ABSTIME), S(WNOHANG), S(WUNTRACED), S(SIGKILL), S(SIGSTOP),
    S(AF_INET), S(AI_NUMERICHOST), S(AI_CANONNAME), S(AI_PASSIVE),
    S(NI_NUMERICHOST), S(NI_NUMERICSERV), S(NI_NAMEREQD),
};
/* clang-format on */

static long term_value(const char *term, size_t length) {
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++)
        if (strlen(symbols[i].name) == length && !memcmp(symbols[i].name, term, length))
            return symbols[i].value;
    char *end;
    long value = strtol(term, &end, 0);
    if (end > term && (*end == 'K' || *end == 'M'))
        value *= *end++ == 'K' ? 1024 : 1024 * 1024;
    if (end != term + length)
        errx(2, "not a number or a known constant: %s", term);
    return value;
}

long script_value(const char *word) {
    long value = 0;
    while (word && *word) {
        size_t length = strcspn(word, "+");
        value += term_value(word, length);
        word += length + (word[length] == '+');
    }
    return value;
}

static enum manner take_manner(char **text) {
    static const char *const words[] = {
        [PARK] = "park ", [MAYBE] = "maybe ",     [TIMED] = "timed ",
        [MAIN] = "main ", [RELEASE] = "release ",
    };
    for (enum manner manner = PARK; manner <= RELEASE; manner++)
        if (!strncmp(*text, words[manner], strlen(words[manner]))) {
            *text += strlen(words[manner]);
            return manner;
        }
    return PLAIN;
}

static void parse_call(struct call *call, char *text) {
    int count = 0;
    char *rest;
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (count == MAX_WORDS)
            errx(2, "too many words in a call of %s", call->word[0]);
        if (!strcmp(word, "="))
            call->expected = strtok_r(NULL, " ", &rest);
        else
            call->word[count++] = word;
    }
    if (!count)
        errx(2, "empty call");
}

void script_parse(struct script *script, char *text) {
    for (char *part; (part = strsep(&text, ";"));) {
        part += strspn(part, " ");
        if (!*part)
            continue;
        if (script->count == MAX_STEPS)
            errx(2, "too many steps");
        struct step *step = &script->steps[script->count];
        step->manner = take_manner(&part);
        for (char *words; (words = strsep(&part, ","));) {
            if (step->count == MAX_CALLS)
                errx(2, "too many calls in step %d", script->count);
            struct call *call = &step->calls[step->count++];
            call->step = script->count;
            parse_call(call, words);
        }
        script->count++;
    }
}
