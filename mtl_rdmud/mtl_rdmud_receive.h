/* Receives and probes, and the messages that they are matched with. */
#ifndef MTL_RDMUD_RECEIVE_H
#define MTL_RDMUD_RECEIVE_H

#include "mtl_rdmud/mtl_rdmud.h"

#include "ompi/communicator/communicator.h"

/* Matches an MTL_EAGER or MTL_ANNOUNCE, or keeps a copy of it. `body` is what follows the envelope,
 * and `sender` is NULL unless it came over the network. */
void mtl_receive_arrival(mtl_context_t *context, mtl_kind_t kind, rdmud_envelope_t envelope,
                         mtl_data_t body, const rdmud_peer_t *sender);

/* Forgets all that is unmatched, at finalize. */
void mtl_receive_discard(mtl_context_t *context);

/* Adds the receiving functions to the module. */
void mtl_receive_offer(mca_mtl_base_module_t *module);

/* While `mtl_is_plain`: completes the oldest receive with an eager message, if that matches and
 * fits. Otherwise returns false, with nothing changed. */
bool mtl_receive_plainly(const uint8_t *message, size_t length);

/* Matches or posts a receive whose data, context and hold are set. Takes the lock itself. */
void mtl_receive_start(mtl_request_t *receive, rdmud_envelope_t pattern);

static inline rdmud_envelope_t mtl_pattern_of(const ompi_communicator_t *comm, int source, int tag)
{
    return (rdmud_envelope_t){.context = RDMUD_CONTEXT_OF(comm), .source = source, .tag = tag};
}

#endif
