/* Chooses from the GID and P_Key tables of a verbs port. Calls no verb. */
#ifndef RDMUD_VERBS_CHOICE_H
#define RDMUD_VERBS_CHOICE_H

#include "link/address.h"

#include <net/if.h>

/* A GID table entry that is in use. */
typedef struct rdmud_gid {
    int index;
    rdmud_fabric_t fabric;
    uint8_t host[RDMUD_HOST_SIZE];
    uint8_t prefix_bits;         /* 0 if no interface of our namespace has the address */
    char interface[IF_NAMESIZE]; /* "" if it has none */
} rdmud_gid_t;

/* Given `port->name`, sets `selected`, `interface`, `gid_index` and the GID's share of `address`.
 * If no entry will do, sets `selected` and `why_not`. */
void rdmud_choose_gid(rdmud_port_t *port, const rdmud_gid_t *gids, int count,
                      const rdmud_link_settings_t *settings);

/* Sets `pkey_index` and `address.pkey`, or else `why_not`. `pkeys` is the whole table, in host
 * order. `wanted` names a partition, whatever its membership bit, or is RDMUD_AUTO. */
void rdmud_choose_pkey(rdmud_port_t *port, const uint16_t *pkeys, int count, int wanted);

/* True if rdmud_choose_pkey would prefer no later entry to this one. */
bool rdmud_pkey_is_ideal(uint16_t pkey, int wanted);

#endif
