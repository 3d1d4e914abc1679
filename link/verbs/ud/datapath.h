/* The data path of the UD link. All but the last of these functions are the operations of the
 * same names in link.h. */
#ifndef RDMUD_VERBS_UD_DATAPATH_H
#define RDMUD_VERBS_UD_DATAPATH_H

#include "link/verbs/ud/state.h"

int rdmud_ud_send(rdmud_link_t *link, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                  int count);
rdmud_send_one_t rdmud_ud_send_one;
int rdmud_ud_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals);
void rdmud_ud_release(rdmud_link_t *link, rdmud_arrival_t *arrival);
bool rdmud_ud_is_marked(const rdmud_link_t *link, const rdmud_arrival_t *arrival);

/* Posts the idle slots as one chain. Those that the device refuses stay idle. */
void rdmud_ud_repost(rdmud_ud_t *ud);

#endif
