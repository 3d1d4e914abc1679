/* What is remembered of a peer even while it is idle, and the table that finds it by name. */
#ifndef RDMUD_PEER_H
#define RDMUD_PEER_H

#include "core/congestion.h"
#include "core/engine.h"

struct rdmud_peer {
    rdmud_name_t name;
    rdmud_peer_t *next_in_bucket;
    struct rdmud_flow *flow; /* NULL while idle */
    struct rdmud_rail *rail;
    rdmud_route_t route;
    rdmud_time_t data_at;  /* when data last came from it, or reached it; 0 if none has */
    rdmud_time_t rc_after; /* we offer it no connection before this */
    uint32_t key;          /* to put in packets for it */
    uint32_t next_seq;     /* of the next new packet for it */
    uint32_t acked;        /* the highest `ack` it has sent */
    uint32_t expected;     /* the lowest sequence number that has not come from it */
    uint32_t traffic;      /* packets either way that are not yet in `heat` */
    uint32_t heat;
    uint32_t heat_step; /* when `heat` was last cooled */
    rdmud_rtt_t rtt;
    rdmud_cwnd_t cwnd;
    uint16_t mtu;
    uint16_t credit;     /* the latest it granted */
    uint16_t census;     /* the last census of senders that counted it */
    uint8_t ack_demands; /* during that census */
    uint8_t wire_flags;  /* RDMUD_FLAG_OWN_KEY while it is known only from its packets */
    uint8_t rc_failures; /* attempts since a connection last closed in good order */
    bool has_used_rc;
    bool has_answered;
    bool always_answers;
    bool reported_silent;
    bool reported_unreachable;
};
_Static_assert(sizeof(rdmud_peer_t) <= 208, "with malloc's share and its buckets, 256 bytes");

typedef struct rdmud_peer_table {
    rdmud_peer_t **buckets;
    unsigned bits; /* there are 1 << bits buckets */
    size_t count;
} rdmud_peer_table_t;

/* Returns false when out of memory. */
bool rdmud_peer_table_init(rdmud_peer_table_t *table);

/* Frees the peers too. */
void rdmud_peer_table_destroy(rdmud_peer_table_t *table);

/* Adds a peer that is zero but for its name, which must be new. NULL when out of memory. */
rdmud_peer_t *rdmud_peer_table_add(rdmud_peer_table_t *table, rdmud_name_t name);

/* The peer after `peer` in no particular order: the first for NULL, and NULL after the last. */
rdmud_peer_t *rdmud_peer_table_next(const rdmud_peer_table_t *table, const rdmud_peer_t *peer);

static inline size_t rdmud_peer_bucket(const rdmud_peer_table_t *table, rdmud_name_t name)
{
    return name * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->bits);
}

static inline rdmud_peer_t *rdmud_peer_table_find(const rdmud_peer_table_t *table,
                                                  rdmud_name_t name)
{
    rdmud_peer_t *peer = table->buckets[rdmud_peer_bucket(table, name)];
    while (NULL != peer && name != peer->name) {
        peer = peer->next_in_bucket;
    }
    return peer;
}

/* Adds a peer that is known only from its packet. NULL if there is no route or no memory. */
rdmud_peer_t *rdmud_peer_add_stranger(rdmud_engine_t *engine, struct rdmud_rail *rail,
                                      const rdmud_arrival_t *arrival, rdmud_name_t name);

/* Takes such a peer's word, off the wire, for the size of packet that reaches it. */
void rdmud_peer_learn_mtu(rdmud_peer_t *peer, uint64_t mtu);

#endif
