/* libco's mutex and its scope guard. C++. Coroutines and threads may share one in any mix. */
#ifndef CO_COMM_H
#define CO_COMM_H

#include "copool.h"

class clsCoMutex {
  public:
    clsCoMutex() : mutex_() {}
    clsCoMutex(const clsCoMutex &) = delete;
    clsCoMutex &operator=(const clsCoMutex &) = delete;

    /* Parks while another holds it. Not recursive. */
    void CoLock() {
        co_mutex_lock(&mutex_);
    }

    void CoUnLock() {
        co_mutex_unlock(&mutex_);
    }

  private:
    co_mutex_t mutex_;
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
