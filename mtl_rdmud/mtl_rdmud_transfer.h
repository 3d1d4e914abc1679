/* Registers a request's memory for a get, until the request completes. Only the program completes
 * requests, so the helper never has to give memory back to Open MPI's registration cache. */
#ifndef MTL_RDMUD_TRANSFER_H
#define MTL_RDMUD_TRANSFER_H

#include "common_rdmud/runtime/memory.h"
#include "common_rdmud/runtime/staging.h"
#include "mtl_rdmud/mtl_rdmud_peer.h"

typedef struct mtl_transfer {
    rdmud_memory_t memory;
    union {
        rdmud_operation_t get; /* the receiver's */
        rdmud_staged_t staged; /* begins with the get too */
    };
    mtl_request_t *request;
    const mtl_peer_t *peer;
    /* These two fields of the request are put back when it completes. */
    void (*completion_callback)(mca_mtl_request_t *request);
    struct mtl_transfer *earlier;
} mtl_transfer_t;

/* Registers the data of a send for its peer to read. */
mtl_transfer_t *mtl_transfer_for_send(mtl_request_t *send);

/* Registers the `wanted` bytes of a receive, unless mtl_transfer_prepare has done so. */
mtl_transfer_t *mtl_transfer_for_receive(mtl_request_t *receive);

/* Call this for a receive that is about to be posted. The helper must pin without the cache, and so
 * anew for each message. If it has lately done that for this buffer, this pins the buffer now. */
void mtl_transfer_prepare(mtl_request_t *receive);

#endif
