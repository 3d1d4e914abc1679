#include "core/peer.h"

#include "core/connection.h"

#include <errno.h>

enum {
    FIRST_BITS = 4,
    FIRST_WINDOW = 64, /* packets: an eager message leaves without waiting for an ack */
};

bool rdmud_peer_table_init(rdmud_peer_table_t *table)
{
    *table = (rdmud_peer_table_t){.buckets = calloc(1 << FIRST_BITS, sizeof(rdmud_peer_t *)),
                                  .bits = FIRST_BITS};
    return NULL != table->buckets;
}

rdmud_peer_t *rdmud_peer_table_next(const rdmud_peer_table_t *table, const rdmud_peer_t *peer)
{
    if (NULL != peer && NULL != peer->next_in_bucket) {
        return peer->next_in_bucket;
    }
    size_t bucket = NULL == peer ? 0 : rdmud_peer_bucket(table, peer->name) + 1;
    for (; bucket < (size_t) 1 << table->bits; bucket++) {
        if (NULL != table->buckets[bucket]) {
            return table->buckets[bucket];
        }
    }
    return NULL;
}

void rdmud_peer_table_destroy(rdmud_peer_table_t *table)
{
    rdmud_peer_t *next = NULL;
    for (rdmud_peer_t *peer = rdmud_peer_table_next(table, NULL); NULL != peer; peer = next) {
        next = rdmud_peer_table_next(table, peer);
        free(peer);
    }
    free(table->buckets);
}

static void insert(rdmud_peer_table_t *table, rdmud_peer_t *peer)
{
    rdmud_peer_t **bucket = &table->buckets[rdmud_peer_bucket(table, peer->name)];
    peer->next_in_bucket = *bucket;
    *bucket = peer;
    table->count++;
}

/* Without memory to grow, the chains merely get longer. */
static void grow(rdmud_peer_table_t *table)
{
    rdmud_peer_table_t larger = {.buckets =
                                     calloc((size_t) 2 << table->bits, sizeof(rdmud_peer_t *)),
                                 .bits = table->bits + 1};
    if (NULL == larger.buckets) {
        return;
    }
    rdmud_peer_t *next = NULL;
    for (rdmud_peer_t *peer = rdmud_peer_table_next(table, NULL); NULL != peer; peer = next) {
        next = rdmud_peer_table_next(table, peer);
        insert(&larger, peer);
    }
    free(table->buckets);
    *table = larger;
}

rdmud_peer_t *rdmud_peer_table_add(rdmud_peer_table_t *table, rdmud_name_t name)
{
    rdmud_peer_t *peer = calloc(1, sizeof(*peer));
    if (NULL == peer) {
        return NULL;
    }
    if (table->count >= (size_t) 1 << table->bits) {
        grow(table);
    }
    peer->name = name;
    insert(table, peer);
    return peer;
}

static rdmud_peer_t *add_peer(rdmud_engine_t *engine, const rdmud_rail_t *rail, rdmud_name_t name)
{
    rdmud_peer_t *peer = rdmud_peer_table_add(&engine->peers, name);
    if (NULL == peer) {
        return NULL;
    }
    peer->next_seq = peer->acked = peer->expected = RDMUD_FIRST_SEQ;
    peer->cwnd.packets = (uint16_t) RDMUD_MIN(FIRST_WINDOW, engine->config.window);
    /* Until it says otherwise, assume that it has the room that we have. */
    peer->credit = (uint16_t) RDMUD_MIN(FIRST_WINDOW, rail->room);
    engine->counters.peers++;
    return peer;
}

rdmud_peer_t *rdmud_peer_add_stranger(rdmud_engine_t *engine, rdmud_rail_t *rail,
                                      const rdmud_arrival_t *arrival, rdmud_name_t name)
{
    rdmud_route_t route;
    if (0 != rail->link->ops->route_back(rail->link, arrival, name, &route)) {
        return NULL;
    }
    rdmud_peer_t *peer = add_peer(engine, rail, name);
    if (NULL != peer) {
        peer->rail = rail;
        peer->route = route;
        peer->mtu = RDMUD_MIN_MTU;
        peer->key = engine->config.key;
        peer->wire_flags = RDMUD_FLAG_OWN_KEY;
    }
    return peer;
}

void rdmud_peer_learn_mtu(rdmud_peer_t *peer, uint64_t mtu)
{
    if (0 != (peer->wire_flags & RDMUD_FLAG_OWN_KEY) && mtu > peer->mtu) {
        peer->mtu = (uint16_t) RDMUD_MIN(mtu, peer->rail->link->address.mtu);
    }
}

/* A stranger may have a connection on another link, and packets that are already cut to size. */
static void set_path(rdmud_peer_t *peer, rdmud_rail_t *rail, const rdmud_route_t *route,
                     uint16_t mtu)
{
    const rdmud_connection_t *connection = NULL == peer->flow ? NULL : peer->flow->connection;
    mtu = RDMUD_MIN(mtu, rail->link->address.mtu);
    if (NULL != connection && connection->has_end) {
        mtu = RDMUD_MIN(mtu, connection->rail->link->address.mtu);
    }
    if (mtu >= peer->mtu) {
        peer->rail = rail;
        peer->route = *route;
        peer->mtu = mtu;
    }
}

int rdmud_engine_connect(rdmud_engine_t *engine, const rdmud_contact_t *contact,
                         rdmud_peer_t **connected)
{
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, contact->name);
    if (NULL != peer && 0 == (peer->wire_flags & RDMUD_FLAG_OWN_KEY)) {
        *connected = peer;
        return 0;
    }

    rdmud_rail_t *rail = engine->rails;
    rdmud_rail_t *end = engine->rails + engine->rail_count;
    while (rail < end && contact->link != rail->link) {
        rail++;
    }
    if (rail == end || contact->address.mtu < RDMUD_MIN_MTU) {
        return EINVAL;
    }
    rdmud_route_t route;
    int error = rail->link->ops->route_to(rail->link, &contact->address, &route);
    if (0 != error) {
        return error;
    }
    if (NULL == peer && NULL == (peer = add_peer(engine, rail, contact->name))) {
        return ENOMEM;
    }
    set_path(peer, rail, &route, contact->address.mtu);
    peer->key = contact->key;
    peer->wire_flags = 0;
    peer->always_answers = contact->always_answers;
    *connected = peer;
    return 0;
}

rdmud_peer_t *rdmud_engine_find(const rdmud_engine_t *engine, rdmud_name_t name)
{
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, name);
    return NULL != peer && 0 == (peer->wire_flags & RDMUD_FLAG_OWN_KEY) ? peer : NULL;
}

rdmud_name_t rdmud_peer_name(const rdmud_peer_t *peer)
{
    return peer->name;
}

rdmud_link_t *rdmud_peer_link(const rdmud_peer_t *peer)
{
    return peer->rail->link;
}
