/* Connects QPs on InfiniBand and RoCE. Each side needs only the other's address, so it moves its
 * own QP to RTR and RTS without any exchange on the wire. */
#ifndef RDMUD_VERBS_RC_CM_DIRECT_H
#define RDMUD_VERBS_RC_CM_DIRECT_H

#include "link/verbs/rc/state.h"

extern const rdmud_rc_cm_t rdmud_rc_cm_direct;

#endif
