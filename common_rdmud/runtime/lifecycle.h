/* The life of the transport: opening its ports, starting its contexts, connecting to peers and
 * closing. This module calls all the others, and only the components call it. */
#ifndef RDMUD_LIFECYCLE_H
#define RDMUD_LIFECYCLE_H

#include "common_rdmud/runtime/transport.h"

/* Reads the parameters, opens the ports and publishes their addresses, unless the other component
 * has done so. Returns false if rdmud has no port to offer. `named` says that the user listed rdmud
 * among the components to use. */
bool rdmud_transport_open(rdmud_role_t role, const rdmud_client_t *client, bool named);

/* Starts the engines if they are not running yet, so that packets from peers are received. */
void rdmud_transport_start(void);

/* Returns the context's peer for a process, or NULL if the process cannot be reached. It starts the
 * engines if necessary. */
rdmud_peer_t *rdmud_transport_connect(rdmud_context_t *context, const opal_proc_t *proc);

/* Tries once whether that would succeed, and explains nothing. The engines must be running. */
bool rdmud_transport_can_connect(rdmud_context_t *context, const opal_proc_t *proc);

/* Waits until what was sent has arrived, without calling a component, and then frees everything.
 * The exception is a component that closes before the engines have started: it leaves the ports
 * open for the other component. */
void rdmud_transport_close(rdmud_role_t role);

#endif
