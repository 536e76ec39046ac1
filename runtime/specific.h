/* Values that each coroutine keeps under a pthread key. */
#ifndef CP_RUNTIME_SPECIFIC_H
#define CP_RUNTIME_SPECIFIC_H

#include <pthread.h>

/* The key is being deleted: whoever gets its number next finds no values and no destructor. */
void cp_key_forget(pthread_key_t key);

#endif
