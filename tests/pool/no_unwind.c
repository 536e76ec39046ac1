#include "tests/pool/no_unwind.h"

#include <copool.h>

int ready_calls_without_unwind_tables(int count) {
    co_sem_t sem = {0};
    int error = 0;
    for (int i = 0; i < count && !error; i++) {
        co_sem_post(&sem, 1);
        error = co_sem_wait(&sem);
    }
    return error;
}
