/* Decides how deep the queues of a port's connections are, how long their messages, and how many
 * connections the port can hold. */
#ifndef RDMUD_VERBS_RC_PLAN_H
#define RDMUD_VERBS_RC_PLAN_H

#include "link/verbs/rc/state.h"

/* Chooses the depths and `max_message` from the settings, the device's limits and memlock. */
void rdmud_rc_plan(rdmud_rc_port_t *port, const rdmud_link_settings_t *settings);

/* Changes the plan for a device that has refused the SRQ. */
void rdmud_rc_drop_srq(rdmud_rc_port_t *port);

/* Returns the size of CQ that the present plan needs. */
size_t rdmud_rc_completions_needed(const rdmud_rc_port_t *port);

/* Makes the queues shallower. Returns false, with nothing changed, if they are already at their
 * minimum. */
bool rdmud_rc_shrink(rdmud_rc_port_t *port);

/* Fits the plan to the device's largest CQ, and sets the limits that follow from it.
 * Returns false if not even one connection fits. */
bool rdmud_rc_fit(rdmud_rc_port_t *port);

#endif
