/* Calls that give output: NAME FD SIZE [FLAGS]. Each step sends bytes of its own. */
#include "tests/hook/differential/calls.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* sendmsg FD SIZE FLAGS [FD to pass] */
static long send_message(struct call *call, struct iovec parts[3]) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    if (call->word[4]) {
        int passed = fd_arg(call, 4);
        memset(&control, 0, sizeof control);
        control.header.cmsg_len = CMSG_LEN(sizeof passed);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), &passed, sizeof passed);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(fd_arg(call, 1), &message, arg(call, 3));
}

/* sendto FD SIZE FLAGS [FD whose address it goes to] */
static long send_to(struct call *call, const unsigned char *bytes, size_t size) {
    struct sockaddr_storage storage;
    struct sockaddr *to = call->word[4] ? (struct sockaddr *)&storage : NULL;
    socklen_t length = to ? sizeof storage : 0;
    REQUIRE(!to || getsockname(fd_arg(call, 4), to, &length) == 0);
    return sendto(fd_arg(call, 1), bytes, size, arg(call, 3), to, length);
}

/* sendmmsg sends the three parts as a message each. */
static long send_many(struct call *call, struct iovec parts[3]) {
    struct mmsghdr messages[3] = {0};
    for (int i = 0; i < 3; i++)
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
    int result = sendmmsg(fd_arg(call, 1), messages, 3, arg(call, 3));
    for (int i = 0; i < result; i++)
        NOTE(call, "%u", messages[i].msg_len);
    return result;
}

/* `sendto_empty` gives an address whose length is 0. */
static long send_from(struct call *call, unsigned char *bytes, size_t size) {
    int fd = fd_arg(call, 1);
    if (is(call, "say")) /* all alike, for readers whose order is open */
        memset(bytes, 'x', size);
    if (is(call, "write") || is(call, "say"))
        return write(fd, bytes, size);
    if (is(call, "send"))
        return send(fd, bytes, size, arg(call, 3));
    if (is(call, "sendto"))
        return send_to(call, bytes, size);
    if (is(call, "sendto_empty"))
        return sendto(fd, bytes, size, arg(call, 3), &(struct sockaddr){0}, 0);
    struct iovec parts[] = {{bytes, size / 3}, {bytes, 0}, {bytes + size / 3, size - size / 3}};
    long result = is(call, "writev")    ? writev(fd, parts, 3)
                  : is(call, "sendmsg") ? send_message(call, parts)
                                        : send_many(call, parts);
    NOTE(call, "iov=%zu+%zu", parts[0].iov_len, parts[2].iov_len);
    return result;
}

static long transmit(struct call *call) {
    unsigned char local[512];
    size_t size = (size_t)arg(call, 2);
    unsigned char *bytes = pattern(size, call->step);
    long result = send_from(call, size > sizeof local ? bytes : memcpy(local, bytes, size), size);
    free(bytes);
    return is(call, "sendmmsg") ? result : blur_partial(call, result, size);
}

/* sendfile FD SIZE FILE [OFFSET]. It notes how far each position is from where it should be. */
static long send_file(struct call *call) {
    int fd = fd_arg(call, 1), file = fd_arg(call, 3);
    size_t size = (size_t)arg(call, 2);
    off_t offset = arg(call, 4), position = lseek(file, 0, SEEK_CUR);
    off64_t wide = offset;
    bool given = call->word[4];
    long result = is(call, "sendfile") ? sendfile(fd, file, given ? &offset : NULL, size)
                                       : sendfile64(fd, file, given ? &wide : NULL, size);
    long sent = result < 0 ? 0 : result;
    NOTE(call, "offset%+ld position%+ld",
         (long)(is(call, "sendfile") ? offset : wide) - arg(call, 4) - (given ? sent : 0),
         (long)(lseek(file, 0, SEEK_CUR) - position) - (given ? 0 : sent));
    return blur_partial(call, result, size);
}

/* eventfd_write FD VALUE, and `add`, which uses write. FOREVER is the most that fits. */
static long write_counter(struct call *call) {
    eventfd_t value = arg(call, 2) < 0 ? UINT64_MAX - 1 : (eventfd_t)arg(call, 2);
    int fd = fd_arg(call, 1);
    return is(call, "add") ? write(fd, &value, sizeof value) : eventfd_write(fd, value);
}

/* Writes until nothing more fits, behind the back of the hooks. */
static long fill(struct call *call) {
    static const char page[4096];
    int fd = fd_arg(call, 1), saved = errno;
    long flags = syscall(SYS_fcntl, fd, F_GETFL, 0);
    REQUIRE(syscall(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK) == 0);
    while (syscall(SYS_write, fd, page, sizeof page) > 0)
        continue;
    REQUIRE(errno == EAGAIN && syscall(SYS_fcntl, fd, F_SETFL, flags) == 0);
    errno = saved;
    return 0;
}

/* splice FROM TO SIZE */
static long move_pages(struct call *call) {
    return splice(fd_arg(call, 1), NULL, fd_arg(call, 2), NULL, (size_t)arg(call, 3), 0);
}

const struct verb send_verbs[] = {
    {"write say writev send sendto sendto_empty sendmsg sendmmsg", transmit},
    {"sendfile sendfile64", send_file},
    {"eventfd_write add", write_counter},
    {"fill", fill},
    {"splice", move_pages},
    {0},
};
