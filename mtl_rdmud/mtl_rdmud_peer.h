/* The processes that the MTL talks to, each by one path: itself, shared memory or the network. */
#ifndef MTL_RDMUD_PEER_H
#define MTL_RDMUD_PEER_H

#include "common_rdmud/diagnostics/usage.h"
#include "link/shm/shm.h"
#include "mtl_rdmud/mtl_rdmud.h"
#include "workarounds/common/proc_slot.h"

#include "ompi/communicator/communicator.h"

typedef struct mtl_peer {
    mtl_context_t *context;
    rdmud_shm_peer_t *shm; /* if set, this is the path */
    rdmud_peer_t *network; /* or else this is; neither is set for this process itself */
    uint32_t eager_limit;
    uint8_t chunks_out;
    uint8_t prefix_pause; /* this many more large messages go without a prefix */
    bool throttles_us;
    bool is_throttled;
    struct mtl_peer *next_throttled; /* in a list while `is_throttled`, or while vacant */
    mtl_request_queue_t streams; /* sends whose CTS has come, and that have chunks left to send */
} mtl_peer_t;
_Static_assert(sizeof(mtl_peer_t) <= 56, "with the engine's share, 256 bytes for an idle peer");

/* The extra state of a peer on this host, which is reached through shared memory. */
typedef struct mtl_neighbour {
    rdmud_shm_peer_t shm;
    rdmud_name_t name;
    mtl_peer_t *peer;
    bool has_told_of_refusal;                     /* the log says why single copy is not used */
    bool is_blocked;                              /* its ring was full */
    struct mtl_neighbour *next;                   /* in a list while `is_blocked` */
    RDMUD_QUEUE(struct mtl_pending_send) backlog; /* for its ring */
} mtl_neighbour_t;

static inline mtl_neighbour_t *mtl_neighbour_of(const mtl_peer_t *peer)
{
    return RDMUD_CONTAINER_OF(peer->shm, mtl_neighbour_t, shm);
}

/* Frees them all, at finalize. */
void mtl_peers_discard(mtl_context_t *context);

/* Removes a process that has finalized from every context, unless a request still names it.
 * Takes the locks itself. */
bool mtl_peers_remove(const opal_proc_t *proc);

/* Removes the processes of other jobs whose rings have closed. A process that is reached only
 * through shared memory sends no FIN. */
void mtl_peers_remove_closed(void);

/* These find or add the peer. If it cannot be reached, the job ends. The first may release the
 * context's lock for a while. */
mtl_peer_t *mtl_peer_add(mtl_context_t *context, ompi_proc_t *proc);
mtl_peer_t *mtl_peer_named(mtl_context_t *context, rdmud_name_t name);

/* Like mtl_peer_add, for a process that may never send. It neither waits for a route nor ends the
 * job if there is none. */
void mtl_peer_add_if_reachable(mtl_context_t *context, ompi_proc_t *proc);

/* Returns NULL if the peer has not been added. This does not call Open MPI. */
mtl_peer_t *mtl_peer_find(mtl_context_t *context, rdmud_name_t name);

/* No peer has a lower `eager_limit` than this, if its parameters are the same as ours. */
size_t mtl_peers_least_eager_limit(void);

/* Returns the engine's peer, and connects it if the MTL has so far used only shared memory. `peer`
 * must not be this process itself. */
rdmud_peer_t *mtl_peer_network(mtl_peer_t *peer);

/* Returns the peer for a rank. An ompi_proc_t has one slot for the MTL, which caches the main
 * context's peer. The other contexts look theirs up by name. */
static inline mtl_peer_t *mtl_peer_of(mtl_context_t *context, ompi_communicator_t *comm, int rank)
{
    ompi_proc_t *proc = ompi_comm_peer_lookup(comm, rank);
    mtl_peer_t *peer = mtl_contexts == context ? *rdmud_proc_slot(proc) : NULL;
    return RDMUD_LIKELY(NULL != peer) ? peer : mtl_peer_add(context, proc);
}

static inline bool mtl_peer_is_self(const mtl_peer_t *peer)
{
    return NULL == peer->shm && NULL == peer->network;
}

/* This does not call rdmud_usage_note, because every send would then compute the arguments before
 * the test. */
static inline void mtl_note_usage(const mtl_peer_t *peer, rdmud_protocol_t protocol, size_t length)
{
    if (rdmud_usage_is_wanted()) {
        rdmud_usage_add(peer->context->base, NULL == peer->shm ? peer->network : NULL,
                        mtl_peer_is_self(peer), protocol, length);
    }
}

#endif
