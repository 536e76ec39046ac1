/* Read sections, in which an env or a pool that was found stays valid. Never switch inside one. */
#ifndef CP_RUNTIME_RCU_H
#define CP_RUNTIME_RCU_H

void cp_rcu_enter(void);
void cp_rcu_leave(void);
/* Blocks the thread until every section that has begun is over. For rare paths only. */
void cp_rcu_synchronize(void);
void cp_rcu_after_fork(void);

#endif
