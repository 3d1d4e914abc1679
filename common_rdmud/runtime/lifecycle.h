/* The life of the transport: opening its ports, starting its contexts, connecting to peers and
 * closing. This module calls all the others, and only the components call it. */
#ifndef RDMUD_LIFECYCLE_H
#define RDMUD_LIFECYCLE_H

#include "common_rdmud/runtime/transport.h"

/* Reads the parameters, opens the ports and publishes them, as far as the other component has not.
 * Returns false if rdmud has nothing to offer. `named`: the user listed rdmud among the components
 * to use. */
bool rdmud_transport_open(rdmud_role_t role, const rdmud_client_t *client, bool named);

/* Starts the engines, unless they run, so that peers are heard. */
void rdmud_transport_start(void);

/* The context's peer for a process, or NULL if it cannot be reached. Starts the engines. */
rdmud_peer_t *rdmud_transport_connect(rdmud_context_t *context, const opal_proc_t *proc);

/* Lets what was sent arrive, without calling a client, then frees everything. Only before the start
 * can one component close and leave the other its ports. */
void rdmud_transport_close(rdmud_role_t role);

#endif
