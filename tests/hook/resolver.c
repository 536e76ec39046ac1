/* Name look-ups, against a stub. */
#include "tests/hook/neighbours.h"
#include "tests/hook/stub_dns.h"

#include <arpa/inet.h>
#include <netdb.h>

SUITE(resolver);

static const struct addrinfo ipv4 = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};

static void start_stub(int delay_ms) {
    if (!stub_dns_start(delay_ms))
        cr_skip_test("this process may not have a network namespace");
}

static struct sockaddr_in address_of(intptr_t number) {
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons(80),
                                .sin_addr = {htonl(0x0a000000 + (uint32_t)number)}};
}

static void *resolve(void *number) {
    char name[32];
    (void)snprintf(name, sizeof name, "h%d.test", (int)as_number(number));
    struct addrinfo *list;
    require(getaddrinfo(name, "80", &ipv4, &list) == 0);
    struct sockaddr_in expected = address_of(as_number(number));
    cr_expect(!list->ai_next && memcmp(list->ai_addr, &expected, sizeof expected) == 0);
    freeaddrinfo(list);
    return NULL;
}

static void *resolve_many_beside_a_ticker(void *unused) {
    struct ticker ticker;
    ticker_start(&ticker);
    co_group_t *group = calloc(1, sizeof *group);
    for (int i = 0; i < 200; i++) {
        co_spawn_opts_t opts = {.group = group, .share_stack = i % 2};
        require(co_spawn(NULL, &opts, resolve, as_pointer(i + 100)) == 0);
    }
    wait_until(stub_dns_queries > 1 && ticker.ticks > 1);
    cr_expect_lt(stub_dns_queries, 200);
    expect_eq(co_group_wait(group), 0);
    free(group);
    ticker_stop(&ticker);
    return unused;
}

Test(resolver, two_hundred_slow_names_each_get_their_answer_while_the_worker_runs) {
    start_stub(300);
    run_as_task(resolve_many_beside_a_ticker, NULL);
    expect_eq(stub_dns_queries, 200);
    stub_dns_stop();
}

static void expect_host(const struct hostent *host, intptr_t number) {
    char name[32];
    (void)snprintf(name, sizeof name, "h%d.test", (int)number);
    struct in_addr address = address_of(number).sin_addr;
    require(host);
    cr_expect_str_eq(host->h_name, name);
    cr_expect(host->h_addrtype == AF_INET && host->h_length == 4 && !host->h_aliases[0]);
    cr_expect(memcmp(host->h_addr_list[0], &address, 4) == 0 && !host->h_addr_list[1]);
}

static void use_reentrant_calls(void) {
    struct in_addr address = address_of(7).sin_addr;
    struct hostent host;
    struct hostent *found;
    char buffer[8192];
    size_t size = sizeof buffer - 1;
    int why;
    expect_eq(gethostbyname_r("h7.test", &host, buffer + 1, size, &found, &why), 0);
    expect_host(found, 7);
    cr_expect(found == &host && host.h_name > buffer && host.h_name < buffer + size);
    expect_eq(gethostbyname2_r("h8.test", AF_INET, &host, buffer, size, &found, &why), 0);
    expect_host(found, 8);
    expect_eq(gethostbyaddr_r(&address, 4, AF_INET, &host, buffer, size, &found, &why), 0);
    expect_host(found, 7);
    expect_eq(gethostbyname_r("h7.test", &host, buffer, 16, &found, &why), ERANGE);
    cr_expect(!found && why == NETDB_INTERNAL && errno == ERANGE);
    expect_eq(gethostbyname_r("none.test", &host, buffer, size, &found, &why), 0);
    cr_expect(!found && why == HOST_NOT_FOUND);
}

static void use_static_calls(void) {
    struct in_addr address = address_of(300).sin_addr;
    expect_host(gethostbyname("h1.test"), 1);
    expect_host(gethostbyname(gethostbyname2("h2.test", AF_INET)->h_name), 2);
    expect_host(gethostbyaddr(&address, 4, AF_INET), 300);
    cr_expect(!gethostbyname("none.test") && h_errno == HOST_NOT_FOUND);
    cr_expect(!gethostbyname2("h1.test", AF_INET6) && h_errno == NO_DATA);
    cr_expect_str_eq(gethostbyname("10.0.0.1")->h_name, "10.0.0.1");
    char **list = gethostbyname("many.test")->h_addr_list;
    cr_expect(list[STUB_MANY - 1][3] == STUB_MANY - 1 && !list[STUB_MANY]);
}

static void *use_every_call(void *unused) {
    struct sockaddr_in in = address_of(5);
    struct sockaddr *address = (struct sockaddr *)&in;
    char host[64];
    char port[8];
    expect_eq(getnameinfo(address, sizeof in, host, 64, port, 8, NI_NUMERICSERV), 0);
    cr_expect(strcmp(host, "h5.test") == 0 && strcmp(port, "80") == 0);
    expect_eq(getnameinfo(address, sizeof in, host, 4, NULL, 0, 0), EAI_OVERFLOW);
    expect_eq(getnameinfo(address, 3, host, 64, NULL, 0, 0), EAI_FAMILY);
    struct addrinfo *list;
    expect_eq(getaddrinfo("none.test", NULL, NULL, &list), EAI_NONAME);
    expect_eq(getaddrinfo("h1.test", "no-such-service", &ipv4, &list), EAI_SERVICE);
    use_reentrant_calls();
    use_static_calls();
    return unused;
}

Test(resolver, every_call_answers_in_a_task_as_on_a_thread) {
    start_stub(0);
    use_every_call(NULL);
    run_as_task(use_every_call, NULL);
    stub_dns_stop();
}

