/* Calls that take input: NAME FD SIZE [FLAGS]. The outcome has a digest of the bytes. */
#include "tests/hook/differential/calls.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

ssize_t read_chk(int, void *, size_t, size_t) __asm__("__read_chk");
ssize_t recv_chk(int, void *, size_t, size_t, int) __asm__("__recv_chk");
ssize_t recvfrom_chk(int, void *, size_t, size_t, int, void *,
                     socklen_t *) __asm__("__recvfrom_chk");

enum { SMALL = 512, CHUNK = 48 * 1024 };

union control {
    struct cmsghdr header;
    char space[256];
};

static unsigned digest(unsigned sum, const unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        sum = sum * 31 + bytes[i];
    return sum;
}

/* The fd that came with the message, or -1. */
static int passed_fd(struct msghdr *message) {
    int fd = -1;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part))
        if (part->cmsg_type == SCM_RIGHTS)
            memcpy(&fd, CMSG_DATA(part), sizeof fd);
    return fd;
}

/* recvmsg FD SIZE FLAGS [LETTER for a passed fd] */
static long receive_message(struct call *call, struct iovec parts[3]) {
    struct sockaddr_storage from;
    union control control = {0};
    struct msghdr message = {.msg_name = &from,
                             .msg_namelen = sizeof from,
                             .msg_iov = parts,
                             .msg_iovlen = 3,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    long result = recvmsg(fd_arg(call, 1), &message, arg(call, 3));
    NOTE(call, "flags=%x name=%u control=%zu parts=%zu", message.msg_flags, message.msg_namelen,
         message.msg_controllen, message.msg_iovlen);
    if (result >= 0 && call->word[4])
        NOTE(call, "fd=%ld", name_fd(call, 4, passed_fd(&message)));
    return result;
}

/* The checked names take a fifth word: by how much they understate the buffer. */
static long receive_into(struct call *call, unsigned char *bytes, size_t size) {
    int fd = fd_arg(call, 1), flags = arg(call, 3);
    struct iovec parts[] = {{bytes, size / 3}, {bytes, 0}, {bytes + size / 3, size - size / 3}};
    if (is(call, "read"))
        return read(fd, bytes, size);
    if (is(call, "recv"))
        return recv(fd, bytes, size, flags);
    if (is(call, "readv") || is(call, "recvmsg")) {
        long result = is(call, "readv") ? readv(fd, parts, 3) : receive_message(call, parts);
        NOTE(call, "iov=%zu+%zu", parts[0].iov_len, parts[2].iov_len);
        return result;
    }
    size_t room = size - (size_t)arg(call, 4);
    if (is(call, "__read_chk"))
        return read_chk(fd, bytes, size, room);
    if (is(call, "__recv_chk"))
        return recv_chk(fd, bytes, size, room, flags);
    struct sockaddr_storage from;
    socklen_t length = sizeof from;
    long result = is(call, "recvfrom")
                      ? recvfrom(fd, bytes, size, flags, (struct sockaddr *)&from, &length)
                      : recvfrom_chk(fd, bytes, size, room, flags, &from, &length);
    NOTE(call, "name=%u", length);
    return result;
}

/* Small buffers are local, so that a share stack takes them away while the call waits. */
static long receive(struct call *call) {
    unsigned char local[SMALL] = {0};
    size_t size = (size_t)arg(call, 2);
    unsigned char *large = size > SMALL ? calloc(size, 1) : NULL, *bytes = large ? large : local;
    REQUIRE(large || size <= SMALL);
    long result = receive_into(call, bytes, size);
    NOTE(call, "bytes=%x", digest(0, bytes, size));
    free(large);
    return result;
}

/* recvmmsg FD SIZE FLAGS COUNT [MS] */
static long receive_many(struct call *call) {
    enum { MOST = 4 };
    unsigned char bytes[MOST][SMALL] = {0};
    struct iovec parts[MOST];
    struct mmsghdr messages[MOST] = {0};
    REQUIRE(arg(call, 2) <= SMALL && arg(call, 4) <= MOST);
    for (int i = 0; i < MOST; i++) {
        parts[i] = (struct iovec){bytes[i], (size_t)arg(call, 2)};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
    }
    struct timespec limit = duration(arg(call, 5));
    int result = recvmmsg(fd_arg(call, 1), messages, (unsigned)arg(call, 4), arg(call, 3),
                          call->word[5] ? &limit : NULL);
    for (int i = 0; i < result; i++)
        NOTE(call, "%u/%x/%x", messages[i].msg_len, messages[i].msg_hdr.msg_flags,
             digest(0, bytes[i], SMALL));
    return result;
}

static long read_counter(struct call *call) {
    eventfd_t value = 0;
    int result = eventfd_read(fd_arg(call, 1), &value);
    NOTE(call, "value=%llu", (unsigned long long)value);
    return result;
}

/* Reads SIZE bytes in pieces, or up to the end. `discard` takes no digest, `poll_drain` polls
 * before each piece, and `count_rights` returns how many fds came along. */
static long drain(struct call *call) {
    struct pollfd input = {.fd = fd_arg(call, 1), .events = POLLIN};
    unsigned char *bytes = pattern(CHUNK, 0);
    long size = arg(call, 2), total = 0, rights = 0;
    unsigned sum = 0;
    for (long got = 1; total < size && got > 0; total += got) {
        union control control = {0};
        struct iovec part = {bytes, (size_t)(size - total < CHUNK ? size - total : CHUNK)};
        struct msghdr message = {.msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
        if (is(call, "poll_drain"))
            REQUIRE(poll(&input, 1, -1) == 1);
        got = is(call, "count_rights") ? recvmsg(input.fd, &message, 0)
                                       : read(input.fd, bytes, part.iov_len);
        REQUIRE(got >= 0);
        rights += passed_fd(&message) >= 0;
        if (!is(call, "discard"))
            sum = digest(sum, bytes, (size_t)got);
    }
    NOTE(call, "bytes=%x", sum);
    free(bytes);
    return is(call, "count_rights") ? rights : total;
}

/* Takes all that is there without waiting, whatever its amount. */
static long empty(struct call *call) {
    struct pollfd input = {.fd = fd_arg(call, 1), .events = POLLIN};
    unsigned char *bytes = pattern(CHUNK, 0);
    while (poll(&input, 1, 0) == 1 && read(input.fd, bytes, CHUNK) > 0)
        continue;
    free(bytes);
    return 0;
}

/* bad_readv FD COUNT: a vector whose length is out of range, or that is empty. */
static long read_bad_vector(struct call *call) {
    static struct iovec parts[UIO_MAXIOV + 1];
    return readv(fd_arg(call, 1), parts, arg(call, 2));
}

const struct verb receive_verbs[] = {
    {"read readv recv recvfrom recvmsg __read_chk __recv_chk __recvfrom_chk", receive},
    {"recvmmsg", receive_many},
    {"eventfd_read", read_counter},
    {"drain discard poll_drain count_rights", drain},
    {"empty", empty},
    {"bad_readv", read_bad_vector},
    {0},
};
