/* Runs the calls that can block, such as creating or modifying a QP, away from the data path. A
 * port runs one task at a time. That spares the tasks any locking, and the adapter's firmware
 * would take them in turn anyway. */
#ifndef RDMUD_VERBS_RC_TASKS_H
#define RDMUD_VERBS_RC_TASKS_H

#include "link/verbs/rc/state.h"

/* Takes the place of any task that the end has waiting. NULL only withdraws that. */
void rdmud_rc_assign(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, const rdmud_rc_task_t *task);

/* Finishes the task whose work is done, and starts the next. Without threads it does them all. */
void rdmud_rc_advance(rdmud_rc_port_t *port);

/* The same, but first waits for the work under way. Returns false if there was no task. */
bool rdmud_rc_await_task(rdmud_rc_port_t *port);

#endif
