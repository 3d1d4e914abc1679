/* iWARP has no UD, so an iWARP port is a UDP link on the device's network interface, with RC
 * connections added. */
#ifndef RDMUD_VERBS_IWARP_H
#define RDMUD_VERBS_IWARP_H

#include "link/port.h"

#include <ifaddrs.h>
#include <infiniband/verbs.h>

/* Fills in a port of an iWARP device, given its name and number. */
void rdmud_iwarp_locate(rdmud_port_t *port, struct ibv_context *context,
                        const struct ifaddrs *addresses, const rdmud_link_settings_t *settings);

/* These do for iWARP what rdmud_link_open and rdmud_link_describe promise. They exist only in a
 * build with librdmacm. */
void rdmud_iwarp_describe(const rdmud_link_t *link, char *text);
rdmud_link_t *rdmud_iwarp_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                               char *why_not);

#endif
