// A program as libco's users write them, with all its headers and none of copool's.
#include "co_routine_specific.h"

#include "co_closure.h"
#include "co_comm.h"
#include "co_routine.h"
#include "co_routine_inner.h"
#include "coctx.h"

#include <queue>
#include <stdio.h>
#include <string>
#include <unistd.h>
#include <vector>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "%d: %s\n", __LINE__, #condition), abort()))

int co_accept(int fd, struct sockaddr *addr, socklen_t *len);

struct stRequest_t {
    int id;
    alignas(64) char note[8];
};

CO_ROUTINE_SPECIFIC(stRequest_t, request);
CO_ROUTINE_SPECIFIC(stRequest_t, reply)

static int set_early = request->id = 99;

struct stShop_t {
    stCoCond_t *stocked;
    std::queue<int> goods;
    clsCoMutex till;
    int takings, served;
};

// libco has no such name, so programs make their own.
static void co_sleep(int ms) {
    co_poll(co_get_epoll_ct(), NULL, 0, ms);
}

static void *customer(void *arg) {
    stShop_t *shop = (stShop_t *)arg;
    CHECK(request->id == 0 && (uintptr_t)request->note % 64 == 0);
    while (shop->goods.empty())
        co_cond_timedwait(shop->stocked, -1);
    int price = request->id = shop->goods.front();
    shop->goods.pop();

    clsSmartLock lock(&shop->till);
    int before = shop->takings;
    co_sleep(1);
    CHECK(request->id == price && reply->id == 0);
    shop->takings = before + price;
    shop->served++;
    return NULL;
}

static int until_served(void *arg) {
    return ((stShop_t *)arg)->served == 4 ? -1 : 0;
}

static void run_shop() {
    stShop_t shop;
    shop.stocked = co_cond_alloc();
    shop.takings = shop.served = 0;
    stCoRoutineAttr_t attr;
    CHECK(attr.stack_size == 128 * 1024 && !attr.share_stack);
    attr.share_stack = co_alloc_sharestack(1, 128 * 1024);
    struct stCoRoutine_t *customers[4];
    for (int i = 0; i < 4; i++) {
        CHECK(co_create(&customers[i], i % 2 ? &attr : NULL, customer, &shop) == 0);
        co_resume(customers[i]);
    }
    for (int price = 1; price <= 4; price++)
        shop.goods.push(price);
    co_cond_broadcast(shop.stocked);
    co_eventloop(co_get_epoll_ct(), until_served, &shop);
    CHECK(shop.takings == 10 && request->id == set_early);
    for (int i = 0; i < 4; i++)
        co_release(customers[i]);
    co_cond_free(shop.stocked);
    co_free_sharestack(attr.share_stack);
}

static void *run_closure(void *closure) {
    ((stCoClosure_t *)closure)->exec();
    return NULL;
}

static void run_closures() {
    int total = 0;
    std::vector<std::string> words;
    co_ref(ref, total, words);
    std::vector<stCoClosure_t *> closures;
    for (int i = 1; i <= 3; i++) {
        const std::string word(i, 'x');
        co_func(Add, ref, i, word) {
            ref.total += i;
            ref.words.push_back(word);
        }
        co_func_end;
        closures.push_back(new Add(ref, i, word));
    }
    for (size_t i = 0; i < closures.size(); i++) {
        stCoRoutine_t *co;
        CHECK(co_create(&co, NULL, run_closure, closures[i]) == 0);
        co_resume(co);
        co_free(co);
        delete closures[i];
    }
    CHECK(total == 6 && words.size() == 3 && words[2] == "xxx");

    int a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7;
    co_ref(seven, a, b, c, d, e, f, g);
    co_func(Sum, seven, a, b, c, d, e, f) {
        seven.g = a + b + c + d + e + f;
    }
    co_func_end;
    Sum sum(seven, a, b, c, d, e, f);
    a = 100;
    sum.exec();
    CHECK(g == 21 && seven.a == 100);
}

int main() {
    alarm(100);
    run_shop();
    run_closures();
}
