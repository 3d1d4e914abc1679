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

static RDMUD_IN_LINE void mtl_message_write(const mtl_message_t *message, uint8_t *place)
{
    memcpy(place, message->header.base, message->header.length);
    (void) mtl_data_read(&message->data, 0, place + message->header.length, message->data.length);
}

/* Copies the message into the peer's ring or into the engine, after which the MTL has no more to do
 * for it. Returns false if there is no room. */
static RDMUD_IN_LINE bool mtl_path_try(mtl_peer_t *peer, const mtl_message_t *message)
{
    size_t length = message->header.length + message->data.length;
    if (NULL != peer->shm) {
        uint8_t *place = NULL == mtl_neighbour_of(peer)->backlog.head
                             ? rdmud_shm_reserve(peer->shm, length)
                             : NULL;
        if (RDMUD_UNLIKELY(NULL == place)) {
            return false;
        }
        mtl_message_write(message, place);
        rdmud_shm_commit(peer->shm, length, message->kind);
        peer->context->base->tally.shm_bytes += length;
        return true;
    }
    rdmud_reservation_t reservation;
    if (RDMUD_UNLIKELY(!rdmud_reserve(&reservation, peer->context->base, peer->network,
                                      message->kind, length))) {
        return false;
    }
    mtl_message_write(message, reservation.bytes);
    rdmud_commit(&reservation);
    return true;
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

/* Tries again to send to the peers whose rings were full. */
void mtl_path_retry(mtl_context_t *context);

/* The engine has finished with a message. Takes the lock itself. */
void mtl_path_sent(rdmud_send_t *send);

/* Frees what still waits for the peer, at finalize. */
void mtl_path_discard(mtl_neighbour_t *neighbour);

#endif
