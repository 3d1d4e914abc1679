#include "core/path/failover.h"

#include "core/path/path.h"
#include "core/path/shard.h"
#include "core/rail.h"
#include "core/rc/lifecycle.h"
#include "core/rc/promotion.h"
#include "core/receive/inbox.h"
#include "core/send/recovery.h"

#include <errno.h>

/* The first three are the silence after which each step is allowed. A peer that was merely
 * descheduled must not start a search. A congested queue also favours small packets, and must
 * not be mistaken for a small PMTU. */
#define SEARCH_AFTER (20 * RDMUD_MILLISECOND)
#define NARROW_AFTER RDMUD_SECOND
#define LAST_RESORT_AFTER (2 * RDMUD_SECOND)
#define REVIEW_PERIOD (250 * RDMUD_MILLISECOND)
#define FIRST_TRIAL_PERIOD RDMUD_MILLISECOND

enum {
    SEARCH_BACKOFF = 8, /* from this back-off on, two round trips fit between probes */
    ROUNDS_TO_MOVE = 3, /* rounds in which another path carried a full ping, and ours none */
    ROUNDS_TO_NARROW = 8,
    REVIEW_ROUND = 0,
    TRIAL_PINGS = 8,
    ON_TRIAL = UINT8_MAX, /* a value of a subflow's `earlier_pongs` */
    SMALL_PING = sizeof(rdmud_header_t) + sizeof(rdmud_ping_t),
};

/* These datagrams fit the usual frames: RoCE's MTUs, Ethernet, tunnels and the minimum of IPv6. */
static const uint16_t usual_sizes[] = {4096, 2048, 1472, 1400, 1232, 1024, 512};

static bool has_way(rdmud_engine_t *engine, const rdmud_peer_t *peer, int path, rdmud_way_t *way)
{
    return 0 == rdmud_way_of(engine, peer, path, way);
}

/* Sends a ping or a pong. If the link does not take it, it counts as lost. */
static void send_packet(rdmud_engine_t *engine, const rdmud_way_t *way,
                        const rdmud_header_t *header, const rdmud_ping_t *ping, uint32_t size,
                        rdmud_time_t now)
{
    static uint8_t padding[RDMUD_MAX_MTU];
    rdmud_datagram_t datagram = {
        .length = size,
        .piece_count = SMALL_PING == size ? 2 : 3,
        .pieces = {{header, sizeof(*header)}, {ping, sizeof(*ping)}, {padding, size - SMALL_PING}}};
    rdmud_link_t *link = way->rail->link;
    rdmud_rail_note_activity(way->rail, now);
    if (0 != link->send_room && 1 == link->ops->send(link, &way->route, &datagram, 1)) {
        engine->counters.pings++;
    }
}

static void send_ping(rdmud_engine_t *engine, const rdmud_peer_t *peer, const rdmud_way_t *way,
                      uint16_t size, uint8_t round, rdmud_time_t now)
{
    rdmud_header_t header = {.key = peer->key,
                             .sender = rdmud_name_on_subflow(engine->config.name, peer->name),
                             .kind = RDMUD_PACKET_PING,
                             .flags = peer->wire_flags};
    rdmud_ping_t ping = {.size = size,
                         .mtu = way->mtu,
                         .path = way->path,
                         .round = round,
                         .must_follow = way->path == peer->path && 0 != rdmud_path_count(peer)};
    send_packet(engine, way, &header, &ping, size, now);
}

/* Moves the peer to another way, and aborts its connection. With `must_resend`, the packets in
 * flight are sent again. */
