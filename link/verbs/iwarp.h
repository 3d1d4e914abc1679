/* iWARP has no UD, so an iWARP port is a UDP link on the device's network interface, with RC
 * connections added. */
#ifndef RDMUD_VERBS_IWARP_H
#define RDMUD_VERBS_IWARP_H

#include "link/port.h"

#include <ifaddrs.h>
#include <infiniband/verbs.h>

/* Completes a port of an iWARP device, of which the name and number are known. */
void rdmud_iwarp_locate(rdmud_port_t *port, struct ibv_context *context,
                        const struct ifaddrs *addresses, const rdmud_link_settings_t *settings);
rdmud_link_t *rdmud_iwarp_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                               char *why_not);

#endif
