#include "tests/support/support.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

SUITE(addresses);

static int option(int fd, int level, int name) {
    int value;
    require(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) == 0);
    return value;
}

struct text {
    char at[CO_ADDRESS_MAX];
};

static struct text address_of(int fd) {
    struct text text;
    require(co_net_address(fd, text.at, sizeof text.at) == 0);
    return text;
}

/* `host` with the listener's port. */
static struct text with_host(const char *host, int listener) {
    struct text text, own = address_of(listener);
    snprintf(text.at, sizeof text.at, "%s%s", host, strrchr(own.at, ':'));
    return text;
}

/* Expects `address` to lead to `listener`, and both ends to agree on who they are. */
static void expect_reaches(struct text address, int listener) {
    int client = co_net_dial(address.at);
    cr_assert_geq(client, 0, "%s: %s", address.at, strerror(-client));
    int server = co_accept(listener, NULL, NULL);
    struct text peer, own = address_of(server);
    expect_eq(co_net_peer_address(client, peer.at, sizeof peer.at), 0);
    cr_expect_str_eq(peer.at, own.at);
    char byte = 0;
    expect_eq(co_write(client, "x", 1), 1);
    expect_eq(co_read(server, &byte, 1), 1);
    expect_eq(byte, 'x');
    co_close(server);
    co_close(client);
}

/* Port 0, so that one that slipped through would reach no server. */
Test(addresses, malformed_ones_are_refused) {
    static const char *const texts[] = {"",
                                        ":",
                                        "0",
                                        "127.0.0.1",
                                        "127.0.0.1:",
                                        "127.0.0.1:65536",
                                        "127.0.0.1:4294967296",
                                        "127.0.0.1:-1",
                                        "127.0.0.1:+0",
                                        "127.0.0.1:0x",
                                        "127.0.0.1: 0",
                                        "127.0.0.1:zero",
                                        "127.0.0.1:0.0",
                                        "127.1:0",
                                        "127.0.0.256:0",
                                        "0177.0.0.1:0",
                                        "0x7f000001:0",
                                        "2130706433:0",
                                        "::1:0",
                                        "[::1]",
                                        "[::1:0",
                                        "[::1]x:0",
                                        "[]:0",
                                        "[:0",
                                        "[127.0.0.1]:0",
                                        "[::1%]:0",
                                        "local host:0",
                                        "a..b:0",
                                        "http://localhost:0",
                                        "unix:",
                                        "unix:@",
                                        NULL};
    int fds = open_fd_count();
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        cr_expect_eq(co_net_listen(texts[i]), -EINVAL, "listen on \"%s\"", texts[i]);
        cr_expect_eq(co_net_dial(texts[i]), -EINVAL, "dial \"%s\"", texts[i]);
    }
    char text[400];
    snprintf(text, sizeof text, "unix:/%0107d", 0);
    expect_eq(co_net_listen(text), -EINVAL);
    snprintf(text, sizeof text, "%0300dx:0", 0);
    expect_eq(co_net_dial(text), -EINVAL);
    expect_eq(open_fd_count(), fds);
}

Test(addresses, ipv4_round_trips_and_sockets_have_their_options) {
    int listener = co_net_listen("127.0.0.1:0");
    struct text address = address_of(listener), expected = with_host("127.0.0.1", listener);
    cr_expect_str_eq(address.at, expected.at);
    expect_reaches(address, listener);
    expect_reaches(with_host("", listener), listener);

    int fds[] = {listener, co_net_dial(address.at)};
    cr_expect(option(listener, SOL_SOCKET, SO_REUSEADDR));
    for (int i = 0; i < 2; i++) {
        cr_expect(option(fds[i], IPPROTO_TCP, TCP_NODELAY));
        expect_eq(fcntl(fds[i], F_GETFD), FD_CLOEXEC);
        if (fds[i] != listener || co_hooks_live()) /* the fcntl hook hides a listener's mode */
            expect_eq(fcntl(fds[i], F_GETFL) & O_NONBLOCK, 0);
    }
}

Test(addresses, ipv6_round_trips) {
    int listener = co_net_listen("[0:0::1]:0");
    if (listener == -EAFNOSUPPORT || listener == -EADDRNOTAVAIL)
        cr_skip_test("no IPv6 on loopback");
    struct text address = address_of(listener), expected = with_host("[::1]", listener);
    cr_expect_str_eq(address.at, expected.at);
    expect_reaches(address, listener);
}

Test(addresses, no_host_means_every_interface) {
    int listener = co_net_listen(":0");
    cr_assert_geq(listener, 0);
    expect_reaches(with_host("127.0.0.2", listener), listener);
    expect_reaches(address_of(listener), listener);
}

