/* A connection is trusted: a packet on it starts no timer and reads no clock. Instead its flow is
 * looked at every few milliseconds for as long as traffic moves, much like a keepalive.
 *
 * The watch counts the packets towards the peer's heat, and sends an ack that has found no data to
 * carry it. If our own packets stay
 * unacknowledged, it starts the PTO, which then resends nothing but asks for an ack by datagram.
 * That finds a silent peer or a dead path as usual. If the peer answers and still lacks the
 * packets, the connection is stalled, most likely by a loss, and datagrams will do better. */
#ifndef RDMUD_WATCH_H
#define RDMUD_WATCH_H

#include "core/flow.h"

void rdmud_watch_start(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

/* Acts on the watch's timer. Returns false if the connection is stalled, and should be aborted. */
bool rdmud_watch_expire(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now);

static inline bool rdmud_watch_is_running(const rdmud_flow_t *flow)
{
    return RDMUD_NEVER != flow->watch.due_at;
}

/* Call this before a data packet is given to the connection, or taken from it. */
static inline void rdmud_watch_keep(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    if (RDMUD_UNLIKELY(!rdmud_watch_is_running(flow))) {
        rdmud_watch_start(engine, flow, now);
    }
}

#endif
