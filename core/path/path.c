#include "core/path/path.h"

#include "core/rail.h"

#include <errno.h>

enum {
    MAX_ROUTE_FAILURES = 7
};

/* Resolving a route is costly, so each failure in a row doubles the number of attempts that are
 * skipped. */
static int find_way(rdmud_engine_t *engine, rdmud_path_entry_t *entry, int path, rdmud_way_t *way)
{
    if (0 != entry->attempts_to_skip) {
        entry->attempts_to_skip--;
        return EHOSTUNREACH;
    }
    *way = (rdmud_way_t){
        .rail = &engine->rails[entry->rail], .mtu = entry->address.mtu, .path = (uint8_t) path};
    int error = way->rail->link->ops->route_to(way->rail->link, &entry->address, &way->route);
    if (EINPROGRESS == error) {
        return error;
    }
    entry->route_failures =
        0 == error ? 0 : (uint8_t) RDMUD_MIN(entry->route_failures + 1, MAX_ROUTE_FAILURES);
    entry->attempts_to_skip = (uint8_t) ((1 << entry->route_failures) - 1);
    return error;
}

int rdmud_way_of(rdmud_engine_t *engine, const rdmud_peer_t *peer, int path, rdmud_way_t *way)
{
    if (path == peer->path) {
        *way = rdmud_current_way(peer);
        return 0;
    }
    return path < rdmud_path_count(peer)
               ? find_way(engine, &peer->main->paths->entries[path], path, way)
               : EHOSTUNREACH;
}

/* Subflow N belongs on path N. */
void rdmud_path_take(rdmud_peer_t *peer, const rdmud_way_t *way)
{
    const rdmud_paths_t *paths = peer->main->paths;
    unsigned subflow = rdmud_subflow_of(peer->name);
    peer->rail = way->rail;
    peer->route = way->route;
    peer->mtu = way->mtu;
    peer->path = way->path;
    peer->knows_mtu = RDMUD_UNKNOWN_PATH != way->path;
    peer->is_away = NULL != paths && subflow < paths->subflow_count && subflow != way->path;
    peer->is_narrowed = false;
    rdmud_cwnd_forget_path(&peer->cwnd);
    way->rail->is_used = true;
}

void rdmud_path_follow(rdmud_peer_t *peer, rdmud_rail_t *rail, const rdmud_route_t *route)
{
    rdmud_path_take(peer, &(rdmud_way_t){rail, *route, RDMUD_MIN_MTU, RDMUD_UNKNOWN_PATH});
}

static bool list_paths(const rdmud_engine_t *engine, const rdmud_contact_t *contact,
                       rdmud_path_entry_t *entries)
{
    for (int i = 0; i < contact->path_count; i++) {
        const rdmud_candidate_t *path = &contact->paths[i];
        const rdmud_rail_t *rail = rdmud_rail_of(engine, path->link);
        if (NULL == rail || path->address.mtu < RDMUD_MIN_MTU) {
            return false;
        }
        entries[i] = (rdmud_path_entry_t){.address = path->address,
                                          .rail = (uint8_t) (rail - engine->rails),
                                          .is_last_resort = path->is_last_resort};
        entries[i].address.mtu = RDMUD_MIN(path->address.mtu, path->link->address.mtu);
    }
    return true;
}

int rdmud_path_choose(rdmud_engine_t *engine, rdmud_peer_t *peer, const rdmud_contact_t *contact)
{
    rdmud_path_entry_t entries[RDMUD_MAX_PATHS];
    int count = contact->path_count;
    if (count < 1 || count > RDMUD_MAX_PATHS || !list_paths(engine, contact, entries)) {
        return EINVAL;
    }
    rdmud_way_t way;
    int error = EHOSTUNREACH;
    for (int i = 0; i < count && 0 != error && EINPROGRESS != error; i++) {
        if (NULL == peer->rail || peer->rail == &engine->rails[entries[i].rail]) {
            error = find_way(engine, &entries[i], i, &way);
        }
    }
    if (EINPROGRESS == error || (0 != error && NULL == peer->rail)) {
        return error;
    }
    /* A stranger keeps its way if the new one has a smaller PMTU, since packets may have been
     * cut for it already. */
    if (NULL != peer->rail && (0 != error || way.mtu < peer->mtu)) {
        way = rdmud_current_way(peer);
    }
    if (count > 1 || 0 != way.path) {
        peer->paths = malloc(sizeof(rdmud_paths_t) + (size_t) count * sizeof(entries[0]));
        if (NULL == peer->paths) {
            return ENOMEM;
        }
        peer->paths->count = (uint8_t) count;
        peer->paths->subflow_count = (uint8_t) RDMUD_MIN(RDMUD_MAX(contact->rail_count, 1), count);
        memcpy(peer->paths->entries, entries, (size_t) count * sizeof(entries[0]));
    }
    rdmud_path_take(peer, &way);
    return 0;
}

uint16_t rdmud_path_safe_mtu(const rdmud_peer_t *peer)
{
    uint16_t mtu = peer->mtu;
    bool has_been_away = 0 != peer->main->review_at;
    for (int i = 0; i < rdmud_path_count(peer); i++) {
        const rdmud_path_entry_t *entry = &peer->main->paths->entries[i];
        if (!entry->is_last_resort || has_been_away) {
            mtu = RDMUD_MIN(mtu, entry->address.mtu);
        }
    }
    return mtu;
}

void rdmud_peer_learn_mtu(rdmud_peer_t *peer, uint64_t mtu)
{
    if (!peer->knows_mtu && mtu > peer->mtu) {
        peer->mtu = (uint16_t) RDMUD_MIN(mtu, peer->rail->link->address.mtu);
        peer->knows_mtu = true;
    }
}
