/* Connects QPs on iWARP, through librdmacm. The side that leads sends a connection request to the
 * other's listener. The listener accepts at once, even before its own user has called `connect`,
 * because an active side that is kept waiting can be slow to close. iWARP requires the active
 * side to send first, so it sends a one-byte greeting, whose arrival brings the passive side up. */
#ifndef RDMUD_VERBS_RC_CM_IWARP_H
#define RDMUD_VERBS_RC_CM_IWARP_H

#include "link/verbs/rc/state.h"

extern const rdmud_rc_cm_t rdmud_rc_cm_iwarp;

#endif
