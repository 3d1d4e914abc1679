/* The life of a UD link: opening, starting, finding routes, following the device and closing.
 * These functions do for UD what their namesakes in port.h promise. */
#ifndef RDMUD_VERBS_UD_SETUP_H
#define RDMUD_VERBS_UD_SETUP_H

#include "link/port.h"

rdmud_link_t *rdmud_ud_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                            char *why_not);
bool rdmud_ud_start(rdmud_link_t *link, char *why_not);
void rdmud_ud_describe(const rdmud_link_t *link, char *text);

#endif
