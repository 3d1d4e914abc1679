/* What is remembered of a peer even while it is idle, and the table that finds it by name. */
#ifndef RDMUD_PEER_H
#define RDMUD_PEER_H

#include "core/send/congestion.h"
#include "core/wire.h"

typedef struct rdmud_path_entry {
    rdmud_address_t address; /* its `mtu` is the path's */
    uint8_t rail;
    bool is_last_resort;
    uint8_t route_failures; /* in a row */
    uint8_t attempts_to_skip;
} rdmud_path_entry_t;

typedef struct rdmud_paths {
    uint8_t count;
    uint8_t subflow_count;
    rdmud_path_entry_t entries[];
} rdmud_paths_t;

/* A peer, or a further strand of one (see subflow.h), whose number is then part of its name. */
struct rdmud_peer {
    rdmud_name_t name;
    rdmud_peer_t *main;   /* itself, unless it is such a strand */
    rdmud_paths_t *paths; /* NULL for a strand, and if there is no choice */
    rdmud_peer_t *next_in_bucket;
    struct rdmud_flow *flow; /* NULL while idle */
    struct rdmud_rail *rail;
    void *user;
    rdmud_route_t route;
    rdmud_time_t data_at;   /* when data last came from it, or reached it; 0 if none has */
    rdmud_time_t rc_after;  /* we offer it no connection before this */
    rdmud_time_t review_at; /* when to ping a better path again */
    uint32_t key;           /* to put in packets for it */
    uint32_t next_seq;      /* of the next new packet for it */
    uint32_t acked;         /* the highest `ack` it has sent */
    uint32_t expected;      /* the lowest sequence number that has not come from it */
    uint32_t traffic;       /* packets either way that are not yet in `heat` */
    uint32_t heat;
    uint32_t heat_step; /* when `heat` was last cooled */
    rdmud_rtt_t rtt;
    rdmud_cwnd_t cwnd;
    uint16_t mtu;
    uint16_t credit;       /* the latest it granted */
    uint16_t census;       /* the last census of senders that counted it */
    uint8_t ack_demands;   /* during that census */
    uint8_t wire_flags;    /* RDMUD_FLAG_OWN_KEY while it is known only from its packets */
    uint8_t rc_failures;   /* attempts since a connection last closed in good order */
    uint8_t path;          /* its index, or RDMUD_UNKNOWN_PATH */
    uint8_t pongs;         /* a bit for each better path that answered the latest review */
    uint8_t earlier_pongs; /* and the one before */
    bool is_away;          /* from the path that it belongs on */
    bool has_incast;       /* as it last said */
    bool knows_mtu;
    bool is_narrowed; /* a connection would cut its packets by the ports' MTU, and lose them */
    bool has_used_rc;
    bool has_answered;
    bool has_left : 1; /* a process of another job that has finalized */
    bool always_answers : 1;
    bool reported_silent : 1;
    bool reported_unreachable : 1;
};
_Static_assert(sizeof(rdmud_peer_t) <= 168, "with malloc's, its buckets and the MTL's, 256 bytes");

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

/* Frees the peer. */
void rdmud_peer_table_remove(rdmud_peer_table_t *table, rdmud_peer_t *peer);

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

/* NULL if the peer has no such strand. */
static inline rdmud_peer_t *rdmud_peer_subflow(const rdmud_peer_table_t *table,
                                               const rdmud_peer_t *main, int index)
{
    return rdmud_peer_table_find(table, main->name | (rdmud_name_t) index << RDMUD_SUBFLOW_SHIFT);
}

/* Records that data has come from the peer, or that it has acknowledged some. */
static inline void rdmud_peer_note_data(rdmud_peer_t *peer, rdmud_time_t now)
{
    peer->data_at = now;
}

#endif
