/* libcurl's easy interface: even numbers go over HTTP, and odd ones over HTTPS. */
#include "tests/clients/web.h"

#include <curl/curl.h>

void *client_connect(void) {
    return curl_easy_init();
}

long client_ask(void *connection, int number) {
    char url[64], *body = NULL;
    size_t size = 0;
    FILE *sink = open_memstream(&body, &size);
    (void)snprintf(url, sizeof url, "%s://127.0.0.1:%d/%d", number % 2 ? "https" : "http",
                   server_port, number);
    require(sink && !curl_easy_setopt(connection, CURLOPT_URL, url) &&
            !curl_easy_setopt(connection, CURLOPT_PROXY, "") &&
            !curl_easy_setopt(connection, CURLOPT_CAINFO, CERTIFICATE) &&
            !curl_easy_setopt(connection, CURLOPT_WRITEDATA, sink));
    CURLcode result = curl_easy_perform(connection);
    require(fclose(sink) == 0 && (result != CURLE_OK || size == BODY_SIZE));
    long answer = result == CURLE_OK ? strtol(body, NULL, 10) : -1;
    free(body);
    return answer;
}

void client_close(void *connection) {
    curl_easy_cleanup(connection);
}
