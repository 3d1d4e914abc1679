#include "core/peer.h"

#include <stdlib.h>

enum {
    FIRST_BITS = 4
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
        free(peer->paths);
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

void rdmud_peer_table_remove(rdmud_peer_table_t *table, rdmud_peer_t *peer)
{
    rdmud_peer_t **place = &table->buckets[rdmud_peer_bucket(table, peer->name)];
    while (peer != *place) {
        place = &(*place)->next_in_bucket;
    }
    *place = peer->next_in_bucket;
    table->count--;
    free(peer->paths);
    free(peer);
}

rdmud_name_t rdmud_peer_name(const rdmud_peer_t *peer)
{
    return peer->name;
}

void **rdmud_peer_user(rdmud_peer_t *peer)
{
    return &peer->user;
}
