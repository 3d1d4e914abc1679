#include "core/path.h"

#include "core/connection.h"
#include "core/recovery.h"

#include <errno.h>

/* Silence after which each step is allowed. A descheduled peer must start no search, and a crowded
 * queue, which also favours small packets, must not pass for a narrow path. */
#define SEARCH_AFTER (20 * RDMUD_MILLISECOND)
#define NARROW_AFTER RDMUD_SECOND
#define LAST_RESORT_AFTER (2 * RDMUD_SECOND)
#define REVIEW_PERIOD (250 * RDMUD_MILLISECOND)
#define FIRST_TRIAL_PERIOD RDMUD_MILLISECOND
#define TENDING_PERIOD (10 * RDMUD_MILLISECOND)

enum {
    SEARCH_BACKOFF = 8, /* from here on, two round trips fit between probes */
    ROUNDS_TO_MOVE = 3, /* in which another path carried a full packet, and ours none */
    ROUNDS_TO_NARROW = 8,
    REVIEW_ROUND = 0,
    TRIAL_PINGS = 8,
    ON_TRIAL = UINT8_MAX, /* as a strand's `earlier_pongs` */
    MAX_ROUTE_FAILURES = 7,
    SMALL_PING = sizeof(rdmud_header_t) + sizeof(rdmud_ping_t),
};

/* Datagrams that fit the usual frames: RoCE's sizes, Ethernet, tunnels and the least of IPv6. */
static const uint16_t usual_sizes[] = {4096, 2048, 1472, 1400, 1232, 1024, 512};

/* A path, ready to send on. */
typedef struct way {
    rdmud_rail_t *rail;
    rdmud_route_t route;
    uint16_t mtu;
    uint8_t path;
} way_t;

static way_t present_way(const rdmud_peer_t *peer)
{
    return (way_t){peer->rail, peer->route, peer->mtu, peer->path};
}

static int path_count(const rdmud_peer_t *peer)
{
    return NULL == peer->main->paths ? 0 : peer->main->paths->count;
}

