// C++'s thread library among the tasks of one worker. A fault shows as a failed check or a hang.
#include <copool.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (std::fprintf(stderr, "%d: %s\n", __LINE__, #condition), std::abort()))

namespace {

void run_tasks(int count, void (*body)()) {
    co_pool_opts_t one_worker = {};
    one_worker.threads = 1;
    co_group_t group = {};
    co_spawn_opts_t opts = {};
    opts.group = &group;
    CHECK(co_pool_create(&opts.pool, &one_worker) == 0);
    auto call = [](void *fn) -> void * {
        (*static_cast<void (**)()>(fn))();
        return nullptr;
    };
    for (int i = 0; i < count; i++)
        CHECK(co_spawn(nullptr, &opts, call, &body) == 0);
    CHECK(co_group_wait(&group) == 0);
    co_pool_free(opts.pool);
}

bool sleep_parks() {
    bool ran = false;
    stCoRoutine_t *neighbour;
    auto note_turn = [](void *flag) -> void * {
        co_sched_yield();
        *static_cast<bool *>(flag) = true;
        return nullptr;
    };
    CHECK(co_create(&neighbour, nullptr, note_turn, &ran) == 0);
    co_resume(neighbour);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    co_release(neighbour);
    return ran;
}

std::mutex mutex;
std::condition_variable returned;
int connections = 2;
int queries;

void share_connections() {
    for (int i = 0; i < 10; i++) {
        std::unique_lock<std::mutex> lock(mutex);
        auto one_is_free = [] { return connections > 0; };
        if (i % 2)
            returned.wait(lock, one_is_free);
        else
            CHECK(returned.wait_for(lock, std::chrono::hours(1), one_is_free));
        connections--;
        lock.unlock();
        usleep(200);
        lock.lock();
        connections++;
        queries++;
        returned.notify_one();
    }
}

int attempts;

int fail_at_first() {
    CHECK(!sleep_parks());
    if (attempts++ == 0)
        throw std::runtime_error("first attempt");
    return attempts;
}

template <typename Body> void retry(Body body) {
    try {
        body();
    } catch (const std::runtime_error &) {
        CHECK(sleep_parks());
        body();
    }
    CHECK(attempts == 2 && sleep_parks());
}

void initialise_static() {
    retry([] {
        static int value = fail_at_first();
        CHECK(value == 2);
    });
}

void call_once() {
    static std::once_flag flag;
    retry([] { std::call_once(flag, fail_at_first); });
}

void join_thread() {
    static co_sem_t go;
    CHECK(co_go([](void *) -> void * { return co_sem_post(&go, 1), nullptr; }, nullptr) == 0);
    std::thread([] { co_sem_wait(&go); }).join();
}

} // namespace

int main() {
    alarm(100);
    run_tasks(5, share_connections);
    CHECK(queries == 50 && connections == 2);
    run_tasks(1, join_thread);
    run_tasks(3, initialise_static);
#ifndef __SANITIZE_THREAD__ // its own pthread_once hangs after an exception
    attempts = 0;
#else
    attempts = 1;
#endif
    run_tasks(3, call_once);
}
