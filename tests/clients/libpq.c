/* libpq and PostgreSQL. The gate is an advisory lock. */
#include "tests/clients/client.h"

#include <libpq-fe.h>

void server_start(void) {
    write_file("password", "%s\n", server_password);
    prepare_server("initdb --no-sync --auth=scram-sha-256 --pwfile=password -U test -D data");
    write_file("data/postgresql.auto.conf",
               "listen_addresses = '127.0.0.1'\nport = %d\nunix_socket_directories = ''\n"
               "max_connections = 100\nshared_buffers = 8MB\nfsync = off\n",
               server_port);
    start_server("postgres -D data", SIGQUIT);
}

void *client_connect(void) {
    char settings[256];
    (void)snprintf(settings, sizeof settings,
                   "host=127.0.0.1 hostaddr=127.0.0.1 port=%d user=test password=%s "
                   "dbname=postgres sslmode=prefer gssencmode=disable",
                   server_port, server_password);
    PGconn *connection = PQconnectdb(settings);
    if (PQstatus(connection) == CONNECTION_OK)
        return connection;
    PQfinish(connection);
    return NULL;
}

static long select_number(PGconn *connection, const char *query) {
    PGresult *result = PQexec(connection, query);
    bool good = PQresultStatus(result) == PGRES_TUPLES_OK;
    long number = good ? strtol(PQgetvalue(result, 0, 0), NULL, 10) : -1;
    PQclear(result);
    return number;
}

long client_ask(void *connection, int number) {
    char query[128];
    (void)snprintf(query, sizeof query, "SELECT %d * %d FROM pg_advisory_xact_lock_shared(1)",
                   number, number);
    return select_number(connection, query);
}

void client_close(void *connection) {
    PQfinish(connection);
}

void gate_set(void *connection, bool open) {
    require(select_number(connection, open ? "SELECT 1 FROM pg_advisory_unlock_all()"
                                           : "SELECT 1 FROM pg_advisory_lock(1)") == 1);
}

long gate_waiting(void *connection) {
    return select_number(connection, "SELECT count(*) FROM pg_locks WHERE NOT granted");
}
