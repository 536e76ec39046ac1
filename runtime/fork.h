/* Keeps the runtime whole across fork. */
#ifndef CP_RUNTIME_FORK_H
#define CP_RUNTIME_FORK_H

/* Once, before any other part installs handlers: theirs may then rely on the runtime's. */
void cp_fork_install(void);

#endif
