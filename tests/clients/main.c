/* Starts the server, runs the checks in a child process, and cleans up however they end. */
#include "tests/clients/client.h"

#include <err.h>
#include <ftw.h>
#include <grp.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>

enum { SKIPPED = 77, NOT_FOUND = 127, NOBODY = 65534, PATIENCE_SECONDS = 100 };

int server_port;
char server_password[33];

static char folder[] = P_tmpdir "/copool-server-XXXXXX";
static int port_holder, server_stop_signal;
static pid_t server;

void write_file(const char *name, const char *format, ...) {
    FILE *file = fopen(name, "we");
    va_list args;
    va_start(args, format);
    require(file && vfprintf(file, format, args) > 0 && fclose(file) == 0);
    va_end(args);
    require(geteuid() || chown(name, NOBODY, NOBODY) == 0);
}

/* Forks a process that gets `stop_signal` if this one dies. Databases refuse to run as root. */
static pid_t fork_bound(int stop_signal, bool drop_root) {
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
        if (drop_root && geteuid() == 0)
            require(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY));
        require(prctl(PR_SET_PDEATHSIG, stop_signal) == 0);
    }
    return pid;
}

/* Debian keeps servers off a plain user's PATH. */
static pid_t launch(const char *command, int stop_signal) {
    static const char script[] = "PATH=$PATH:/usr/sbin\n"
                                 "for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done\n"
                                 "command -v \"${1%% *}\" || exit 127\n"
                                 "export TMPDIR=\"$PWD\" HOME=\"$PWD\" LC_ALL=C\n"
                                 "eval \"exec $1\"";
    pid_t pid = fork_bound(stop_signal, true);
    if (pid == 0) {
        execl("/bin/sh", "sh", "-c", script, "sh", command, (char *)NULL);
        _exit(1);
    }
    return pid;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static _Noreturn void clean_up(int status) {
    if (server)
        require(kill(server, server_stop_signal) == 0 && waitpid(server, NULL, 0) == server);
    require(nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
    exit(status);
}

static _Noreturn void give_up_on(const char *command, int status) {
    bool missing = WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND;
    warnx("%.*s %s", (int)strcspn(command, " "), command, missing ? "is not installed" : "failed");
    clean_up(missing ? SKIPPED : 1);
}

void prepare_server(const char *command) {
    int status = 0;
    if (waitpid(launch(command, SIGKILL), &status, 0) < 0 || status)
        give_up_on(command, status);
}

static const char *server_command = "server";

void start_server(const char *command, int stop_signal) {
    server_command = command;
    server_stop_signal = stop_signal;
    server = launch(command, stop_signal);
}

void fork_server(void (*serve)(int fd)) {
    require(listen(port_holder, 2 * REQUESTS) == 0);
    server_stop_signal = SIGKILL;
    server = fork_bound(SIGKILL, true);
    if (server == 0) {
        serve(port_holder);
        _exit(1);
    }
}

/* The kernel gives the port to no one else, yet a server that sets SO_REUSEADDR can bind it. */
static void hold_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int on = 1;
    port_holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(!setsockopt(port_holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) &&
            !bind(port_holder, (struct sockaddr *)&address, length) &&
            !getsockname(port_holder, (struct sockaddr *)&address, &length));
    server_port = ntohs(address.sin_port);
}

static void choose_password(void) {
    unsigned char bytes[sizeof server_password - 1];
    require(getrandom(bytes, sizeof bytes, 0) == sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++)
        server_password[i] = (char)('a' + bytes[i] % 26);
}

int main(void) {
    if (getenv("COPOOL_TEST_MODE") && !in_mode("default"))
        errx(SKIPPED, "the client libraries are tested in the default mode only");
    require(mkdtemp(folder) && chdir(folder) == 0);
    require(geteuid() || chown(folder, NOBODY, NOBODY) == 0);
    hold_port();
    choose_password();
    server_start();

    pid_t checker = fork_bound(SIGKILL, false);
    if (checker == 0) {
        alarm(PATIENCE_SECONDS);
        run_checks();
        exit(0);
    }
    int status;
    pid_t first = wait(&status);
    if (first == checker) {
        if (status)
            warnx("the checks ended with status %#x", status);
        clean_up(status != 0);
    }
    require(first == server && kill(checker, SIGKILL) == 0 && wait(NULL) == checker);
    server = 0;
    give_up_on(server_command, status);
}
