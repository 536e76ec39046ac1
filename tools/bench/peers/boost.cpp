// Boost.Context and Boost.Fiber.
#include "../common/bench.h"

#include <atomic>
#include <boost/context/detail/fcontext.hpp>
#include <boost/fiber/all.hpp>
#include <mutex>
#include <thread>
#include <vector>

namespace context = boost::context;
namespace fibers = boost::fibers;

constexpr size_t stack_size = size_t{64} * 1024;

// Boost's pooled_fixedsize_stack is not thread-safe, so: a free list for each thread, which spills
// to a shared one. There are no guard pages.
class StackPool {
    static inline thread_local std::vector<void *> local;
    static inline std::vector<void *> shared;
    static inline std::mutex lock;

    static void move(std::vector<void *> &from, std::vector<void *> &to) {
        std::lock_guard<std::mutex> guard(lock);
        for (int i = 0; i < 256 && !from.empty(); i++) {
            to.push_back(from.back());
            from.pop_back();
        }
    }

  public:
    static context::stack_context allocate() {
        if (local.empty())
            move(shared, local);
        if (local.empty())
            local.push_back(new char[stack_size]);
        context::stack_context stack;
        stack.size = stack_size;
        stack.sp = static_cast<char *>(local.back()) + stack_size;
        local.pop_back();
        return stack;
    }

    static void deallocate(context::stack_context &stack) {
        local.push_back(static_cast<char *>(stack.sp) - stack_size);
        if (local.size() > 2048)
            move(local, shared);
    }
};

template <class Fn> static fibers::fiber go(Fn fn, fibers::launch how = fibers::launch::post) {
    return fibers::fiber(how, std::allocator_arg, StackPool(), fn);
}

template <class Fn> static void run_fibers(long count, Fn fn) {
    std::vector<fibers::fiber> all;
    all.reserve(static_cast<size_t>(count));
    for (long i = 0; i < count; i++)
        all.push_back(go([=] { fn(i); }));
    for (auto &fiber : all)
        fiber.join();
}

// Runs fn(0) and fn(1), each on a pinned thread with the round-robin scheduler.
template <class Fn> static void time_on_two_threads(Fn fn) {
    int64_t start = begin();
    std::thread other([&] {
        pin(1);
        fn(1);
    });
    pin(0);
    fn(0);
    other.join();
    report_per_op(start);
}

static fibers::mutex gate_lock;
static fibers::condition_variable gate, never;

static void wait_on(fibers::condition_variable &condition) {
    std::unique_lock<fibers::mutex> lock(gate_lock);
    condition.wait(lock);
}

// Given two CPUs, two threads that steal work. An idle one spins, which is Boost's default.
static void use_every_cpu() {
    if (cpu_count() == 1)
        return;
    std::thread([] {
        pin(1);
        fibers::use_scheduling_algorithm<fibers::algo::work_stealing>(2);
        wait_on(never);
    }).detach();
    pin(0);
    fibers::use_scheduling_algorithm<fibers::algo::work_stealing>(2);
}

WORKLOAD(switch) {
    using namespace context::detail;
    fcontext_t other = make_fcontext(StackPool::allocate().sp, stack_size, [](transfer_t from) {
        for (;;)
            from = jump_fcontext(from.fctx, nullptr);
    });
    int64_t start = begin();
    for (long i = N; i > 0; i--)
        other = jump_fcontext(other, nullptr).fctx;
    report_per_op(start);
}

WORKLOAD(yield) {
    long yields = 0;
    int64_t start = begin();
    run_fibers(K, [&](long) {
        for (long i = N / K; i > 0; i--, yields++)
            boost::this_fiber::yield();
    });
    report_per_op(start);
    CHECK(yields == N);
}

WORKLOAD(spawn) {
    use_every_cpu();
    int64_t start = begin();
    for (long batch = N / K; batch > 0; batch--)
        run_fibers(K, [](long) {});
    report_per_op(start);
}

static void ping_pong(long side) {
    static fibers::unbuffered_channel<long> there;
    static fibers::unbuffered_channel<long> back;
    for (long i = 0; i < N; i++) {
        if (side) {
            back.push(there.value_pop());
        } else {
            there.push(i);
            CHECK(back.value_pop() == i);
        }
    }
}

WORKLOAD(chan) {
    int64_t start = begin();
    run_fibers(2, ping_pong);
    report_per_op(start);
}

WORKLOAD(chan_pinned) {
    time_on_two_threads(ping_pong);
}

WORKLOAD(mpmc) {
    fibers::buffered_channel<long> channel(1024);
    std::atomic<long> received{0};
    time_on_two_threads([&](long) {
        run_fibers(K, [&](long id) {
            long sum = 0;
            for (long i = 0, count = N / K; i < count; i++) {
                if (id & 1)
                    sum += channel.value_pop();
                else
                    channel.push(i);
            }
            received += sum;
        });
    });
    CHECK(received == K * sum_below(N / K));
}

WORKLOAD(mutex) {
    fibers::mutex mutex;
    long counter = 0;
    time_on_two_threads([&](long) {
        run_fibers(K / 2, [&](long) {
            for (long i = N / K; i > 0; i--) {
                std::lock_guard<fibers::mutex> guard(mutex);
                counter++;
            }
        });
    });
    CHECK(counter == N);
}

static fibers::buffered_channel<void (*)()> *inbox;

static void start_worker() {
    inbox = new fibers::buffered_channel<void (*)()>(65536);
    std::thread([] {
        pin(0);
        for (auto task : *inbox)
            go(task, fibers::launch::dispatch).detach();
    }).detach();
    pin(1);
}

static void post(void (*task)()) {
    inbox->push(task);
}

SUBMIT_WORKLOADS(start_worker, post)

static long skynet(long first, long size) {
    if (size == 1)
        return first;
    long parts[10];
    fibers::fiber children[10];
    for (int i = 0; i < 10; i++)
        children[i] = go([=, &parts] { parts[i] = skynet(first + i * (size / 10), size / 10); },
                         fibers::launch::dispatch);
    long sum = 0;
    for (int i = 0; i < 10; i++) {
        children[i].join();
        sum += parts[i];
    }
    return sum;
}

WORKLOAD(skynet) {
    use_every_cpu();
    int64_t start = begin();
    skynet_end(start, skynet(0, N));
}

static void sleeper() {
    wait_on(gate);
    timers_sleeper([](int ms) { boost::this_fiber::sleep_for(std::chrono::milliseconds(ms)); });
    wait_on(never);
}

static void park_all() {
    for (long i = 0; i < N; i++)
        go(sleeper, fibers::launch::dispatch).detach();
}

WORKLOAD(timers) {
    park_all();
    timers_begin();
    gate.notify_all();
    wait_on(never);
}

WORKLOAD(memory) {
    memory_begin();
    park_all();
    memory_end();
}
