/* The calls of libco's inner header. Its struct layouts are not carried over. */
#ifndef CO_ROUTINE_INNER_H
#define CO_ROUTINE_INNER_H

#include "co_routine.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** give this thread an env
 *
 * co_init_curr_thread_env makes the thread's epoll instance, timers, run queue and inbox, unless it
 * has them; a failure is logged. co_create, the co_env_ calls and the loop calls imply it. The env
 * is freed when the thread exits. co_get_curr_thread_env returns it, or NULL. */
void co_init_curr_thread_env(void);
stCoRoutineEnv_t *co_get_curr_thread_env(void);

/** other names for co_release, co_yield_ct and co_self
 *
 * libco's inner header has them, and each does the same as its twin. */
void co_free(stCoRoutine_t *co);
void co_yield_env(stCoRoutineEnv_t *env);
stCoRoutine_t *GetCurrThreadCo(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