/* Finding a route is costly, so one that failed is left alone for ever more attempts. */
static int find_way(rdmud_engine_t *engine, rdmud_path_entry_t *entry, int path, way_t *way)
{
    if (0 != entry->attempts_to_skip) {
        entry->attempts_to_skip--;
        return EHOSTUNREACH;
    }
    *way = (way_t){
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

static int way_of(rdmud_engine_t *engine, const rdmud_peer_t *peer, int path, way_t *way)
{
    if (path == peer->path) {
        *way = present_way(peer);
        return 0;
    }
    return path < path_count(peer) ? find_way(engine, &peer->main->paths->entries[path], path, way)
                                   : EHOSTUNREACH;
}

static bool has_way(rdmud_engine_t *engine, const rdmud_peer_t *peer, int path, way_t *way)
{
    return 0 == way_of(engine, peer, path, way);
}

/* Strand N belongs on path N. */
static void take_way(rdmud_peer_t *peer, const way_t *way)
{
    const rdmud_paths_t *paths = peer->main->paths;
    unsigned strand = rdmud_strand_of(peer->name);
    peer->rail = way->rail;
    peer->route = way->route;
    peer->mtu = way->mtu;
    peer->path = way->path;
    peer->knows_mtu = RDMUD_UNKNOWN_PATH != way->path;
    peer->is_away = NULL != paths && strand < paths->strand_count && strand != way->path;
    peer->pongs = peer->earlier_pongs = 0;
    peer->is_narrowed = false;
    way->rail->is_used = true;
}

void rdmud_path_follow(rdmud_peer_t *peer, rdmud_rail_t *rail, const rdmud_route_t *route)
{
    take_way(peer, &(way_t){rail, *route, RDMUD_MIN_MTU, RDMUD_UNKNOWN_PATH});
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
    way_t way;
    int error = EHOSTUNREACH;
    for (int i = 0; i < count && 0 != error && EINPROGRESS != error; i++) {
        if (NULL == peer->rail || peer->rail == &engine->rails[entries[i].rail]) {
            error = find_way(engine, &entries[i], i, &way);
        }
    }
    if (EINPROGRESS == error || (0 != error && NULL == peer->rail)) {
        return error;
    }
    /* Its packets may be cut to size already. */
    if (NULL != peer->rail && (0 != error || way.mtu < peer->mtu)) {
        way = present_way(peer);
    }
    if (count > 1 || 0 != way.path) {
        peer->paths = malloc(sizeof(rdmud_paths_t) + (size_t) count * sizeof(entries[0]));
        if (NULL == peer->paths) {
            return ENOMEM;
        }
        peer->paths->count = (uint8_t) count;
        peer->paths->strand_count = (uint8_t) RDMUD_MIN(RDMUD_MAX(contact->rail_count, 1), count);
        memcpy(peer->paths->entries, entries, (size_t) count * sizeof(entries[0]));
    }
    take_way(peer, &way);
    return 0;
}

uint16_t rdmud_path_safe_mtu(const rdmud_peer_t *peer)
{
    uint16_t mtu = peer->mtu;
    bool has_been_away = 0 != peer->main->review_at;
    for (int i = 0; i < path_count(peer); i++) {
        const rdmud_path_entry_t *entry = &peer->main->paths->entries[i];
        if (!entry->is_last_resort || has_been_away) {
            mtu = RDMUD_MIN(mtu, entry->address.mtu);
        }
    }
    return mtu;
}

void rdmud_rail_tend(rdmud_rail_t *rail, rdmud_time_t now)
{
    if (now - rail->tended_at < TENDING_PERIOD) {
        return;
    }
    rail->tended_at = now;
    for (; NULL != rail; rail = rail->connected) {
        if (NULL != rail->link->ops->tend) {
            rail->link->ops->tend(rail->link);
        }
    }
}

/* One that the link does not take is lost like any other. */
static void send_packet(rdmud_engine_t *engine, const way_t *way, const rdmud_header_t *header,
                        const rdmud_ping_t *ping, uint32_t size, rdmud_time_t now)
{
    static uint8_t padding[RDMUD_MAX_MTU];
    rdmud_datagram_t datagram = {
        .length = size,
        .piece_count = SMALL_PING == size ? 2 : 3,
        .pieces = {{header, sizeof(*header)}, {ping, sizeof(*ping)}, {padding, size - SMALL_PING}}};
    rdmud_link_t *link = way->rail->link;
    way->rail->active_at = now;
    if (0 != link->send_room && 1 == link->ops->send(link, &way->route, &datagram, 1)) {
        engine->counters.pings++;
    }
}

static void send_ping(rdmud_engine_t *engine, const rdmud_peer_t *peer, const way_t *way,
                      uint16_t size, uint8_t round, rdmud_time_t now)
{
    rdmud_header_t header = {.key = peer->key,
                             .sender = rdmud_name_on_strand(engine->config.name, peer->name),
                             .kind = RDMUD_PACKET_PING,
                             .flags = peer->wire_flags};
    rdmud_ping_t ping = {.size = size,
                         .mtu = way->mtu,
                         .path = way->path,
                         .round = round,
                         .must_follow = way->path == peer->path && 0 != path_count(peer)};
    send_packet(engine, way, &header, &ping, size, now);
}

/* What was sent the old way is sent again, unless that way still works. */
static void move(rdmud_engine_t *engine, rdmud_peer_t *peer, const way_t *way, bool must_resend,
                 rdmud_time_t now)
{
    rdmud_flow_t *flow = peer->flow;
    if (NULL != flow) {
        flow->has_oversized |= way->mtu < peer->mtu;
        flow->search = (rdmud_search_t){.round = flow->search.round};
        if (NULL != flow->connection) {
            (void) rdmud_connection_step(engine, flow->connection, RDMUD_ON_FAILED, now);
        }
        if (must_resend) {
            rdmud_recovery_restart(engine, flow, now);
        }
    }
    if (peer == peer->main && (way->path != peer->path || way->rail != peer->rail)) {
        engine->counters.path_changes++;
        (void) rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_MOVED);
    }
    peer->rc_failures = 0;
    take_way(peer, way);
}

static void lead(rdmud_engine_t *engine, rdmud_peer_t *peer, int path, bool must_resend,
                 rdmud_time_t now)
{
    way_t way;
    if (has_way(engine, peer, path, &way)) {
        move(engine, peer, &way, must_resend, now);
        send_ping(engine, peer, &way, SMALL_PING, REVIEW_ROUND, now);
    }
}

static void narrow(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    way_t way = present_way(peer);
    way.mtu = RDMUD_MAX(flow->search.widest, RDMUD_MIN_MTU);
    if (way.path < path_count(peer)) {
        peer->main->paths->entries[way.path].address.mtu = way.mtu;
    }
    move(engine, peer, &way, true, now);
    peer->knows_mtu = true;
    peer->is_narrowed = true;
    engine->counters.mtu_reductions++;
    (void) rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_NARROWED);
}

