/* Counts the system calls of a server, which runs in a traced child. */
#include "tests/io/calls.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

SUITE(io_syscalls);

enum { REQUESTS = 200, SET_UP = 20 /* calls that do not grow with the requests */ };

struct counts {
    int receives, sends, accepts, polls, registrations, closes;
    int others; /* but for the loop's own waits */
};

struct trial {
    void (*serve)(int listener);
    int connections;
    int listener;
    struct sockaddr_in address;
};

static bool answer(int fd) {
    char request[64];
    return read(fd, request, sizeof request) > 0 && write(fd, "pong", 4) == 4;
}

static void keep_alive(int listener) {
    int fd = accept(listener, NULL, NULL);
    while (answer(fd))
        continue;
}

static void poll_then_read(int listener) {
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 60000) == 1 && answer(fd))
        continue;
}

static void connection_per_request(int listener) {
    for (int i = 0; i < REQUESTS; i++) {
        int fd = accept(listener, NULL, NULL);
        require(answer(fd));
        close(fd);
    }
}

static void *server(void *arg) {
    struct trial *trial = arg;
    co_enable_hook_sys();
    /* As in any server, the env has waited for an fd before. */
    require(poll(&(struct pollfd){.fd = trial->listener, .events = POLLIN}, 1, 1) == 0);
    require(raise(SIGSTOP) == 0);
    trial->serve(trial->listener);
    _exit(0);
}

static void *client(void *arg) {
    struct trial *trial = arg;
    char reply[4];
    for (int i = 0; i < trial->connections; i++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        require(connect(fd, (struct sockaddr *)&trial->address, sizeof trial->address) == 0);
        for (int j = 0; j < REQUESTS / trial->connections; j++)
            require(write(fd, "ping", 4) == 4 && read(fd, reply, sizeof reply) == 4);
        close(fd);
    }
    return NULL;
}

static int *counter_for(struct counts *counts, uint64_t number) {
    switch (number) {
    case SYS_recvfrom:
        return &counts->receives;
    case SYS_sendto:
        return &counts->sends;
    case SYS_accept4:
        return &counts->accepts;
    case SYS_ppoll:
        return &counts->polls;
    case SYS_epoll_ctl:
        return &counts->registrations;
    case SYS_close:
        return &counts->closes;
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return NULL;
    default:
        return &counts->others;
    }
}

static struct counts follow(pid_t child) {
    struct counts counts = {0};
    struct __ptrace_syscall_info info;
    int status;
    require(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL) == 0);
    while (!ptrace(PTRACE_SYSCALL, child, 0, 0) && waitpid(child, &status, 0) == child &&
           WIFSTOPPED(status)) {
        require(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info) > 0);
        int *counter =
            info.op == PTRACE_SYSCALL_INFO_ENTRY ? counter_for(&counts, info.entry.nr) : NULL;
        if (counter)
            ++*counter;
    }
    return counts;
}

static struct counts count_calls(void (*serve)(int), int connections) {
    SKIP_IN(SLOW_MODES " no-hooks faults", "tools and fallbacks make calls of their own");
    struct trial trial = {.serve = serve, .connections = connections};
    int status, pipe_ends[2];
    require(pipe(pipe_ends) == 0);
    pid_t child = fork();
    if (!child) {
        if (ptrace(PTRACE_TRACEME, 0, 0, 0))
            _exit(0);
        /* Made here, as a listener that two processes share costs a look at its mode each time. */
        trial.listener = loopback_listener();
        socklen_t size = sizeof trial.address;
        require(getsockname(trial.listener, (struct sockaddr *)&trial.address, &size) == 0);
        require(write(pipe_ends[1], &trial.address, sizeof trial.address) == sizeof trial.address);
        start_coroutine(server, &trial);
        co_eventloop(co_get_epoll_ct(), NULL, NULL);
    }
    require(waitpid(child, &status, 0) == child);
    if (!WIFSTOPPED(status))
        cr_skip_test("there is no ptrace here");
    require(read(pipe_ends[0], &trial.address, sizeof trial.address) == sizeof trial.address);
    pthread_t thread = start_thread(client, &trial);
    struct counts counts = follow(child);
    join_thread(thread);
    expect_eq(counts.sends, REQUESTS);
    return counts;
}

static void expect_one_receive_and_nothing_else(struct counts counts) {
    cr_expect(counts.receives <= REQUESTS + 2, "%d receives", counts.receives);
    int rest = counts.accepts + counts.polls + counts.registrations + counts.others;
    cr_expect(rest <= SET_UP, "%d other calls", rest);
}

Test(io_syscalls, a_keep_alive_request_is_one_receive_and_one_send) {
    expect_one_receive_and_nothing_else(count_calls(keep_alive, 1));
}

Test(io_syscalls, a_poll_before_each_read_adds_no_call) {
    expect_one_receive_and_nothing_else(count_calls(poll_then_read, 1));
}

Test(io_syscalls, a_connection_is_registered_at_most_once_and_never_reconfigured) {
    struct counts counts = count_calls(connection_per_request, REQUESTS);
    expect_eq(counts.closes, REQUESTS);
    cr_expect(counts.accepts + counts.polls <= 3 * REQUESTS);
    cr_expect(counts.receives <= 2 * REQUESTS);
    cr_expect(counts.registrations <= REQUESTS + 1, "%d registrations", counts.registrations);
    cr_expect(counts.others <= SET_UP, "%d other calls", counts.others);
}
