/* What `auto` means for the settings that depend on the site or the machine. */
#ifndef RDMUD_VERBS_DEFAULTS_H
#define RDMUD_VERBS_DEFAULTS_H

#include "link/port.h"

#include <infiniband/verbs.h>

/* On RoCE v2, the class that the administrator has set for the port, or else the usual one for
 * RDMA. Elsewhere it is 0. */
uint8_t rdmud_default_traffic_class(const struct ibv_device *device, const rdmud_port_t *port);

/* True on processors whose PCIe writes are known to be slower in strict order. */
bool rdmud_default_relaxed_ordering(void);

/* A completion vector that follows the calling thread's core, so that the ranks of a host are not
 * all woken through one interrupt. */
int rdmud_default_comp_vector(const struct ibv_context *context);

#endif
