/* libco's mutex and its scope guard. C++. Coroutines and threads may share one in any mix. */
#ifndef CO_COMM_H
#define CO_COMM_H

#include "co_routine.h"

/* As in <copool.h>, whose other names a libco program may be using for itself. */
struct co_mutex;
extern "C" __attribute__((visibility("default"))) void co_mutex_lock(struct co_mutex *mutex);
extern "C" __attribute__((visibility("default"))) void co_mutex_unlock(struct co_mutex *mutex);

class clsCoMutex {
  public:
    clsCoMutex() : mutex_() {}
    clsCoMutex(const clsCoMutex &) = delete;
    clsCoMutex &operator=(const clsCoMutex &) = delete;

    /* Parks while another holds it. Not recursive. */
    void CoLock() {
        co_mutex_lock(reinterpret_cast<co_mutex *>(mutex_));
    }

    void CoUnLock() {
        co_mutex_unlock(reinterpret_cast<co_mutex *>(mutex_));
    }

  private:
    uint64_t mutex_[4]; /* a co_mutex_t */
};

class clsSmartLock {
  public:
    clsSmartLock(clsCoMutex *mutex) : mutex_(mutex) {
        mutex_->CoLock();
    }

    /* Before C++17, `clsSmartLock lock = &mutex;` needs this. */
    clsSmartLock(clsSmartLock &&other) noexcept : mutex_(other.mutex_) {
        other.mutex_ = nullptr;
    }

    ~clsSmartLock() {
        if (mutex_)
            mutex_->CoUnLock();
    }

  private:
    clsCoMutex *mutex_;
};

#endif
