/* The data path of the UD link. The first five functions are the operations of the same names in
 * link.h, and the others are steps that SRD shares. */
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

/* Tries to get an AH for a route that has none. Returns -1 if it now has one, or else the number of
 * datagrams that count as taken. */
int rdmud_ud_send_unresolved(rdmud_ud_t *ud, const rdmud_route_t *route);

/* Records the loss of one datagram, and returns 1. */
int rdmud_ud_count_as_lost(rdmud_ud_t *ud, int error);

/* Handles completions of every kind, and returns how many arrivals it lent. */
int rdmud_ud_take_completions(rdmud_ud_t *ud, const struct ibv_wc *completions, int count,
                              rdmud_arrival_t **arrivals);

#endif
