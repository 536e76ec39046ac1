/* hiredis and redis-server. A request pops its answer from a list that the gate fills. */
#include "tests/clients/client.h"

#include <hiredis.h>

void server_start(void) {
    write_file("redis.conf", "bind 127.0.0.1\nport %d\nrequirepass %s\nsave \"\"\n", server_port,
               server_password);
    start_server("redis-server ./redis.conf", SIGKILL);
}

static bool succeeded(redisReply *reply) {
    bool good = reply && reply->type != REDIS_REPLY_ERROR;
    freeReplyObject(reply);
    return good;
}

void *client_connect(void) {
    redisContext *redis = redisConnect("127.0.0.1", server_port);
    if (redis && !redis->err && succeeded(redisCommand(redis, "AUTH %s", server_password)))
        return redis;
    redisFree(redis);
    return NULL;
}

long client_ask(void *connection, int number) {
    redisReply *reply = redisCommand(connection, "BLPOP square:%d 0", number);
    if (!reply)
        return -1;
    require(reply->type == REDIS_REPLY_ARRAY && reply->elements == 2);
    long answer = strtol(reply->element[1]->str, NULL, 10);
    freeReplyObject(reply);
    return answer;
}

void client_close(void *connection) {
    redisFree(connection);
}

void gate_set(void *connection, bool open) {
    require(succeeded(redisCommand(connection, "FLUSHALL")));
    for (int i = 0; open && i < REQUESTS; i++)
        require(succeeded(redisCommand(connection, "RPUSH square:%d %d", i, i * i)));
}

long gate_waiting(void *connection) {
    static const char label[] = "\nblocked_clients:";
    redisReply *reply = redisCommand(connection, "INFO clients");
    const char *line = reply ? strstr(reply->str, label) : NULL;
    require(line);
    long count = strtol(line + strlen(label), NULL, 10);
    freeReplyObject(reply);
    return count;
}
