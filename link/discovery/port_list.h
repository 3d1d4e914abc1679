/* The include and exclude lists. Entries are separated by commas or white space, and case is
 * ignored. */
#ifndef RDMUD_DISCOVERY_PORT_LIST_H
#define RDMUD_DISCOVERY_PORT_LIST_H

#include "link/port.h"

/* Everything by which an entry can name a port. What the port lacks is NULL. */
typedef struct rdmud_port_identity {
    const char *device;    /* "mlx5_0" */
    const char *port;      /* "mlx5_0:1", or the label of an address, such as "eth0:1" */
    const char *interface; /* "eth0" */
    const uint8_t *host;   /* its IP address, in the form of rdmud_address_t.host */
} rdmud_port_identity_t;

/* True if some entry names the port. `list` may be NULL; malformed entries name nothing. */
bool rdmud_port_list_names(const char *list, const rdmud_port_identity_t *identity);

/* True if the include list is empty or names the port, and the exclude list does not. */
bool rdmud_port_lists_select(const rdmud_link_settings_t *settings,
                             const rdmud_port_identity_t *identity);

#endif
