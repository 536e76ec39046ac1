#include <copool.h>
#include <stdio.h>
#include <string.h>

static void echo(int fd, void *arg) {
    char buf[4096];
    ssize_t size;
    while ((size = co_read(fd, buf, sizeof buf)) > 0 && co_write(fd, buf, size) == size)
        continue;
    (void)arg;
}

int main(int argc, char **argv) {
    char address[CO_ADDRESS_MAX];
    int listener = co_net_listen(argc > 1 ? argv[1] : "127.0.0.1:7000");
    if (co_net_address(listener, address, sizeof address) == 0)
        printf("listening on %s\n", address);
    fflush(stdout);
    int error = co_net_serve(listener, NULL, echo, NULL);
    fprintf(stderr, "echo: %s\n", strerror(-error));
    return 1;
}
