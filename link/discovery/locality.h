/* Finds how near each port is to this process's cores. If HWLOC_XMLFILE is set, the topology in
 * that file is used in place of the host's. */
#ifndef RDMUD_DISCOVERY_LOCALITY_H
#define RDMUD_DISCOVERY_LOCALITY_H

#include "link/port.h"

/* Puts the nearer of otherwise equal ports first. */
void rdmud_locality_sort(rdmud_port_t *ports, int count);

/* Returns the port's NUMA node, or -1 if the host has only one or does not say. */
int rdmud_locality_node(const rdmud_port_t *port);

/* As rdmud_link_start, with an adapter's buffers on its NUMA node if that has room and the user
 * has set no memory policy. */
bool rdmud_link_start_nearby(rdmud_link_t *link, const rdmud_port_t *port,
                             char why_not[RDMUD_TEXT_SIZE]);

/* Frees the topology, which the functions above load when they first need it. */
void rdmud_locality_forget(void);

#endif