static void *meet_at_localhost(void *arg) {
    int listener = co_net_listen("localhost:0");
    require(listener >= 0);
    struct text address = address_of(listener), expected = with_host("127.0.0.1", listener);
    cr_expect_str_eq(address.at, expected.at);
    address = with_host("localhost", listener);
    int client = co_net_dial(address.at);
    cr_expect_geq(client, 0);
    co_close(client);
    co_close(listener);
    expect_eq(co_net_dial(address.at), -ECONNREFUSED);
    return arg;
}

Test(addresses, names_resolve_on_threads_and_in_tasks) {
    meet_at_localhost(NULL);
    run_as_task(meet_at_localhost, NULL);
}

Test(addresses, a_live_port_is_in_use_and_a_closed_one_is_free_at_once) {
    int listener = co_net_listen("127.0.0.1:0");
    struct text address = address_of(listener);
    expect_eq(co_net_listen(address.at), -EADDRINUSE);
    expect_reaches(address, listener); /* leaves the server's end in TIME_WAIT */
    co_close(listener);
    cr_expect_geq(co_net_listen(address.at), 0);
}

Test(addresses, a_dead_unix_socket_is_replaced_and_nothing_else_is) {
    char folder[] = "/tmp/copool-XXXXXX";
    require(mkdtemp(folder));
    struct text address;
    snprintf(address.at, sizeof address.at, "unix:%s/a:b", folder);
    const char *path = address.at + strlen("unix:");

    int listener = co_net_listen(address.at);
    struct text own = address_of(listener);
    cr_expect_str_eq(own.at, address.at);
    expect_eq(co_net_listen(address.at), -EADDRINUSE);
    expect_eq(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0), 0); /* it saw no probe */
    expect_reaches(address, listener);
    co_close(listener);
    expect_eq(co_net_dial(address.at), -ECONNREFUSED);
    expect_reaches(address, co_net_listen(address.at));

    require(unlink(path) == 0 && mknod(path, S_IFREG | 0600, 0) == 0);
    expect_eq(co_net_listen(address.at), -EADDRINUSE);
    expect_eq(unlink(path), 0);
    expect_eq(co_net_dial(address.at), -ENOENT);
    rmdir(folder);
}

Test(addresses, the_longest_abstract_name_round_trips) {
    struct text address;
    snprintf(address.at, sizeof address.at, "unix:@copool-%0100d", getpid());
    int listener = co_net_listen(address.at);
    struct text own = address_of(listener);
    cr_expect_str_eq(own.at, address.at);
    expect_reaches(address, listener);
}

Test(addresses, an_address_is_never_cut_short) {
    int listener = co_net_listen("127.0.0.1:0");
    struct text text = address_of(listener);
    size_t length = strlen(text.at);
    expect_eq(co_net_address(listener, text.at, length + 1), 0);
    expect_eq(co_net_address(listener, text.at, length), -ERANGE);
    cr_expect_str_empty(text.at);
    expect_eq(co_net_address(listener, NULL, 10), -EINVAL);
    expect_eq(co_net_address(-1, text.at, sizeof text.at), -EBADF);
    expect_eq(co_net_peer_address(listener, text.at, sizeof text.at), -ENOTCONN);
}

Test(addresses, a_deadline_ends_a_dial_and_leaves_no_fd) {
    int listener = co_net_listen("127.0.0.1:0");
    require(listen(listener, 0) == 0);
    struct text address = with_host("localhost", listener);
    require(co_net_dial(address.at) >= 0); /* fills the backlog */
    require(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1) == 1);
    co_init_curr_thread_env();
    int fds = open_fd_count();
    int64_t deadline = co_now() + CO_MS(30);
    co_set_deadline(deadline);
    expect_eq(co_net_dial(address.at), -ETIMEDOUT);
    expect_eq(co_set_deadline(CO_NEVER), deadline);
    expect_eq(open_fd_count(), fds);
}

static void *dial_address(void *address) {
    return as_pointer(co_net_dial(address));
}

Test(addresses, a_dial_that_is_released_or_reset_leaves_no_fd) {
    int listener = co_net_listen("127.0.0.1:0");
    require(listen(listener, 0) == 0);
    struct text address = address_of(listener), name = with_host("localhost", listener);
    require(co_net_dial(address.at) >= 0); /* fills the backlog */
    require(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1) == 1);
    co_init_curr_thread_env();
    int fds = open_fd_count();
    co_release(start_coroutine(dial_address, address.at));
    cr_assert_eq(open_fd_count(), fds);

    stCoRoutine_t *co = start_coroutine(dial_address, name.at);
    wait_until(open_fd_count() > fds);
    co_reset(co);
    wait_until(open_fd_count() == fds); /* the look-up may still have had a file open */
    co_release(co);
}
