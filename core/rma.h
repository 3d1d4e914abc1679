/* One-sided access to a peer's memory: put, get and atomics, on every link.
 *
 * Put and get use the adapter where both sides' memory is pinned and a connection is open or the
 * link needs none, and messages otherwise. A large one waits a short while for a connection that is
 * being made. Atomics are always messages, carried out once by the target's processor. The target's
 * engine serves them in rdmud_engine_poll and rdmud_engine_flush, with no event. */
#ifndef RDMUD_RMA_H
#define RDMUD_RMA_H

#include "core/types.h"
#include "link/rc.h"

/* What a peer needs to reach a region. It is sent to the peer byte for byte. Links are numbered
 * in the order in which they were added to the engine. */
typedef struct rdmud_handle {
    uint64_t key;
    uint64_t pinned; /* a bit for each link whose entry in `remote_keys` is set */
    uint32_t remote_keys[RDMUD_MAX_LINKS];
} rdmud_handle_t;

/* Memory that peers may reach, or that an adapter may use on our behalf. The caller fills all but
 * `handle.key` and `replies`, and keeps the struct in place while it is exposed. */
typedef struct rdmud_region {
    rdmud_handle_t handle;
    uint32_t local_keys[RDMUD_MAX_LINKS];
    unsigned access; /* RDMUD_ACCESS_ bits */
    /* Only an adapter may touch the memory, as it lies on a GPU. Peers may at most read it. */
    bool is_on_device;
    void *base;
    size_t length;
    struct rdmud_reply *replies; /* replies that may still be resent from its memory */
} rdmud_region_t;

/* Sets `handle.key`. Returns false when out of memory. */
bool rdmud_region_expose(rdmud_engine_t *engine, rdmud_region_t *region);

/* After this the engine never touches the memory again. Returns false when out of memory; the
 * caller then makes progress and tries again. */
bool rdmud_region_withdraw(rdmud_engine_t *engine, rdmud_region_t *region);

/* Counts the peers' accesses by message to regions that allow atomics, as only a window does. */
uint32_t rdmud_engine_window_accesses(const rdmud_engine_t *engine);

typedef enum rdmud_rma_kind {
    RDMUD_RMA_PUT,
    RDMUD_RMA_GET,
    /* Atomics, on an aligned word of 4 or 8 bytes. Its old value goes to `local`, if given. */
    RDMUD_RMA_ADD,
    RDMUD_RMA_AND,
    RDMUD_RMA_OR,
    RDMUD_RMA_XOR,
    RDMUD_RMA_SWAP,
    RDMUD_RMA_COMPARE_SWAP,
} rdmud_rma_kind_t;

typedef enum rdmud_rma_status {
    RDMUD_RMA_DONE,
    RDMUD_RMA_DENIED,    /* the key, the range or the rights were wrong */
    RDMUD_RMA_ABANDONED, /* the peer has finished and left */
    /* A part of it would have gone by messages, but one side's region is on a device. Other parts
     * may have been carried out. */
    RDMUD_RMA_NEEDS_ADAPTER,
} rdmud_rma_status_t;

/* An operation. The engine uses the struct and the local memory until it returns them in
 * RDMUD_EVENT_RMA; by then a put's bytes are in the peer's memory. Operations are not ordered.
 * Each segment is checked on its own, so those of a denied operation that lie inside the region may
 * have been carried out. A put or get of no bytes needs no region. */
typedef struct rdmud_rma {
    rdmud_rma_kind_t kind;
    void *local;
    const rdmud_region_t *local_region; /* or NULL, which rules out the adapter */
    uint64_t remote;
    rdmud_handle_t handle;
    uint64_t length;
    uint64_t operand;
    uint64_t compare;
    bool is_announced; /* the target has called rdmud_rma_announce for these very bytes */
    uint16_t tag;      /* for rdmud_engine_next_tagged; it is not sent */

    /* The remaining fields belong to the engine. */
    rdmud_rma_status_t status;
    bool queued;
    uint32_t segments; /* how many of its segments are unfinished */
    uint64_t cursor;   /* bytes that have been given to segments */
    struct rdmud_rma *next;
} rdmud_rma_t;

/* Returns false, with nothing changed, only when out of memory. */
bool rdmud_rma_start(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_rma_t *rma,
                     rdmud_time_t now);

enum {
    RDMUD_LEAST_GATHER = 64 << 10 /* bytes; a shorter source is not pinned just to spare a copy */
};

/* Links on which memory is worth pinning, as a bit for each. */
typedef struct rdmud_pin_advice {
    uint32_t for_rdma;   /* a connection is open there, is being made, or is not needed */
    uint32_t for_gather; /* without one, the adapter could still send from where the data lies */
} rdmud_pin_advice_t;

/* Call this before pinning a region for a transfer with the peer. Its `length` may earn the peer a
 * connection. If peers may read the region, its bytes count towards the peer's heat. */
rdmud_pin_advice_t rdmud_rma_announce(rdmud_engine_t *engine, rdmud_peer_t *peer,
                                      const rdmud_region_t *region, rdmud_time_t now);

#endif
