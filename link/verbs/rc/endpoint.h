/* The life of a connection on this side: opening, connecting and closing. These functions are the
 * operations of the same names in rc.h. */
#ifndef RDMUD_VERBS_RC_ENDPOINT_H
#define RDMUD_VERBS_RC_ENDPOINT_H

#include "link/rc.h"

int rdmud_rc_open(rdmud_rc_t *rc, void *owner, rdmud_route_t *route, rdmud_rc_token_t *token);
int rdmud_rc_connect(rdmud_rc_t *rc, const rdmud_route_t *route, const rdmud_rc_token_t *token,
                     bool leads);
int rdmud_rc_close(rdmud_rc_t *rc, const rdmud_route_t *route);
void rdmud_rc_forget(rdmud_rc_t *rc, const rdmud_route_t *route);

#endif
