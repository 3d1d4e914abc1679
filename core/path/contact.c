#include "core/path/contact.h"

#include "core/path/path.h"

#include <errno.h>

static void begin_sequences(const rdmud_engine_t *engine, rdmud_peer_t *peer,
                            const rdmud_rail_t *rail)
{
    peer->next_seq = peer->acked = peer->expected = RDMUD_FIRST_SEQ;
    peer->cwnd.packets = (uint16_t) RDMUD_MIN(RDMUD_FIRST_CWND, engine->config.window);
    /* Until it says otherwise, assume that it has the room that we have. */
    peer->credit = (uint16_t) RDMUD_MIN(RDMUD_FIRST_CWND, rail->room);
}

/* Adds a copy of a peer that has its name and its path. */
static rdmud_peer_t *add_peer(rdmud_engine_t *engine, const rdmud_peer_t *draft)
{
    rdmud_peer_t *peer = rdmud_peer_table_add(&engine->peers, draft->name);
    if (NULL == peer) {
        rdmud_pool_note_shortage(&engine->pool);
        return NULL;
    }
    rdmud_peer_t *next = peer->next_in_bucket;
    *peer = *draft;
    peer->next_in_bucket = next;
    peer->main = peer;
    begin_sequences(engine, peer, peer->rail);
    engine->counters.peers++;
    return peer;
}

rdmud_peer_t *rdmud_peer_add_subflow(rdmud_engine_t *engine, rdmud_peer_t *main, int index)
{
    rdmud_peer_t *subflow = rdmud_peer_table_add(
        &engine->peers, main->name | (rdmud_name_t) index << RDMUD_SUBFLOW_SHIFT);
    if (NULL != subflow) {
        subflow->main = main;
        subflow->key = main->key;
        subflow->wire_flags = main->wire_flags;
        subflow->always_answers = main->always_answers;
        subflow->has_answered = true; /* only the main flow reports a failed first contact */
        begin_sequences(engine, subflow, main->rail);
    } else {
        rdmud_pool_note_shortage(&engine->pool);
    }
    return subflow;
}

rdmud_peer_t *rdmud_peer_add_stranger(rdmud_engine_t *engine, rdmud_rail_t *rail,
                                      const rdmud_arrival_t *arrival, rdmud_name_t name)
{
    rdmud_route_t route;
    if (NULL != rail->rc || 0 != rail->link->ops->route_back(rail->link, arrival, name, &route)) {
        return NULL;
    }
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, rdmud_name_on_subflow(name, 0));
    if (NULL == peer) {
        rdmud_peer_t draft = {.name = rdmud_name_on_subflow(name, 0),
                              .main = &draft,
                              .key = engine->config.key,
                              .wire_flags = RDMUD_FLAG_OWN_KEY};
        rdmud_path_follow(&draft, rail, &route);
        peer = add_peer(engine, &draft);
    }
    if (NULL != peer && name != peer->name) {
        peer = rdmud_peer_add_subflow(engine, peer, (int) rdmud_subflow_of(name));
        if (NULL != peer) {
            rdmud_path_follow(peer, rail, &route);
        }
    }
    return peer;
}

static void introduce(rdmud_peer_t *peer, const rdmud_contact_t *contact)
{
    peer->key = contact->key;
    peer->wire_flags = 0;
    peer->always_answers = contact->always_answers;
}

static int connect_new(rdmud_engine_t *engine, const rdmud_contact_t *contact,
                       rdmud_peer_t **connected)
{
    rdmud_peer_t draft = {.name = contact->name, .main = &draft};
    int error = rdmud_path_choose(engine, &draft, contact);
    if (0 != error) {
        return error;
    }
    introduce(&draft, contact);
    rdmud_peer_t *peer = add_peer(engine, &draft);
    if (NULL == peer) {
        free(draft.paths);
        return ENOMEM;
    }
    *connected = peer;
    return 0;
}

int rdmud_engine_connect(rdmud_engine_t *engine, const rdmud_contact_t *contact,
                         rdmud_peer_t **connected)
{
    if (0 != rdmud_subflow_of(contact->name)) {
        return ERANGE;
    }
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, contact->name);
    if (NULL == peer) {
        return connect_new(engine, contact, connected);
    }
    if (0 != (peer->wire_flags & RDMUD_FLAG_OWN_KEY)) {
        int error = rdmud_path_choose(engine, peer, contact);
        if (0 != error) {
            return error;
        }
        for (int index = 0; index < RDMUD_MAX_PATHS; index++) {
            rdmud_peer_t *subflow = rdmud_peer_subflow(&engine->peers, peer, index);
            if (NULL != subflow) {
                introduce(subflow, contact);
            }
        }
    }
    *connected = peer;
    return 0;
}

rdmud_peer_t *rdmud_engine_find(const rdmud_engine_t *engine, rdmud_name_t name)
{
    rdmud_peer_t *peer = rdmud_peer_table_find(&engine->peers, name);
    return NULL != peer && 0 == (peer->wire_flags & RDMUD_FLAG_OWN_KEY) ? peer : NULL;
}
