/* The calls of libco's inner header. Its struct layouts are not carried over. */
#ifndef CO_ROUTINE_INNER_H
#define CO_ROUTINE_INNER_H

#include "co_routine.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

void co_init_curr_thread_env(void);
stCoRoutineEnv_t *co_get_curr_thread_env(void);
void co_free(stCoRoutine_t *co);
void co_yield_env(stCoRoutineEnv_t *env);
stCoRoutine_t *GetCurrThreadCo(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
