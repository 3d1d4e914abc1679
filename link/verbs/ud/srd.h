/* The sending side of a datagram link whose QP is EFA's SRD in place of UD. It receives as UD does.
 *
 * An SRD request completes only when the peer's adapter has answered or ours has given up, so one
 * to a dead host lasts long. Send buffers therefore come from a free list and not from UD's ring,
 * which such a request would block. `retired` then only counts the requests that have ended. */
#ifndef RDMUD_VERBS_UD_SRD_H
#define RDMUD_VERBS_UD_SRD_H

#include "link/verbs/ud/state.h"

/* Call this once the send buffers are known. Returns false when out of memory. */
bool rdmud_srd_start(rdmud_ud_t *ud);

/* Returns a number below which every request has ended. */
uint64_t rdmud_srd_oldest_request(const rdmud_ud_t *ud);

/* The operations of the same names in link.h. */
int rdmud_srd_send(rdmud_link_t *link, const rdmud_route_t *route,
                   const rdmud_datagram_t *datagrams, int count);
int rdmud_srd_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals);
void rdmud_srd_release(rdmud_link_t *link, rdmud_arrival_t *arrival);

#endif
