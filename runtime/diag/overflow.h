/* Names the coroutine whose stack overflows, before SIGSEGV ends the process. */
#ifndef CP_RUNTIME_DIAG_OVERFLOW_H
#define CP_RUNTIME_DIAG_OVERFLOW_H

#include "runtime/env.h"

/* Installs the handler and gives the env's thread a stack for it, each unless the host has one. */
void cp_overflow_arm(struct cp_env *env);
/* Takes that stack back, and with the last env the handler. */
void cp_overflow_disarm(struct cp_env *env);

#endif