/* The best other path with that many answers, or -1. */
static int first_with(const rdmud_flow_t *flow, const uint8_t *answers, unsigned least)
{
    const rdmud_peer_t *peer = flow->peer;
    for (int i = 0; i < path_count(peer); i++) {
        if (i != peer->path && answers[i] >= least
            && (!peer->main->paths->entries[i].is_last_resort
                || flow->silence >= LAST_RESORT_AFTER)) {
            return i;
        }
    }
    return -1;
}

static bool act_on_answers(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    const rdmud_search_t *search = &flow->search;
    unsigned own_answers = search->small[peer->path];
    int better = first_with(flow, search->full, ROUNDS_TO_MOVE);
    if (better < 0 && own_answers < ROUNDS_TO_NARROW) {
        better = first_with(flow, search->small, ROUNDS_TO_NARROW + own_answers);
    }
    if (better >= 0) {
        lead(engine, peer, better, true, now);
        return better == peer->path;
    }
    if (own_answers >= ROUNDS_TO_NARROW && flow->silence >= NARROW_AFTER
        && peer->mtu > RDMUD_MIN_MTU) {
        narrow(engine, flow, now);
        return true;
    }
    return false;
}

void rdmud_path_search(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_search_t *search = &flow->search;
    bool is_due = flow->silence >= SEARCH_AFTER && flow->backoff >= SEARCH_BACKOFF;
    if (!is_due || 0 != search->full[peer->path]) {
        *search = (rdmud_search_t){.round = search->round};
    }
    if (!is_due || act_on_answers(engine, flow, now)) {
        return;
    }
    search->round = (uint8_t) (search->round % UINT8_MAX + 1);
    search->heard_small = search->heard_full = 0;
    for (int i = 0; i <= RDMUD_UNKNOWN_PATH; i++) {
        way_t way;
        if (has_way(engine, peer, i, &way)) {
            rdmud_rail_tend(way.rail, now);
            send_ping(engine, peer, &way, SMALL_PING, search->round, now);
        }
    }
}

/* A path must answer twice in a row, unless it is a new strand's. That is on trial, during which
 * `pongs` counts the pings. They come sooner, since the peer cannot answer before its link has
 * found the way back. */
static void begin_review(rdmud_peer_t *peer, bool is_strand, rdmud_time_t now)
{
    if (is_strand && (0 == peer->review_at || ON_TRIAL == peer->earlier_pongs)) {
        if (peer->pongs < TRIAL_PINGS) {
            peer->earlier_pongs = ON_TRIAL;
            peer->review_at = now + (FIRST_TRIAL_PERIOD << peer->pongs++);
            return;
        }
        peer->pongs = 0;
    }
    peer->earlier_pongs = peer->pongs;
    peer->pongs = 0;
    peer->review_at = now + REVIEW_PERIOD;
}

void rdmud_path_review(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    if (now < peer->review_at || engine->closing) {
        return;
    }
    int strand = (int) rdmud_strand_of(peer->name);
    int end = RDMUD_MIN(0 == strand ? peer->path : strand + 1, path_count(peer));
    bool has_pinged = false;
    bool is_pending = false;
    for (int i = strand; i < end; i++) {
        way_t way;
        int error = way_of(engine, peer, i, &way);
        is_pending |= EINPROGRESS == error;
        if (0 == error) {
            has_pinged = true;
            rdmud_rail_tend(way.rail, now);
            send_ping(engine, peer, &way, way.mtu, REVIEW_ROUND, now);
        }
    }
    if (has_pinged || !is_pending) {
        begin_review(peer, 0 != strand, now);
    }
}

static void follow(rdmud_engine_t *engine, rdmud_peer_t *peer, way_t way, const rdmud_ping_t *ping,
                   rdmud_time_t now)
{
    const rdmud_path_entry_t *entry =
        ping->path < path_count(peer) ? &peer->main->paths->entries[ping->path] : NULL;
    if (NULL != entry && way.rail == &engine->rails[entry->rail]) {
        way.path = ping->path;
        way.mtu = entry->address.mtu;
    }
    way.mtu = RDMUD_MAX(RDMUD_MIN(way.mtu, ping->mtu), RDMUD_MIN_MTU);
    bool is_there = way.rail == peer->rail
                    && ((RDMUD_UNKNOWN_PATH != way.path && way.path == peer->path)
                        || 0 == memcmp(&way.route, &peer->route, sizeof(way.route)));
    if (!is_there) {
        move(engine, peer, &way, NULL != peer->flow && 0 != peer->flow->backoff, now);
        peer->knows_mtu = true;
    }
}

