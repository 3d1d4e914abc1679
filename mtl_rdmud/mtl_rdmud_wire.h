/* The MTL's messages, which are the same through the engine and through shared memory.
 * docs/protocol.md explains them. Each begins with a header, which may be unaligned, and some
 * continue with data. */
#ifndef MTL_RDMUD_WIRE_H
#define MTL_RDMUD_WIRE_H

#include "common_rdmud/runtime/transport.h"
#include "core/engine.h"
#include "mtl_rdmud/match.h"

typedef enum mtl_kind {
    MTL_EAGER = RDMUD_FIRST_MTL_TAG, /* an rdmud_envelope_t, then the whole message */
    MTL_RTS,                         /* an rdmud_envelope_t and an mtl_rts_t */
    MTL_CTS,                         /* an mtl_cts_t */
    MTL_CHUNK,                       /* an mtl_chunk_t, then data */
    MTL_PREFIX,                      /* an mtl_prefix_t, then data */
    MTL_DONE,                        /* a send's id: it is matched, and its data has been taken */
    MTL_DONE_WITHOUT_PREFIX,         /* the same, but its prefix was of no use */
    MTL_THROTTLE,                    /* the receiver's name: it wants an RTS for every message */
    MTL_RESUME,                      /* the receiver's name: it takes eager messages again */
} mtl_kind_t;

/* How the receiver can fetch the data. It may always ask for chunks with a CTS, unless the data is
 * inline. */
typedef enum mtl_access {
    MTL_ACCESS_CHUNKS,
    MTL_ACCESS_INLINE,      /* it follows the RTS */
    MTL_ACCESS_SINGLE_COPY, /* at `address` */
    MTL_ACCESS_GET,         /* at `address`, in the region that `key` names */
} mtl_access_t;

/* Request to send: the sender has a message ready. With MTL_ACCESS_GET a remote key follows for
 * each bit of `pinned`, so that the usual RTS is short enough to be sent inline. */
typedef struct mtl_rts {
    rdmud_name_t sender;
    uint64_t send_id;
    uint64_t length;
    uint64_t address;
    uint64_t key; /* this and `pinned` are those of the region's handle */
    uint32_t pinned;
    uint16_t access; /* an mtl_access_t */
    uint16_t prefix; /* if not 0, an MTL_PREFIX with this many bytes of data comes next */
} mtl_rts_t;

/* The first bytes of a send, which fill the round trip that its RTS takes. The receiver drops them
 * unless it has matched the RTS by then. */
typedef struct mtl_prefix {
    rdmud_name_t sender;
    uint64_t send_id;
} mtl_prefix_t;

/* Clear to send: the receiver asks for chunks that cover the first `length` bytes, which is not
 * 0. */
typedef struct mtl_cts {
    uint64_t send_id;
    uint64_t receive_id;
    uint64_t length;
} mtl_cts_t;

typedef struct mtl_chunk {
    uint64_t receive_id;
    uint64_t offset;
} mtl_chunk_t;

enum {
    MTL_LONGEST_HEADER =
        sizeof(rdmud_envelope_t) + sizeof(mtl_rts_t) + RDMUD_MAX_LINKS * sizeof(uint32_t)
};

#endif
