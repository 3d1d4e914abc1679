/* What is remembered of a peer even while it is idle, and the table that finds it by name. */
#ifndef RDMUD_PEER_H
#define RDMUD_PEER_H

#include "core/send/congestion.h"
#include "core/wire.h"

typedef struct rdmud_path_entry {
    rdmud_address_t address; /* its `mtu` is the PMTU */
    uint8_t rail;
    bool is_last_resort;
    uint8_t route_failures; /* how often in a row the link has found no route */
    uint8_t attempts_to_skip;
} rdmud_path_entry_t;

typedef struct rdmud_paths {
    uint8_t count;
    uint8_t subflow_count;
    rdmud_path_entry_t entries[];
} rdmud_paths_t;

/* A peer, or one of its further subflows (see path/subflow.h), whose number is then part of its
 * name. The fields are sorted by size, since every idle peer pays for padding.
 *
 * path/contact sets the first values. After that, path/path owns the path and its MTU,
 * path/failover the reviews, send/span `next_seq`, send/recovery what acks tell, receive/reorder
 * `expected`, receive/ack the census, rc/heat the heat, and rc/promotion the hold-off. */
struct rdmud_peer {
    rdmud_name_t name;
    rdmud_peer_t *main;   /* itself, unless it is a further subflow */
    rdmud_paths_t *paths; /* NULL for a further subflow, and if there is no choice */
    rdmud_peer_t *next_in_bucket;
    struct rdmud_flow *flow; /* NULL while idle */
    struct rdmud_rail *rail;
    void *user;
    rdmud_route_t route;
    rdmud_time_t data_at;   /* when data last came from it, or reached it; 0 if none has */
    rdmud_time_t rc_after;  /* we offer it no connection before this */
    rdmud_time_t review_at; /* when to ping a better path again */
    uint32_t key;           /* goes in the packets that we send to it */
    uint32_t next_seq;      /* the sequence number of our next new packet */
    uint32_t acked;         /* the highest `ack` it has sent */
    uint32_t expected;      /* the lowest sequence number that has not come from it */
    uint32_t traffic;       /* packets either way that are not yet in `heat` */
    uint32_t heat;
    uint32_t heat_step; /* when `heat` last decayed */
    rdmud_rtt_t rtt;
    rdmud_cwnd_t cwnd;
    uint16_t mtu;
    uint16_t credit;       /* packets that it last allowed us to have in flight */
    uint16_t census;       /* the last census of senders that counted it */
    uint8_t ack_demands;   /* the acks that it has demanded during that census */
    uint8_t wire_flags;    /* RDMUD_FLAG_OWN_KEY while it is known only from its packets */
    uint8_t rc_failures;   /* attempts to connect since a connection last closed in good order */
    uint8_t path;          /* the index of its current path, or RDMUD_UNKNOWN_PATH */
    uint8_t pongs;         /* a bit for each better path that answered the latest review */
    uint8_t earlier_pongs; /* the same for the review before that */
    bool is_away;          /* it is not on the path that it belongs on */
    bool has_incast;       /* its latest header had RDMUD_FLAG_INCAST */
    bool knows_mtu;
    /* Its PMTU is below the ports' MTU. A connection would cut packets by the latter, and lose
     * them. */
    bool is_narrowed;
    bool has_used_rc;
    bool has_answered;
    bool has_left : 1; /* it has died, or belongs to another job and has sent FIN */
    bool is_lossy : 1; /* loss has used up its heat, and it has earned no connection since */
    bool always_answers : 1;
    bool reported_silent : 1;
    bool reported_unreachable : 1;
    bool reported_timeout : 1;
};
_Static_assert(sizeof(rdmud_peer_t) <= 168, "with malloc's, its buckets and the MTL's, 256 bytes");

typedef struct rdmud_peer_table {
    rdmud_peer_t **buckets;
    unsigned bits; /* there are 1 << bits buckets */
    size_t count;
} rdmud_peer_table_t;

/* Returns false when out of memory. */
bool rdmud_peer_table_init(rdmud_peer_table_t *table);

/* Frees the table and every peer in it. */
void rdmud_peer_table_destroy(rdmud_peer_table_t *table);

/* Adds a peer whose fields are zero except for its name, which must be new. Returns NULL when
 * out of memory. */
rdmud_peer_t *rdmud_peer_table_add(rdmud_peer_table_t *table, rdmud_name_t name);

/* Takes the peer out of the table and frees it. */
void rdmud_peer_table_remove(rdmud_peer_table_t *table, rdmud_peer_t *peer);

/* Returns the peer after `peer`, in no particular order. NULL gives the first peer, and the last
 * peer gives NULL. */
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

/* Returns NULL if the peer has no such subflow. Subflow 0 is the peer itself. */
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
