/* A packet keeps its number and its bytes for life. If its path narrows meanwhile, it travels in
 * shards, and the receiver puts one such packet together at a time. */
#ifndef RDMUD_SHARD_H
#define RDMUD_SHARD_H

#include "core/flow.h"
#include "core/receive/packet.h"

/* As a link's `send`, on the peer's path, for datagrams that may be too large for it. */
uint32_t rdmud_shards_send(rdmud_flow_t *flow, const rdmud_datagram_t *datagrams, uint32_t count);

bool rdmud_shard_fits(const rdmud_payload_t *payload);

/* Adds a shard that fits. Once its packet is complete, returns true and makes `payload` the
 * packet's, unchecked, until rdmud_shards_discard. */
bool rdmud_shards_add(rdmud_engine_t *engine, rdmud_flow_t *flow, uint32_t seq,
                      rdmud_payload_t *payload);
void rdmud_shards_discard(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Clears `has_oversized` and `shards`, once they have served. */
void rdmud_shards_tidy(rdmud_engine_t *engine, rdmud_flow_t *flow);

/* Call this before the peer's PMTU becomes `mtu`. */
static inline void rdmud_shards_note_pmtu(rdmud_flow_t *flow, uint16_t mtu)
{
    flow->shard.has_oversized |= mtu < flow->peer->mtu;
}

#endif
