/* The CQ and QP of a UD link: how deep they are, how they are created, and how the QP is
 * restarted after a failure. */
#ifndef RDMUD_VERBS_UD_QUEUES_H
#define RDMUD_VERBS_UD_QUEUES_H

#include "link/verbs/ud/state.h"

/* Creates the CQ and QP, as deep as the settings, the device and memlock allow, and moves the QP to
 * RTS. The QP is SRD if the device offers that, and otherwise UD. On failure fills `why_not`. Call
 * rdmud_ud_destroy_queues afterwards in either case. */
bool rdmud_ud_create_queues(rdmud_ud_t *ud, const rdmud_link_settings_t *settings, char *why_not);
void rdmud_ud_destroy_queues(rdmud_ud_t *ud);

/* Halves the queue depths. Returns false, with nothing changed, if they are already at their
 * minimum. */
bool rdmud_ud_shrink(rdmud_ud_t *ud);

/* Estimates how much memory the queues and buffers pin at the present depths. */
size_t rdmud_ud_footprint(const rdmud_ud_t *ud);

/* Shrinks the depths to this link's share of memlock. */
void rdmud_ud_fit_memlock(rdmud_ud_t *ud);

/* Returns the QP to service if a failure has stopped it. This may make every receive slot idle. */
void rdmud_ud_revive(rdmud_ud_t *ud);
/* The `arm` operation of link.h. */
int rdmud_ud_arm(rdmud_link_t *link);

#endif
