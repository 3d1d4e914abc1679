/* The record of an RC connection to one peer, and the questions that the data path asks of it.
 * lifecycle.h changes its state. */
#ifndef RDMUD_CONNECTION_H
#define RDMUD_CONNECTION_H

#include "core/flow.h"

typedef enum rdmud_connection_state {
    RDMUD_STATE_NONE,
    RDMUD_STATE_OPENING,   /* our QP is being created, and the peer knows nothing yet */
    RDMUD_STATE_OFFERED,   /* our offer is sent */
    RDMUD_STATE_ANSWERING, /* our QP is being created, and the peer's offer is known */
    RDMUD_STATE_JOINING,   /* both offers are known, and the link connects */
    RDMUD_STATE_AWAITED,   /* as JOINING, and the peer is ready */
    RDMUD_STATE_WAITING,   /* we are ready, and the peer is not */
    RDMUD_STATE_OPEN,      /* new packets and transfers use it */
    RDMUD_STATE_DRAINING,  /* it takes nothing new, and earlier work is finishing */
    RDMUD_STATE_FINISHING, /* as DRAINING, and the peer has sent CLOSE */
    RDMUD_STATE_CLOSING,   /* our CLOSE is sent, and the peer's is awaited */
    RDMUD_STATE_ABORTING,  /* our QP is being destroyed */
    RDMUD_STATE_YIELDING,  /* as ABORTING, and the peer has sent ABORT */
    RDMUD_STATE_ABORTED,   /* our ABORT is sent, and the peer's is awaited */
    RDMUD_STATE_COUNT,
} rdmud_connection_state_t;

enum {
    RDMUD_CONNECTION_NOTES = 4
};

typedef struct rdmud_connection {
    struct rdmud_connection *next; /* in the engine's list */
    rdmud_flow_t *flow;            /* it is not freed while the connection exists */
    rdmud_rail_t *rail;            /* the rail that has our QP, or had it */
    rdmud_route_t route;
    rdmud_connection_state_t state;
    bool has_qp;             /* our QP exists or is being created, and counts against rc_max */
    bool qp_lingers;         /* our QP has been closed, and is not gone yet */
    uint16_t mtu;            /* once it is open: the longest packet that both ports take */
    uint32_t transfers;      /* RDMA reads and writes that are unfinished */
    uint32_t end_seq;        /* while draining: it carried no packet from here on */
    rdmud_time_t changed_at; /* when the state last changed */
    uint32_t untold_packets; /* RDMA, in packets, that the peer has not been told of */
    rdmud_time_t told_at;
    /* These two belong to rma/origin: the bytes of large operations that have not waited for the
     * connection, and the time of the latest such segment. */
    uint64_t detoured_bytes;
    rdmud_time_t detoured_at;
    rdmud_offer_t local;
    rdmud_offer_t remote;
    /* Memory for the notes not yet sent, so that no step can fail for lack of it. */
    struct rdmud_copy *notes[RDMUD_CONNECTION_NOTES];
} rdmud_connection_t;

static inline rdmud_connection_t *rdmud_connection_if_open(const rdmud_flow_t *flow)
{
    rdmud_connection_t *connection = flow->connection;
    return NULL != connection && RDMUD_STATE_OPEN == connection->state ? connection : NULL;
}

/* Returns the connection that all of the flow's packets take, or NULL. Those that were cut for the
 * path must fit it too, although the peer's RC port need not be the port of the path. */
static inline const rdmud_connection_t *rdmud_connection_for_packets(const rdmud_flow_t *flow)
{
    const rdmud_connection_t *connection = rdmud_connection_if_open(flow);
    return NULL == connection || flow->shard.has_oversized || flow->peer->mtu > connection->mtu
               ? NULL
               : connection;
}

/* The rail that the flow's packets take. */
static inline rdmud_rail_t *rdmud_flow_rail(const rdmud_flow_t *flow)
{
    const rdmud_connection_t *connection = rdmud_connection_for_packets(flow);
    return NULL == connection ? flow->peer->rail : connection->rail;
}

/* The size at which new packets are cut. */
static inline uint32_t rdmud_flow_mtu(const rdmud_flow_t *flow)
{
    const rdmud_connection_t *connection = rdmud_connection_for_packets(flow);
    return NULL == connection ? flow->peer->mtu : connection->mtu;
}

static inline void rdmud_connection_note_use(rdmud_engine_t *engine, rdmud_peer_t *peer)
{
    if (RDMUD_UNLIKELY(!peer->main->has_used_rc)) {
        peer->main->has_used_rc = true;
        engine->counters.rc_peers++;
    }
}

#endif