static void *open_by_bad_names(void *unused) {
    static const struct {
        const char *address;
        int error;
    } cases[] = {
        {"none.test:0", -ENXIO},
        {"error0.test:0", -ENXIO},  /* a name with no address */
        {"error2.test:0", -EAGAIN}, /* SERVFAIL */
        {"error5.test:0", -EAGAIN}, /* REFUSED */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_eq(co_net_dial(cases[i].address), cases[i].error);
        expect_eq(co_net_listen(cases[i].address), cases[i].error);
    }
    return unused;
}

Test(resolver, dial_and_listen_tell_an_unknown_name_from_a_failing_server) {
    start_stub(0);
    open_by_bad_names(NULL);
    run_as_task(open_by_bad_names, NULL);
    stub_dns_stop();
}

static atomic_int answered;

static void *keep_answer(void *name) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int number = ((char *)name)[1] - '0';
    if (number > 2) /* the look-up then blocks the thread */
        pthread_mutex_lock(&mutex);
    struct hostent *host = gethostbyname(name);
    if (number > 2)
        pthread_mutex_unlock(&mutex);
    answered++;
    wait_until(answered == 4);
    expect_host(host, number);
    return NULL;
}

Test(resolver, gethostbyname_keeps_an_answer_for_each_coroutine) {
    start_stub(0);
    co_pool_t *pool = pool_of(1);
    char *names[] = {"h1.test", "h2.test", "h3.test", "h4.test"};
    co_task_t *tasks[4];
    for (int i = 0; i < 4; i++)
        tasks[i] = spawn_in(pool, keep_answer, names[i]);
    for (int i = 0; i < 4; i++)
        result_of(tasks[i]);
    co_pool_free(pool);
    stub_dns_stop();
}

static void *resolve_held_name(void *unused) {
    (void)unused;
    struct addrinfo *list;
    int status = getaddrinfo("held.h1.test", NULL, &ipv4, &list);
    if (status == 0)
        freeaddrinfo(list);
    return as_pointer(status == EAI_SYSTEM ? errno : status);
}

static void *give_up_on_each(void *unused) {
    co_set_deadline(co_now() + CO_MS(20));
    expect_eq(as_number(resolve_held_name(NULL)), ETIMEDOUT);
    co_set_deadline(co_now() + CO_MS(20));
    cr_expect(!gethostbyname("held.h1.test") && h_errno == NETDB_INTERNAL && errno == ETIMEDOUT);
    struct sockaddr_in in = address_of(5);
    char host[64];
    expect_eq(getnameinfo((struct sockaddr *)&in, sizeof in, host, 64, NULL, 0, 0), EAI_SYSTEM);
    expect_eq(errno, ETIMEDOUT);

    struct addrinfo *list; /* what needs no resolver still works */
    require(getaddrinfo("::1", "80", NULL, &list) == 0);
    freeaddrinfo(list);
    cr_expect_not_null(gethostbyname("10.0.0.1"));
    return unused;
}

Test(resolver, a_deadline_or_cancellation_abandons_a_look_up) {
    start_stub(0);
    int threads = thread_count();
    co_pool_t *pool = pool_of(1);
    co_task_t *task = spawn_in(pool, resolve_held_name, NULL);
    wait_until(stub_dns_queries == 1);
    co_cancel(task);
    expect_eq(result_of(task), ECANCELED);
    result_of(spawn_in(pool, give_up_on_each, NULL));
    co_pool_free(pool);
    stub_dns_release();
    wait_until(thread_count() <= threads + 1); /* the late answers are freed; a watchdog may stay */
    stub_dns_stop();
}

static void *resolve_in_both_ways(void *unused) {
    struct addrinfo *list;
    require(getaddrinfo(NULL, "80", &(struct addrinfo){.ai_flags = AI_ADDRCONFIG}, &list) == 0);
    freeaddrinfo(list);
    cr_expect_not_null(gethostbyname("10.0.0.1"));
    resolve(as_pointer(1));
    return unused;
}

Test(resolver, the_smallest_stack_will_do) {
    SKIP_IN("asan tsan", "their frames are larger");
    start_stub(0);
    co_pool_t *pool = pool_of(1);
    co_spawn_opts_t opts = {.pool = pool, .stack_size = 16384};
    result_of(spawn_with(opts, resolve_in_both_ways, NULL));
    co_pool_free(pool);
    stub_dns_stop();
}

Test(resolver, a_dead_resolver_leaves_half_the_threads_to_other_work) {
    setenv("COPOOL_BLOCKING_THREADS", "4", 1);
    start_stub(0);
    co_pool_t *pool = pool_of(1);
    co_task_t *tasks[6];
    for (int i = 0; i < 6; i++)
        tasks[i] = spawn_and_settle(pool, resolve_held_name, NULL);
    wait_until(stub_dns_queries >= 2);
    expect_eq(co_blocking(return_arg, NULL, NULL), 0);
    expect_eq(stub_dns_queries, 2);
    stub_dns_release();
    for (int i = 0; i < 6; i++)
        expect_eq(result_of(tasks[i]), 0);
    co_pool_free(pool);
    stub_dns_stop();
}

/* It is here for the private network, in which the kernel can be left one port to dial from. */
Test(resolver, a_dial_to_a_closed_port_never_connects_to_itself) {
    start_stub(0);
    FILE *range = fopen("/proc/sys/net/ipv4/ip_local_port_range", "w");
    bool narrowed = range && fputs("50000 50000", range) >= 0 && fclose(range) == 0;
    if (narrowed) {
        expect_eq(co_net_dial("127.0.0.1:50000"), -ECONNREFUSED);
        cr_expect_geq(co_net_listen("127.0.0.1:50000"), 0);
    }
    stub_dns_stop();
    if (!narrowed)
        cr_skip_test("the range of ports cannot be set here");
}
