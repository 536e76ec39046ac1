/* The thread that runs the watchdog and answers COPOOL_DUMP_SIGNAL. It lives while another thread
 * needs it: a worker, or with a dump signal any thread that has an env. */
#ifndef CP_RUNTIME_DIAG_MONITOR_H
#define CP_RUNTIME_DIAG_MONITOR_H

/* The calling thread is about to become a worker. Returns 0, or -errno: -EINVAL for a bad setting.
 */
int cp_monitor_enter(void);
/* Has the watchdog look at the workers, of which there is a new one. Safe in a signal handler. */
void cp_monitor_ring(void);
/* The calling thread no longer needs it; closing an env implies this. The last one joins it. */
void cp_monitor_leave(void);

#endif