void rdmud_path_take_ping(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_rail_t *rail,
                          const rdmud_arrival_t *arrival, const rdmud_header_t *header,
                          const rdmud_payload_t *payload, rdmud_time_t now)
{
    rdmud_ping_t ping;
    memcpy(&ping, payload->data, sizeof(ping));
    way_t way = {.rail = rail, .mtu = rail->link->address.mtu, .path = RDMUD_UNKNOWN_PATH};
    rdmud_rail_tend(rail, now);
    if (0 != rail->link->ops->route_back(rail->link, arrival, header->sender, &way.route)) {
        return;
    }
    if (NULL != peer && 0 != ping.must_follow) {
        follow(engine, peer, way, &ping, now);
    }
    const rdmud_peer_t *main =
        rdmud_peer_table_find(&engine->peers, rdmud_name_on_strand(header->sender, 0));
    rdmud_header_t answer = {.key = NULL == main ? engine->config.key : main->key,
                             .sender = rdmud_name_on_strand(engine->config.name, header->sender),
                             .kind = RDMUD_PACKET_PONG,
                             .flags = NULL == main ? RDMUD_FLAG_OWN_KEY : main->wire_flags};
    /* Both sides will take a path that passes its review, so that tests both directions. */
    uint32_t size =
        REVIEW_ROUND == ping.round ? (uint32_t) sizeof(*header) + payload->length : SMALL_PING;
    send_packet(engine, &way, &answer, &ping, RDMUD_MIN(size, rail->link->address.mtu), now);
}

static void count_once(uint8_t *answers, uint16_t *heard, unsigned path)
{
    answers[path] += 0 == (*heard >> path & 1) && UINT8_MAX != answers[path] ? 1 : 0;
    *heard |= (uint16_t) (1U << path);
}

/* Each round begins elsewhere, in case the link takes only a few. */
static void try_usual_sizes(rdmud_engine_t *engine, const rdmud_flow_t *flow, const way_t *way,
                            rdmud_time_t now)
{
    const size_t count = sizeof(usual_sizes) / sizeof(usual_sizes[0]);
    for (size_t i = 0; i < count; i++) {
        uint16_t size = usual_sizes[(flow->search.round + i) % count];
        if (size < way->mtu && size > flow->search.widest) {
            send_ping(engine, flow->peer, way, size, flow->search.round, now);
        }
    }
}

/* Large pings go only where a small one has just been answered, to spare a peer that is stopped. */
static void take_answer(rdmud_engine_t *engine, rdmud_flow_t *flow, const rdmud_ping_t *ping,
                        rdmud_time_t now)
{
    const rdmud_peer_t *peer = flow->peer;
    rdmud_search_t *search = &flow->search;
    way_t way;
    if (!has_way(engine, peer, ping->path, &way)) {
        return;
    }
    if (ping->size >= way.mtu) {
        count_once(search->full, &search->heard_full, way.path);
    } else if (SMALL_PING != ping->size) {
        search->widest = RDMUD_MAX(search->widest, way.path == peer->path ? ping->size : 0);
    } else if (ping->round == search->round && 0 == (search->heard_small >> way.path & 1)) {
        count_once(search->small, &search->heard_small, way.path);
        send_ping(engine, peer, &way, way.mtu, ping->round, now);
        if (way.path == peer->path && search->small[way.path] > 1) {
            try_usual_sizes(engine, flow, &way, now);
        }
    }
}

void rdmud_path_take_pong(rdmud_engine_t *engine, rdmud_peer_t *peer,
                          const rdmud_payload_t *payload, rdmud_time_t now)
{
    rdmud_ping_t ping;
    memcpy(&ping, payload->data, sizeof(ping));
    if (REVIEW_ROUND != ping.round) {
        if (NULL != peer->flow && 0 != peer->flow->silence) {
            take_answer(engine, peer->flow, &ping, now);
        }
    } else if (peer->is_away && SMALL_PING != ping.size && ping.path < path_count(peer)) {
        peer->pongs |= (uint8_t) (1U << ping.path);
        if (0 != (peer->earlier_pongs >> ping.path & 1) && ping.path != peer->path) {
            lead(engine, peer, ping.path, false, now);
        }
    }
}
