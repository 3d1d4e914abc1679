/* The connections of one port, presented as the link and the operations that rc.h describes. */
#ifndef RDMUD_VERBS_RC_PORT_H
#define RDMUD_VERBS_RC_PORT_H

#include "link/verbs/rc/state.h"

/* Sets `link->rc`, unless the settings or the device rule connections out. */
void rdmud_rc_attach(rdmud_link_t *link, const rdmud_device_t *device,
                     const rdmud_link_settings_t *settings, const rdmud_rc_cm_t *cm);

/* Appends the connections' "key=value" words to the description of a link that has an `rc`. */
void rdmud_rc_describe(const rdmud_link_t *link, char *text);

#endif
