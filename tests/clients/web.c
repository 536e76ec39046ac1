/* A web server in a process of its own, with a plain thread for each connection. */
#include "tests/clients/web.h"

#include <openssl/ssl.h>
#include <sys/mman.h>

enum { TLS_HANDSHAKE = 0x16 };

static struct {
    atomic_bool open;
    atomic_int waiting;
} * gate;

static SSL_CTX *context;

static void answer(BIO *stream) {
    char line[256];
    if (BIO_gets(stream, line, sizeof line) <= 0)
        return;
    long number = strtol(line + strlen("GET /"), NULL, 10);
    while (BIO_gets(stream, line, sizeof line) > 2)
        continue;
    for (gate->waiting++; !gate->open;)
        usleep(5000);
    gate->waiting--;
    char *reply;
    int size = asprintf(&reply, "HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%-*ld", BODY_SIZE,
                        BODY_SIZE, number * number);
    require(size > 0);
    if (BIO_write(stream, reply, size) == size)
        (void)BIO_flush(stream);
    free(reply);
}

static void *converse(void *argument) {
    int fd = (int)as_number(argument);
    char first = 0;
    BIO *stream = BIO_new_socket(fd, BIO_CLOSE);
    if (recv(fd, &first, 1, MSG_PEEK) == 1 && first == TLS_HANDSHAKE)
        stream = BIO_push(BIO_new_ssl(context, 0), stream);
    stream = BIO_push(BIO_new(BIO_f_buffer()), stream);
    answer(stream);
    BIO_free_all(stream);
    return NULL;
}

static void serve(int listener) {
    context = SSL_CTX_new(TLS_server_method());
    require(context && SSL_CTX_use_certificate_chain_file(context, CERTIFICATE) == 1 &&
            SSL_CTX_use_PrivateKey_file(context, "key.pem", SSL_FILETYPE_PEM) == 1);
    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;)
        pthread_detach(start_thread(converse, as_pointer(fd)));
}

void server_start(void) {
    gate = mmap(NULL, sizeof *gate, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(gate != MAP_FAILED);
    prepare_server("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
                   "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem "
                   "-out " CERTIFICATE);
    fork_server(serve);
}

void gate_set(void *connection, bool open) {
    (void)connection;
    gate->open = open;
}

long gate_waiting(void *connection) {
    (void)connection;
    return gate->waiting;
}
