/* Accepting messages from the engine's user, and finishing with them. */
#ifndef RDMUD_SEND_H
#define RDMUD_SEND_H

#include "core/state.h"

/* A send whose bytes the engine holds: one large message, or records that fill one packet. */
typedef struct rdmud_copy {
    rdmud_send_t send;
    uint32_t block_size;
    uint32_t capacity;     /* of `bytes`, for more records; 0 for a large message */
    rdmud_header_t header; /* here, so that records and header go out as one piece */
    uint8_t bytes[];
} rdmud_copy_t;

/* For a send that is neither queued nor in any span. */
static inline void rdmud_send_finish(rdmud_engine_t *engine, rdmud_send_t *send)
{
    engine->unfinished_sends--;
    if (send->copied) {
        rdmud_copy_t *copy = RDMUD_CONTAINER_OF(send, rdmud_copy_t, send);
        engine->copied_bytes -= copy->block_size;
        rdmud_pool_put(&engine->pool, copy, copy->block_size);
    } else {
        RDMUD_QUEUE_PUSH(&engine->sent, send);
    }
}

#endif
