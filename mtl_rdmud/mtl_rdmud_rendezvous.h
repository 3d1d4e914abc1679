/* The rendezvous protocol, for messages whose data waits at the sender until a receive has matched
 * them. The sender sends an RTS. The receiver either reads the data itself and answers MTL_DONE, or
 * answers with a CTS and is sent the data in chunks. */
#ifndef MTL_RDMUD_RENDEZVOUS_H
#define MTL_RDMUD_RENDEZVOUS_H

#include "mtl_rdmud/mtl_rdmud_peer.h"

/* Starts a send by sending its RTS. If `with_data`, the data goes along, and only the send's
 * completion waits for the match. */
void mtl_rendezvous_send_rts(mtl_peer_t *peer, rdmud_envelope_t envelope, mtl_request_t *send,
                             bool with_data);

/* Call this as an RTS arrives, before matching it. `body` is what follows the envelope. */
void mtl_rendezvous_await_prefix(mtl_context_t *context, mtl_data_t body);

/* Whether the data of an RTS can be fetched without asking Open MPI about its sender. `body` is
 * what follows the envelope. */
bool mtl_rendezvous_knows_sender(mtl_context_t *context, mtl_data_t body);

/* Fetches the data for a receive that has matched an RTS. `rest` is what followed the RTS. */
void mtl_rendezvous_fetch(mtl_request_t *receive, const mtl_rts_t *rts, mtl_data_t rest);

/* Acts on a get that has finished. */
void mtl_rendezvous_take_got(rdmud_rma_t *get);

/* Each acts on a message of its kind. */
void mtl_rendezvous_take_cts(mtl_context_t *context, mtl_data_t message);
void mtl_rendezvous_take_chunk(mtl_context_t *context, mtl_data_t message);
void mtl_rendezvous_take_prefix(mtl_context_t *context, mtl_data_t message);
void mtl_rendezvous_take_done(mtl_context_t *context, mtl_kind_t kind, mtl_data_t message);

#endif
