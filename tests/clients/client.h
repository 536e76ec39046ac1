/* A client library and its server, as the checks in `checks.c` see them. The server has a gate, and
 * holds every request while that is closed, so no check depends on the speed of the machine. */
#ifndef TESTS_CLIENTS_CLIENT_H
#define TESTS_CLIENTS_CLIENT_H

#include "tests/support/helpers.h"

enum { REQUESTS = 50 };

/* Each program defines these for its library. */

/* Calls start_server or serve_web. The current folder is an empty one of the server's own. */
void server_start(void);
/* A new connection, or NULL. The first is made on the main thread, before there are others. */
void *client_connect(void);
/* Asks for the square of a number below REQUESTS. Returns the answer, or -1. */
long client_ask(void *connection, int number);
void client_close(void *connection);
void gate_set(void *connection, bool open);
/* How many requests the server holds. */
long gate_waiting(void *connection);

/* What they may use. */

/* A port of 127.0.0.1 that is kept for the server, and a password that no other user knows. */
extern int server_port;
extern char server_password[33];

/* Writes a file for the server to read. */
void write_file(const char *name, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These run a shell command as the server's user. A missing program skips the test. */
void prepare_server(const char *command);
void start_server(const char *command, int stop_signal);

/* Runs a function as the server. It gets a socket that listens on the port. */
void fork_server(void (*serve)(int fd));

void run_checks(void);

#endif
