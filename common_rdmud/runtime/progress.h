/* The program's side of the engine: sending and making progress, from any thread. */
#ifndef RDMUD_PROGRESS_H
#define RDMUD_PROGRESS_H

#include "common_rdmud/runtime/helper.h"
#include "common_rdmud/runtime/operation.h"
#include "common_rdmud/runtime/pollers.h"

struct opal_convertor_t;

/* Both return the number of events that they handled. The second is the BTL's callback for
 * opal_progress. */
int rdmud_context_progress(rdmud_context_t *context);
int rdmud_progress(void);

/* Makes sure that the program or the helper will come back to work that the MTL has left. */
void rdmud_context_expect_work(rdmud_context_t *context);

/* Sends a copy of a header and of the data that follows it, in the ordered lane. Either piece may
 * be empty. Returns false, with nothing sent, if the engine has no room for the copy. */
bool rdmud_send_copy(rdmud_context_t *context, rdmud_peer_t *peer, uint16_t tag,
                     rdmud_piece_t header, rdmud_piece_t data);

/* The same for `length` bytes of data that a convertor must pack. If the result is false, the
 * convertor has not moved. */
__attribute__((nonnull)) bool rdmud_send_packed(rdmud_context_t *context, rdmud_peer_t *peer,
                                                uint16_t tag, rdmud_piece_t header,
                                                struct opal_convertor_t *convertor, size_t length);

/* Sends a message from where it lies: calls rdmud_send_post under the context's lock. */
bool rdmud_post(rdmud_context_t *context, rdmud_peer_t *peer, rdmud_send_t *send);

/* Starts a put, a get or an atomic: calls rdmud_rma_start under the context's lock. */
bool rdmud_operate(rdmud_operation_t *operation);

#endif
