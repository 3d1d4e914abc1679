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

/* Does for iWARP what rdmud_link_open promises. It exists only in a build with librdmacm. */
rdmud_link_t *rdmud_iwarp_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                               char *why_not);

#endif
