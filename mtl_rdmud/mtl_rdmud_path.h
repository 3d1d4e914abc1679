/* Sends the MTL's messages to another process, in order, through its ring or through the engine. A
 * message for which there is no room yet is queued. */
#ifndef MTL_RDMUD_PATH_H
#define MTL_RDMUD_PATH_H

#include "mtl_rdmud/mtl_rdmud_peer.h"

enum {
    MTL_LEAST_IN_PLACE = 32 << 10 /* bytes */
};

typedef struct mtl_message {
    mtl_kind_t kind;
    rdmud_piece_t header;
    mtl_data_t data;
} mtl_message_t;

/* Wakes a neighbour's helper for a message that keeps someone waiting. An eager message is already
 * at its receiver, and a wake-up would cost both sides more than the copy that remains. */
static inline void mtl_path_wake(const mtl_peer_t *neighbour, mtl_kind_t kind)
{
    if (MTL_EAGER != kind && MTL_DONE != kind) {
        rdmud_shm_wake(neighbour->shm);
    }
}

static RDMUD_IN_LINE bool mtl_path_try_ring(mtl_peer_t *peer, const mtl_message_t *message)
{
    const mtl_data_t *data = &message->data;
    size_t length = message->header.length + data->length;
    uint8_t *place =
        NULL == mtl_neighbour_of(peer)->backlog.head ? rdmud_shm_reserve(peer->shm, length) : NULL;
    if (RDMUD_UNLIKELY(NULL == place)) {
        return false;
    }
    memcpy(place, message->header.base, message->header.length);
    (void) mtl_data_read(data, 0, place + message->header.length, data->length);
    rdmud_shm_commit(peer->shm, length, message->kind);
    peer->context->base->tally.shm_bytes += length;
    mtl_path_wake(peer, message->kind);
    return true;
}

static RDMUD_IN_LINE bool mtl_path_try_engine(mtl_peer_t *peer, const mtl_message_t *message)
{
    const mtl_data_t *data = &message->data;
    rdmud_context_t *base = peer->context->base;
    if (RDMUD_UNLIKELY(NULL != data->convertor)) {
        return rdmud_send_packed(base, peer->network, message->kind, message->header,
                                 data->convertor, data->length);
    }
    return rdmud_send_copy(base, peer->network, message->kind, message->header,
                           (rdmud_piece_t){data->bytes, data->length});
}

/* Copies the message into the peer's ring or into the engine, after which the MTL has no more to do
 * for it. Returns false if there is no room. */
static RDMUD_IN_LINE bool mtl_path_try(mtl_peer_t *peer, const mtl_message_t *message)
{
    return NULL != peer->shm ? mtl_path_try_ring(peer, message)
                             : mtl_path_try_engine(peer, message);
}

/* Whether data is better sent from where it lies than copied. The send then completes only when it
 * is acknowledged, so it must have a request. */
static inline bool mtl_path_sends_in_place(const mtl_peer_t *peer, const mtl_data_t *data)
{
    return data->length >= MTL_LEAST_IN_PLACE && NULL == data->convertor && NULL == peer->shm;
}

/* Sends the message now or later. If a request is given, it does not finish before the message has
 * left. */
void mtl_path_send(mtl_peer_t *peer, const mtl_message_t *message, mtl_request_t *request);

/* Sends the first `wanted` bytes of a send as chunks, a few at a time, and then releases the
 * request. */
void mtl_path_stream(mtl_peer_t *peer, mtl_request_t *send);

/* Packs the first chunk of a send to another host while its RTS is under way, unless another send
 * has such a chunk. If no chunks are asked for after all, the second function must be called. */
void mtl_path_pack_ahead(mtl_request_t *send);
void mtl_path_drop_packed_ahead(const mtl_request_t *send);

/* Tries again to send to the peers whose rings were full. */
void mtl_path_retry(mtl_context_t *context);

/* The engine has finished with a message. The first needs no lock, and tells which one to take. */
mtl_context_t *mtl_path_context_of(const rdmud_send_t *send);
void mtl_path_sent(rdmud_send_t *send);

/* At finalize, these free what still waits for a peer, and the buffers that were kept for reuse. */
void mtl_path_discard(mtl_neighbour_t *neighbour);
void mtl_path_free_spares(mtl_context_t *context);

#endif
