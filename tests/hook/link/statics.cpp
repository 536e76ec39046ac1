// Threads race for a static whose first initialisation throws. It must be made exactly once.
#include <atomic>
#include <cstdio>
#include <thread>
#include <unistd.h>

static std::atomic<int> attempts, sum;

static int make() {
    usleep(20000);
    if (attempts++ == 0)
        throw 0;
    return 5;
}

static void use() {
    try {
        static int value = make();
        sum += value;
    } catch (int) {
        use();
    }
}

extern "C" int probe() {
    std::thread threads[] = {std::thread(use), std::thread(use), std::thread(use)};
    for (std::thread &thread : threads)
        thread.join();
    std::printf("%d %d\n", attempts.load(), sum.load());
    return 0;
}