static void move(rdmud_engine_t *engine, rdmud_peer_t *peer, const rdmud_way_t *way,
                 bool must_resend, rdmud_time_t now)
{
    rdmud_flow_t *flow = peer->flow;
    if (NULL != flow) {
        rdmud_shards_note_pmtu(flow, way->mtu);
        rdmud_failover_forget_answers(flow);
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
    rdmud_promotion_forget_failures(peer);
    peer->pongs = peer->earlier_pongs = 0;
    rdmud_path_take(peer, way);
}

/* Moves the peer to one of its paths, and tells it to follow. */
static void lead(rdmud_engine_t *engine, rdmud_peer_t *peer, int path, bool must_resend,
                 rdmud_time_t now)
{
    rdmud_way_t way;
    if (has_way(engine, peer, path, &way)) {
        move(engine, peer, &way, must_resend, now);
        send_ping(engine, peer, &way, SMALL_PING, REVIEW_ROUND, now);
    }
}

static void narrow(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_way_t way = rdmud_current_way(peer);
    way.mtu = RDMUD_MAX(flow->search.widest, RDMUD_MIN_MTU);
    move(engine, peer, &way, true, now);
    rdmud_path_note_narrowed(peer);
    engine->counters.mtu_reductions++;
    (void) rdmud_inbox_add_notice(engine, peer, RDMUD_EVENT_NARROWED);
}

/* Returns the best other path that has given at least `least` answers, or -1. */
static int first_with(const rdmud_flow_t *flow, const uint8_t *answers, unsigned least)
{
    const rdmud_peer_t *peer = flow->peer;
    for (int i = 0; i < rdmud_path_count(peer); i++) {
        if (i != peer->path && answers[i] >= least
            && (!peer->main->paths->entries[i].is_last_resort
                || flow->recovery.silence >= LAST_RESORT_AFTER)) {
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
    if (own_answers >= ROUNDS_TO_NARROW && flow->recovery.silence >= NARROW_AFTER
        && peer->mtu > RDMUD_MIN_MTU) {
        narrow(engine, flow, now);
        return true;
    }
    return false;
}

void rdmud_failover_search(rdmud_engine_t *engine, rdmud_flow_t *flow, rdmud_time_t now)
{
    rdmud_peer_t *peer = flow->peer;
    rdmud_search_t *search = &flow->search;
    bool is_due =
        flow->recovery.silence >= SEARCH_AFTER && flow->recovery.backoff >= SEARCH_BACKOFF;
    if (!is_due || 0 != search->full[peer->path]) {
        rdmud_failover_forget_answers(flow);
    }
    if (!is_due || act_on_answers(engine, flow, now)) {
        return;
    }
    search->round = (uint8_t) (search->round % UINT8_MAX + 1);
    search->heard_small = search->heard_full = 0;
    for (int i = 0; i <= RDMUD_UNKNOWN_PATH; i++) {
        rdmud_way_t way;
        if (has_way(engine, peer, i, &way)) {
            rdmud_rail_tend(way.rail, now);
            send_ping(engine, peer, &way, SMALL_PING, search->round, now);
        }
    }
}

/* A path must answer two reviews in a row, unless it is that of a new subflow. Such a path is on
 * trial: one answer is enough, and `pongs` counts the pings that were sent. They follow each
 * other quickly, since the peer cannot answer until its link has found the route back. */
static void begin_review(rdmud_peer_t *peer, bool is_subflow, rdmud_time_t now)
{
    if (is_subflow && (0 == peer->review_at || ON_TRIAL == peer->earlier_pongs)) {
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

void rdmud_failover_review(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_time_t now)
{
    if (now < peer->review_at || engine->closing) {
        return;
    }
    int subflow = (int) rdmud_subflow_of(peer->name);
    int end = RDMUD_MIN(0 == subflow ? peer->path : subflow + 1, rdmud_path_count(peer));
    bool has_pinged = false;
    bool is_pending = false;
    for (int i = subflow; i < end; i++) {
        rdmud_way_t way;
        int error = rdmud_way_of(engine, peer, i, &way);
        is_pending |= EINPROGRESS == error;
        if (0 == error) {
            has_pinged = true;
            rdmud_rail_tend(way.rail, now);
            send_ping(engine, peer, &way, way.mtu, REVIEW_ROUND, now);
        }
    }
    if (has_pinged || !is_pending) {
        begin_review(peer, 0 != subflow, now);
    }
}

static void follow(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_way_t way,
                   const rdmud_ping_t *ping, rdmud_time_t now)
{
    const rdmud_path_entry_t *entry =
        ping->path < rdmud_path_count(peer) ? &peer->main->paths->entries[ping->path] : NULL;
    if (NULL != entry && way.rail == &engine->rails[entry->rail]) {
        way.path = ping->path;
        way.mtu = entry->address.mtu;
    }
    way.mtu = RDMUD_MAX(RDMUD_MIN(way.mtu, ping->mtu), RDMUD_MIN_MTU);
    bool is_there = way.rail == peer->rail
                    && ((RDMUD_UNKNOWN_PATH != way.path && way.path == peer->path)
                        || 0 == memcmp(&way.route, &peer->route, sizeof(way.route)));
    if (!is_there) {
        move(engine, peer, &way, NULL != peer->flow && 0 != peer->flow->recovery.backoff, now);
        rdmud_path_trust_mtu(peer);
    }
}

void rdmud_failover_take_ping(rdmud_engine_t *engine, rdmud_peer_t *peer, rdmud_rail_t *rail,
                              const rdmud_arrival_t *arrival, const rdmud_header_t *header,
                              const rdmud_payload_t *payload, rdmud_time_t now)
{
    rdmud_ping_t ping;
    memcpy(&ping, payload->data, sizeof(ping));
    rdmud_way_t way = {.rail = rail, .mtu = rail->link->address.mtu, .path = RDMUD_UNKNOWN_PATH};
    rdmud_rail_tend(rail, now);
    if (0 != rail->link->ops->route_back(rail->link, arrival, header->sender, &way.route)) {
        return;
    }
    if (NULL != peer && 0 != ping.must_follow) {
        follow(engine, peer, way, &ping, now);
    }
    const rdmud_peer_t *main =
        rdmud_peer_table_find(&engine->peers, rdmud_name_on_subflow(header->sender, 0));
    rdmud_header_t answer = {.key = NULL == main ? engine->config.key : main->key,
                             .sender = rdmud_name_on_subflow(engine->config.name, header->sender),
                             .kind = RDMUD_PACKET_PONG,
                             .flags = NULL == main ? RDMUD_FLAG_OWN_KEY : main->wire_flags};
    /* Both sides will take a path that passes its review, so the pong is as large as the ping
     * and tests the other direction. */
    uint32_t size =
        REVIEW_ROUND == ping.round ? (uint32_t) sizeof(*header) + payload->length : SMALL_PING;
    send_packet(engine, &way, &answer, &ping, RDMUD_MIN(size, rail->link->address.mtu), now);
}

static void count_once(uint8_t *answers, uint16_t *heard, unsigned path)
{
    answers[path] += 0 == (*heard >> path & 1) && UINT8_MAX != answers[path] ? 1 : 0;
    *heard |= (uint16_t) (1U << path);
}

/* Each round begins with another size, in case the link takes only a few of the pings. */
static void try_usual_sizes(rdmud_engine_t *engine, const rdmud_flow_t *flow,
                            const rdmud_way_t *way, rdmud_time_t now)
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
    rdmud_way_t way;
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

void rdmud_failover_take_pong(rdmud_engine_t *engine, rdmud_peer_t *peer,
                              const rdmud_payload_t *payload, rdmud_time_t now)
{
    rdmud_ping_t ping;
    memcpy(&ping, payload->data, sizeof(ping));
    if (REVIEW_ROUND != ping.round) {
        if (NULL != peer->flow && 0 != peer->flow->recovery.silence) {
            take_answer(engine, peer->flow, &ping, now);
        }
    } else if (peer->is_away && SMALL_PING != ping.size && ping.path < rdmud_path_count(peer)) {
        peer->pongs |= (uint8_t) (1U << ping.path);
        if (0 != (peer->earlier_pongs >> ping.path & 1) && ping.path != peer->path) {
            lead(engine, peer, ping.path, false, now);
        }
    }
}
