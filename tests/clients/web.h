/* The server for libcurl and OpenSSL: `GET /7`, with or without TLS, is answered with 49. The body
 * goes on with blanks, enough to need many reads. */
#ifndef TESTS_CLIENTS_WEB_H
#define TESTS_CLIENTS_WEB_H

#include "tests/clients/client.h"

enum { BODY_SIZE = 200000 };

/* A file in the current folder that holds the server's certificate for 127.0.0.1. */
#define CERTIFICATE "certificate.pem"

#endif
