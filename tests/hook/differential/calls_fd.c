/* Calls that make, copy, configure and close fds. */
#include "tests/hook/differential/calls.h"

#include <fcntl.h>
#include <limits.h>
#include <pty.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

static int scratch_file(size_t size) {
    char path[] = P_tmpdir "/copool-file-XXXXXX";
    int fd = mkstemp(path);
    unsigned char *bytes = pattern(size, 1);
    REQUIRE(fd >= 0 && unlink(path) == 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size);
    free(bytes);
    return fd;
}

static void open_fifo(int flags, int fds[2]) {
    char path[sizeof P_tmpdir + 32] = P_tmpdir "/copool-fifo-XXXXXX";
    REQUIRE(mkdtemp(path));
    size_t folder = strlen(path);
    append(path, sizeof path, "/fifo");
    REQUIRE(mkfifo(path, 0600) == 0);
    fds[0] = open(path, O_RDONLY | O_NONBLOCK);
    fds[1] = open(path, O_WRONLY | flags);
    REQUIRE(unlink(path) == 0 && fcntl(fds[0], F_SETFL, flags) == 0);
    path[folder] = '\0';
    REQUIRE(rmdir(path) == 0);
}

static void open_terminal(int fds[2]) {
    struct termios raw = {0};
    cfmakeraw(&raw);
    int saved = errno;
    REQUIRE(openpty(&fds[0], &fds[1], NULL, &raw, NULL) == 0);
    errno = saved;
}

/* pair KIND A B [FLAGS]: what is written to B is read from A. They get the lowest free numbers. */
static long make_pair(struct call *call) {
    const char *kind = call->word[1];
    int fds[2], flags = arg(call, 4);
    if (!strcmp(kind, "pipe")) {
        REQUIRE((flags ? pipe2(fds, flags) : pipe(fds)) == 0);
    } else if (!strcmp(kind, "fifo")) {
        open_fifo(flags, fds);
    } else if (!strcmp(kind, "pty")) {
        open_terminal(fds);
    } else if (!strcmp(kind, "eventfd")) {
        fds[0] = eventfd(0, flags);
        fds[1] = dup(fds[0]);
    } else {
        socket_pair_of_kind(kind, flags, fds);
    }
    return name_fd(call, 2, fds[0]) | name_fd(call, 3, fds[1]);
}

/* file LETTER SIZE */
static long make_file(struct call *call) {
    return name_fd(call, 1, scratch_file((size_t)arg(call, 2)));
}

/* reopen FD LETTER: the same file through a description of its own. */
static long reopen(struct call *call) {
    char path[32] = "";
    append(path, sizeof path, "/proc/self/fd/%d", fd_arg(call, 1));
    return name_fd(call, 2, open(path, O_RDWR));
}

/* evict FD OFFSET: drops the rest of the file from the page cache. */
static long evict(struct call *call) {
    REQUIRE(fdatasync(fd_arg(call, 1)) == 0);
    return posix_fadvise(fd_arg(call, 1), arg(call, 2), 0, POSIX_FADV_DONTNEED);
}

static long sync_file(struct call *call) {
    return is(call, "fsync") ? fsync(fd_arg(call, 1)) : fdatasync(fd_arg(call, 1));
}

/* timerfd LETTER [FLAGS] */
static long make_timer(struct call *call) {
    return name_fd(call, 1, timerfd_create(CLOCK_MONOTONIC, arg(call, 2)));
}

/* arm FD MS */
static long arm_timer(struct call *call) {
    struct itimerspec once = {.it_value = duration(arg(call, 2))};
    return timerfd_settime(fd_arg(call, 1), 0, &once, NULL);
}

/* `raw_close` is one that no hook sees. */
static long close_fd(struct call *call) {
    int fd = fd_arg(call, 1), flags = arg(call, 2);
    if (!flags)
        forget_fds(fd, is(call, "closefrom") ? INT_MAX : fd);
    if (is(call, "close"))
        return close(fd);
    if (is(call, "raw_close"))
        return syscall(SYS_close, fd);
    if (is(call, "close_range"))
        return close_range((unsigned)fd, (unsigned)fd, flags);
    if (is(call, "fclose")) {
        FILE *stream = fdopen(fd, (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY ? "w" : "r");
        REQUIRE(stream);
        return fclose(stream);
    }
    closefrom(fd);
    return 0;
}

/* dup FD LETTER; dupfd FD LETTER COMMAND LOWEST; dup2 FD ONTO; dup3 FD ONTO FLAGS */
static long copy_fd(struct call *call) {
    int fd = fd_arg(call, 1);
    if (is(call, "dup"))
        return name_fd(call, 2, dup(fd));
    if (is(call, "dupfd"))
        return name_fd(call, 2, fcntl(fd, arg(call, 3), arg(call, 4)));
    int onto = fd_arg(call, 2);
    return name_fd(call, 2, is(call, "dup2") ? dup2(fd, onto) : dup3(fd, onto, arg(call, 3)));
}

/* renumber FD: moves it to another number. */
static long renumber(struct call *call) {
    int fd = fd_arg(call, 1);
    return name_fd(call, 1, dup(fd)) | close(fd);
}

/* fcntl FD COMMAND [VALUE] */
static long control(struct call *call) {
    return (is(call, "fcntl") ? fcntl : fcntl64)(fd_arg(call, 1), arg(call, 2), arg(call, 3));
}

/* lock FD COMMAND: fcntl with a write lock on bytes 3 to 7. */
static long lock_range(struct call *call) {
    struct flock64 range = {.l_type = F_WRLCK, .l_start = 3, .l_len = 5};
    int result = fcntl64(fd_arg(call, 1), arg(call, 2), &range);
    NOTE(call, "type=%d start=%d", range.l_type, (int)range.l_start);
    return result;
}

/* ioctl FD REQUEST [VALUE] */
static long control_device(struct call *call) {
    int value = arg(call, 3);
    int result = ioctl(fd_arg(call, 1), (unsigned long)arg(call, 2), &value);
    NOTE(call, "value=%d", value);
    return result;
}

const struct verb fd_verbs[] = {
    {"pair", make_pair},
    {"file", make_file},
    {"reopen", reopen},
    {"evict", evict},
    {"fsync fdatasync", sync_file},
    {"timerfd", make_timer},
    {"arm", arm_timer},
    {"close raw_close fclose close_range closefrom", close_fd},
    {"dup dupfd dup2 dup3", copy_fd},
    {"renumber", renumber},
    {"fcntl fcntl64", control},
    {"lock", lock_range},
    {"ioctl", control_device},
    {0},
};
