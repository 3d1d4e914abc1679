/* Finds the ports of every verbs device, and reads their GID and P_Key tables. */
#ifndef RDMUD_VERBS_PORTS_H
#define RDMUD_VERBS_PORTS_H

#include "link/discovery/port_table.h"

/* Does for verbs what rdmud_ports_find promises, adding the ports to `table`. */
void rdmud_verbs_find(const rdmud_link_settings_t *settings, rdmud_port_table_t *table,
                      char *why_none);

#endif
