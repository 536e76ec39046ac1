/* A caching HTTP gateway. It answers GET /PATH from Redis, or else from the origin, and keeps the
 * page for a minute. hiredis and libcurl are called in their ordinary blocking style: the hooks
 * park the task, and one deadline bounds all that they do for a request. It passes on the status
 * and a body of up to 1 MiB, and no headers.
 *
 *     gateway REDIS-ADDRESS ORIGIN-URL [ADDRESS [DEADLINE-MILLISECONDS]] */
#include "service.h"

#include <curl/curl.h>
#include <err.h>
#include <hiredis/hiredis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HEAD = 8192, MAX_PAGE = 1 << 20 };

static const char *redis_address, *origin;
static int64_t time_limit = CO_MS(2000);

struct page {
    char *bytes;
    size_t size;
};

static size_t append(char *bytes, size_t one, size_t size, void *arg) {
    struct page *page = arg;
    char *grown =
        page->size + size <= MAX_PAGE ? realloc(page->bytes, page->size + size + 1) : NULL;
    if (!grown)
        return 0;
    memcpy(grown + page->size, bytes, size);
    *page = (struct page){grown, page->size + size};
    return size * one;
}

/* Returns the origin's status, or 0 if there was no whole answer. */
static long fetch(const char *url, struct page *page) {
    long status = 0;
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, page);
    if (curl_easy_perform(curl) == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    return status;
}

/* Returns a status, or 0. Without Redis it still asks the origin. The connection is not kept: one
 * whose call a deadline has cut short could hand its late reply to the next request. */
static long look_up(const char *url, struct page *page, int64_t deadline) {
    int fd = dial(redis_address);
    redisContext *redis = fd < 0 ? NULL : redisConnectFd(fd);
    redisReply *cached = redis ? redisCommand(redis, "GET %s", url) : NULL;
    long status = 0;
    if (cached && cached->type == REDIS_REPLY_STRING) {
        status = append(cached->str, 1, cached->len, page) == cached->len ? 200 : 0;
    } else if (co_now() < deadline) {
        status = fetch(url, page);
        if (status == 200 && cached)
            freeReplyObject(redisCommand(redis, "SET %s %b EX 60", url, page->bytes, page->size));
    }
    freeReplyObject(cached);
    if (redis)
        redisFree(redis); /* which closes the fd */
    else if (fd >= 0)
        co_close(fd);
    return status;
}

/* Could the origin, once it has decoded the path, take it to lead out of ORIGIN-URL? */
static bool climbs(const char *path) {
    int size;
    char *plain = curl_easy_unescape(NULL, path, (int)strcspn(path, "?"), &size);
    bool found = !plain || memmem(plain, size, "/..", 3) || memmem(plain, size, "\\..", 3);
    curl_free(plain);
    return found;
}

/* Reads a request's head. Returns the origin's URL for it, to be freed, or NULL. */
static char *read_request(int fd) {
    char head[MAX_HEAD + 1] = "";
    for (size_t size = 0; !strstr(head, "\r\n\r\n") && !strstr(head, "\n\n");) {
        ssize_t got = size < MAX_HEAD ? co_read(fd, head + size, MAX_HEAD - size) : 0;
        if (got <= 0)
            return NULL;
        size += got;
    }
    if (strncmp(head, "GET /", 5) != 0)
        return NULL;
    char *path = head + 4, *url;
    path[strcspn(path, " \r\n")] = '\0';
    return climbs(path) || asprintf(&url, "%s%s", origin, path) < 0 ? NULL : url;
}

static void answer(int fd, void *arg) {
    (void)arg;
    int64_t deadline = co_now() + time_limit;
    co_set_deadline(deadline);
    if (co_net_wait_request(fd) < 0)
        return;
    struct page page = {0};
    char *url = read_request(fd);
    long status = url ? look_up(url, &page, deadline) : 400;
    if (!status) {
        status = co_now() >= deadline ? 504 : 502;
        page.size = 0;
    }

    co_set_deadline(co_now() + time_limit);
    char head[128];
    int size = snprintf(head, sizeof head,
                        "HTTP/1.1 %ld \r\nContent-Length: %zu\r\nConnection: close\r\n\r\n", status,
                        page.size);
    if (co_write(fd, head, size) == size && page.size)
        co_write(fd, page.bytes, page.size);
    free(page.bytes);
    free(url);
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 5)
        errx(2, "usage: gateway REDIS-ADDRESS ORIGIN-URL [ADDRESS [DEADLINE-MILLISECONDS]]");
    redis_address = argv[1];
    origin = argv[2];
    for (size_t size = strlen(origin); size && origin[size - 1] == '/';)
        argv[2][--size] = '\0';
    if (argc > 4)
        time_limit = parse_milliseconds(argv[4]);
    if (!co_hooks_live() || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        errx(1, "needs copool's hooks, and a working libcurl");
    run_service(argc > 3 ? argv[3] : "127.0.0.1:8080", answer, NULL);
    curl_global_cleanup();
    return 0;
}
