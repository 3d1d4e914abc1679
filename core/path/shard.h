/* A packet keeps its sequence number and its bytes for life. If the PMTU shrinks meanwhile, or the
 * connection for which it was cut ends, the packet is split into shards, and the receiver
 * reassembles one such packet at a time. */
#ifndef RDMUD_SHARD_H
#define RDMUD_SHARD_H

#include "core/flow.h"
#include "core/receive/packet.h"

/* Works like a link's `send` on the peer's path, but the datagrams may exceed the PMTU. */
uint32_t rdmud_shards_send(rdmud_flow_t *flow, const rdmud_datagram_t *datagrams, uint32_t count);

/* Checks a shard that came off the wire. */
bool rdmud_shard_fits(const rdmud_payload_t *payload);

/* Adds a shard that has passed that check. Once its packet is complete, this returns true and
 * points `payload` at the packet's own payload. That has not been checked yet, and stays valid
 * until rdmud_shards_discard. */
bool rdmud_shards_add(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t seq,
                      rdmud_payload_t *payload);
void rdmud_shards_discard(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Clears `has_oversized` once no such packet is left, and frees a partial packet that has
 * arrived by other means. */
void rdmud_shards_tidy(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Call this before the peer's PMTU becomes `mtu`. */
static inline void rdmud_shards_note_pmtu(rdmud_flow_t *flow, uint16_t mtu)
{
    flow->shard.has_oversized |= mtu < flow->peer->mtu;
}

/* Call this when the flow's packets can no longer take its connection. */
static inline void rdmud_shards_expect(rdmud_flow_t *flow)
{
    flow->shard.has_oversized = true;
}

#endif
