/* The MariaDB client and server. The gate is a named lock for each request. */
#include "tests/clients/client.h"

#include <mysql.h>

void server_start(void) {
    write_file("my.cnf",
               "[mysqld]\nbind-address = 127.0.0.1\nport = %d\nskip-name-resolve\n"
               "innodb-log-file-size = 4M\ninnodb-buffer-pool-size = 16M\n",
               server_port);
    write_file("user.sql", "GRANT ALL ON *.* TO test@'127.0.0.1' IDENTIFIED BY '%s';\n",
               server_password);
    prepare_server("mariadb-install-db --defaults-file=$PWD/my.cnf --datadir=$PWD/data "
                   "--skip-test-db --skip-name-resolve");
    start_server("mariadbd --defaults-file=$PWD/my.cnf --datadir=$PWD/data --socket=$PWD/socket "
                 "--init-file=$PWD/user.sql",
                 SIGKILL);
}

void *client_connect(void) {
    MYSQL *mysql = mysql_init(NULL);
    require(mysql);
    if (mysql_real_connect(mysql, "127.0.0.1", "test", server_password, NULL, (unsigned)server_port,
                           NULL, 0))
        return mysql;
    mysql_close(mysql);
    return NULL;
}

static long select_number(MYSQL *mysql, const char *query) {
    MYSQL_RES *result = mysql_query(mysql, query) ? NULL : mysql_store_result(mysql);
    if (!result)
        return -1;
    MYSQL_ROW row = mysql_fetch_row(result);
    long number = row && row[0] ? strtol(row[0], NULL, 10) : -1;
    mysql_free_result(result);
    return number;
}

long client_ask(void *connection, int number) {
    char query[128];
    (void)snprintf(query, sizeof query, "SELECT %d * %d * GET_LOCK('gate %d', 3600)", number,
                   number, number);
    return select_number(connection, query);
}

void client_close(void *connection) {
    mysql_close(connection);
}

/* A request that has taken its lock holds it until its connection closes. */
void gate_set(void *connection, bool open) {
    require(select_number(connection, "SELECT RELEASE_ALL_LOCKS()") >= 0);
    for (int i = 0; !open && i < REQUESTS; i++)
        require(client_ask(connection, i) == i * i);
}

long gate_waiting(void *connection) {
    return select_number(
        connection,
        "SELECT count(*) FROM information_schema.processlist WHERE state = 'User lock'");
}
