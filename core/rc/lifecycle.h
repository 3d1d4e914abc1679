/* The life of an RC connection to one peer, as one state table.
 *
 * Packets on a connection have the same sequence numbers and acks as datagrams, and are kept until
 * they are acknowledged. So neither switching to it or from it, nor losing it, can lose, duplicate
 * or reorder a message.
 *
 * It is set up and taken down by notes (OFFER, READY, CLOSE and ABORT), which are reliable,
 * ordered control messages. In one attempt each side sends each note at most once, and the
 * attempt lasts until a CLOSE, or else an ABORT, has gone both ways. So no note outlives its
 * attempt. The answer to an offer is itself an offer, so crossed offers need no tie-break, and a
 * refusal is an ABORT.
 *
 * The link may take its time to create or destroy our QP. An ABORT says that its sender's QP is
 * gone. */
#ifndef RDMUD_LIFECYCLE_H
#define RDMUD_LIFECYCLE_H

#include "core/rc/connection.h"
#include "core/receive/packet.h"

typedef enum rdmud_connection_event {
    RDMUD_ON_EARNED, /* the peer's traffic has earned it a connection */
    RDMUD_ON_RETIRE, /* it must make way for a busier peer, or the engine is closing */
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

/* Applies one event, and those that follow from it. The connection may be gone afterwards.
 * Returns false, with nothing changed, if the event cannot happen in this state. */
bool rdmud_connection_step(rdmud_engine_t *engine, rdmud_connection_t *connection,
                           rdmud_connection_event_t event, rdmud_time_t now);

/* Starts an attempt to connect. The flow must have none, and there must be fewer than `rc_max`
 * QPs. */
void rdmud_connection_offer(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

rdmud_verdict_t rdmud_connection_take_offer(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                            const rdmud_offer_t *offer, rdmud_time_t now);
rdmud_verdict_t rdmud_connection_take_note(rdmud_engine_t *engine, rdmud_flow_t *flow,
                                           rdmud_connection_event_t event, rdmud_time_t now);

/* Ends the attempt without sending a note, because the peer has left or the engine is being
 * destroyed. */
void rdmud_connection_forget(rdmud_engine_t *engine, rdmud_connection_t *connection);

/* Applies the links' events, and notices what has drained. Returns the number of events. */
int rdmud_connections_progress(rdmud_engine_t *engine, rdmud_time_t now);

void rdmud_connections_retire_all(rdmud_engine_t *engine, rdmud_time_t now);

/* Whether some connection is draining, or has transfers that are unfinished. */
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

/* Returns false if rdmud_connections_progress would do nothing. */
static inline bool rdmud_connections_have_work(const rdmud_engine_t *engine)
{
    return 0 != engine->draining_connections || rdmud_connections_have_events(engine);
}

#endif
