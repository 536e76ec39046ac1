/* OpenSSL on a blocking socket, which it looks up, opens and connects itself. */
#include "tests/clients/web.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

void *client_connect(void) {
    static SSL_CTX *context;
    if (!context) {
        context = SSL_CTX_new(TLS_client_method());
        require(context && SSL_CTX_load_verify_locations(context, CERTIFICATE, NULL) == 1);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    }
    char address[32];
    (void)snprintf(address, sizeof address, "127.0.0.1:%d", server_port);
    BIO *stream = BIO_new_ssl_connect(context);
    require(stream && BIO_set_conn_hostname(stream, address) == 1);
    if (BIO_do_handshake(stream) == 1)
        return stream;
    BIO_free_all(stream);
    ERR_clear_error();
    return NULL;
}

long client_ask(void *connection, int number) {
    enum { ROOM = BODY_SIZE + 256 };
    char *reply = calloc(ROOM + 1, 1);
    require(reply && BIO_printf(connection, "GET /%d HTTP/1.0\r\n\r\n", number) > 0);
    for (int size = 0, got; (got = BIO_read(connection, reply + size, ROOM - size)) > 0;)
        size += got;
    ERR_clear_error();
    const char *gap = strstr(reply, "\r\n\r\n");
    long answer = gap && strlen(gap + 4) == BODY_SIZE ? strtol(gap + 4, NULL, 10) : -1;
    free(reply);
    return answer;
}

void client_close(void *connection) {
    BIO_free_all(connection);
}
