/* The life of an RC connection to one peer, as one state table.
 *
 * A connection carries the very packets that datagrams would, with their sequence numbers and
 * acks, so switching either way, or losing it, can neither lose, double nor reorder a message.
 *
 * The notes that set it up and take it down are reliable, ordered control messages. In one attempt
 * each side sends each note at most once, and the attempt lasts until a CLOSE, or else an ABORT,
 * has gone both ways. So no note outlives its attempt. An answer is itself an offer, so crossed
 * offers need no tie-break, and a refusal is an ABORT.
 *
 * The link may take its time to make or destroy our end. An ABORT says that the sender's is gone.
 */
#ifndef RDMUD_CONNECTION_H
#define RDMUD_CONNECTION_H

#include "core/inbox.h"

typedef enum rdmud_connection_state {
    RDMUD_STATE_NONE,
    RDMUD_STATE_OPENING,   /* our end is being made, and the peer knows nothing yet */
    RDMUD_STATE_OFFERED,   /* our offer is sent */
    RDMUD_STATE_ANSWERING, /* our end is being made, and the peer's offer is known */
    RDMUD_STATE_JOINING,   /* both offers are known, and the link connects */
    RDMUD_STATE_AWAITED,   /* the same, and the peer is ready */
    RDMUD_STATE_WAITING,   /* we are ready, and the peer is not */
    RDMUD_STATE_OPEN,      /* new packets and transfers use it */
    RDMUD_STATE_DRAINING,  /* they no longer do, and the earlier ones are finishing */
    RDMUD_STATE_FINISHING, /* the same, and the peer has closed */
    RDMUD_STATE_CLOSING,   /* our CLOSE is sent, and the peer's is awaited */
    RDMUD_STATE_ABORTING,  /* our end is being destroyed */
    RDMUD_STATE_YIELDING,  /* the same, and the peer has aborted */
    RDMUD_STATE_ABORTED,   /* our ABORT is sent, and the peer's is awaited */
    RDMUD_STATE_COUNT,
} rdmud_connection_state_t;

typedef enum rdmud_connection_event {
    RDMUD_ON_EARNED, /* by the peer's traffic */
    RDMUD_ON_RETIRE, /* for a busier peer, or because the engine closes */
    RDMUD_ON_GOT_OFFER,
    RDMUD_ON_GOT_READY,
    RDMUD_ON_GOT_CLOSE,
    RDMUD_ON_GOT_ABORT,
    RDMUD_ON_OPENED,
    RDMUD_ON_UP,
    RDMUD_ON_FAILED,
    RDMUD_ON_DRAINED,
    RDMUD_ON_DESTROYED,
    RDMUD_ON_COUNT,
} rdmud_connection_event_t;

enum {
    RDMUD_CONNECTION_NOTES = 4
};

typedef struct rdmud_connection {
    struct rdmud_connection *next; /* in the engine's list */
    rdmud_flow_t *flow;            /* which lasts while this does */
    rdmud_rail_t *rail;            /* that has our end, or had it */
    rdmud_route_t route;
    rdmud_connection_state_t state;
    bool has_end;            /* or it is being made; it holds one of rc_max places */
    bool end_lingers;        /* it has been closed, and is not gone yet */
    uint32_t transfers;      /* unfinished */
    uint32_t end_seq;        /* while draining: it carried no packet from here on */
    rdmud_time_t changed_at; /* when the state last did */
    uint32_t untold_packets; /* worth of transfers, which the peer cannot see */
    rdmud_time_t told_at;
    rdmud_offer_t local;
    rdmud_offer_t remote;
    /* Memory for the notes not yet sent, so that no step can fail for lack of it. */
    struct rdmud_copy *notes[RDMUD_CONNECTION_NOTES];
} rdmud_connection_t;

/* Applies one event, and those that follow from it. The connection may be gone afterwards.
 * Returns false, with nothing changed, if the event cannot happen in this state. */
bool rdmud_connection_step(rdmud_engine_t *engine, rdmud_connection_t *connection,
                           rdmud_connection_event_t event, rdmud_time_t now);

/* Starts an attempt, for a flow that has none, while there is a free place below rc_max. */
void rdmud_connection_offer(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

rdmud_verdict_t rdmud_connection_take_offer(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                            const rdmud_offer_t *offer, rdmud_time_t now);
rdmud_verdict_t rdmud_connection_take_note(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           rdmud_connection_event_t event, rdmud_time_t now);

/* Ends the attempt without a word, because the peer has left or the engine is destroyed. */
void rdmud_connection_forget(rdmud_engine_t *engine, rdmud_connection_t *connection);

/* Applies the links' events, and notices what has drained. Returns the number of events. */
int rdmud_connections_progress(rdmud_engine_t *engine, rdmud_time_t now);

void rdmud_connections_retire_all(rdmud_engine_t *engine, rdmud_time_t now);

/* Whether one is draining, or has transfers that are yet to be repeated. */
bool rdmud_connections_are_busy(const rdmud_engine_t *engine);

static inline bool rdmud_connections_have_events(const rdmud_engine_t *engine)
{
    for (const rdmud_rail_t *rail = engine->rails + engine->rail_count - 1; rail > engine->rails;
         rail--) {
        if (NULL != rail->rc && rail->rc->has_events) {
            return true;
        }
    }
    return false;
}

/* False if rdmud_connections_progress would do nothing. */
static inline bool rdmud_connections_have_work(const rdmud_engine_t *engine)
{
    return 0 != engine->draining_connections || rdmud_connections_have_events(engine);
}

static inline rdmud_connection_t *rdmud_connection_if_open(const rdmud_flow_t *flow)
{
    rdmud_connection_t *connection = flow->connection;
    return NULL != connection && RDMUD_STATE_OPEN == connection->state ? connection : NULL;
}

/* Packets must also fit the port at its other end, which need not be the path's. */
static inline const rdmud_connection_t *rdmud_connection_for_packets(const rdmud_flow_t *flow)
{
    const rdmud_connection_t *connection = rdmud_connection_if_open(flow);
    return NULL == connection || flow->has_oversized || flow->peer->mtu > connection->remote.mtu
               ? NULL
               : connection;
}

static inline void rdmud_connection_note_use(rdmud_engine_t *engine, rdmud_peer_t *peer)
{
    if (RDMUD_UNLIKELY(!peer->main->has_used_rc)) {
        peer->main->has_used_rc = true;
        engine->counters.rc_peers++;
    }
}

#endif
