/* The verbs link: what port.c calls. Each function does what its namesake in port.h promises. */
#ifndef RDMUD_VERBS_H
#define RDMUD_VERBS_H

#include "link/port_table.h"

struct ibv_context;
struct ifaddrs;

void rdmud_verbs_find(const rdmud_link_settings_t *settings, rdmud_port_table_t *table,
                      char *why_none);
rdmud_link_t *rdmud_ud_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                            char *why_not);
bool rdmud_ud_start(rdmud_link_t *link, char *why_not);
void rdmud_ud_describe(const rdmud_link_t *link, char *text);

/* Completes a port of an iWARP device, of which the name and number are known. */
void rdmud_iwarp_locate(rdmud_port_t *port, struct ibv_context *context,
                        const struct ifaddrs *addresses, const rdmud_link_settings_t *settings);
rdmud_link_t *rdmud_iwarp_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                               char *why_not);

/* Appends the words for a link that has an `rc`. */
void rdmud_rc_describe(const rdmud_link_t *link, char *text);

#endif
