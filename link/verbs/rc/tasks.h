/* Runs the calls that can block, such as creating or modifying a QP, away from the data path. A
 * port runs one task at a time. That spares the tasks any locking, and the adapter's firmware
 * would take them in turn anyway. */
#ifndef RDMUD_VERBS_RC_TASKS_H
#define RDMUD_VERBS_RC_TASKS_H

#include "link/verbs/rc/state.h"

/* Queues a task for the endpoint, replacing any that it has waiting. If `task` is NULL, the waiting
 * one is only withdrawn. */
void rdmud_rc_assign(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, const rdmud_rc_task_t *task);

/* Finishes the running task if its work is done, and starts the next. Without threads it runs all
 * the waiting tasks. */
void rdmud_rc_advance(rdmud_rc_port_t *port);

/* Like rdmud_rc_advance, but first waits for the running task. Returns false if there was no
 * task. */
bool rdmud_rc_await_task(rdmud_rc_port_t *port);

#endif
