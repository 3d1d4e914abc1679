/* The growing list of ports that discovery fills. */
#ifndef RDMUD_DISCOVERY_PORT_TABLE_H
#define RDMUD_DISCOVERY_PORT_TABLE_H

#include "link/port.h"

typedef struct rdmud_port_table {
    rdmud_port_t *ports;
    int count;
    bool out_of_memory; /* some port could not be added */
} rdmud_port_table_t;

void rdmud_port_table_add(rdmud_port_table_t *table, const rdmud_port_t *port);

/* Puts the best port first. Equals keep their order. */
void rdmud_port_table_sort(rdmud_port_table_t *table);

static inline bool rdmud_port_is_usable(const rdmud_port_t *port)
{
    return '\0' == port->why_not[0];
}

/* Returns the datagram size to publish for a port that can carry `own` bytes. It is never below
 * RDMUD_MIN_MTU. */
uint16_t rdmud_port_limit_mtu(int own, const rdmud_link_settings_t *settings);

#endif
