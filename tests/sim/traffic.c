#include "tests/sim/traffic.h"

#include <inttypes.h>

#include "tests/sim/access.h"
#include "tests/sim/check.h"
#include "tests/sim/heap.h"
#include "tests/sim/payload.h"
#include "tests/sim/user.h"

enum {
    SINK_SIZE = 3000,
};

#define OUT_OF_MEMORY_PAUSE (10 * RDMUD_MICROSECOND)

typedef struct sim_record {
    uint64_t seed;
    rdmud_time_t sent_at;
    uint32_t length;
    uint16_t tag; /* its lowest bit is the lane */
} sim_record_t;

typedef struct posting {
    rdmud_send_t send;
    sim_memory_t memory; /* the second piece, where that is pinned */
    sim_flow_t *flow;
    struct posting *next;
    struct posting **pointed_at_by;
} posting_t;

sim_flow_t *sim_flow(sim_world_t *world, uint32_t from, uint32_t to)
{
    sim_user_t *user = user_of(world->nodes[from]);
    if (to >= user->flow_slots) {
        user->flows = sim_resize(user->flows, (to + 1) * sizeof(sim_flow_t *));
        while (user->flow_slots <= to) {
            user->flows[user->flow_slots++] = NULL;
        }
    }
    if (NULL == user->flows[to]) {
        user->flows[to] = sim_allocate(sizeof(sim_flow_t));
        user->flows[to]->from = world->nodes[from];
        user->flows[to]->to = world->nodes[to];
    }
    return user->flows[to];
}

static void remember(sim_lane_t *lane, const sim_record_t *record)
{
    if (lane->sent - lane->delivered == lane->capacity) {
        uint64_t capacity = 2 * lane->capacity + 4;
        sim_record_t *records = sim_allocate(capacity * sizeof(*records));
        for (uint64_t i = lane->delivered; i < lane->sent; i++) {
            records[i % capacity] = lane->records[i % lane->capacity];
        }
        sim_free(lane->records);
        lane->records = records;
        lane->capacity = capacity;
    }
    lane->records[lane->sent++ % lane->capacity] = *record;
}

static void scrap_posting(posting_t *posting)
{
    *posting->pointed_at_by = posting->next;
    if (NULL != posting->next) {
        posting->next->pointed_at_by = posting->pointed_at_by;
    }
    posting->flow->posted--;
    sim_memory_unpin(&posting->memory);
    for (int i = 0; i < 2; i++) {
        sim_scrap((void *) posting->send.pieces[i].base, posting->send.pieces[i].length);
    }
    sim_scrap(posting, sizeof(*posting));
}

static rdmud_piece_t make_piece(const uint8_t *data, size_t length)
{
    return (rdmud_piece_t){0 == length ? NULL : memcpy(sim_allocate_dirty(length), data, length),
                           length};
}

static bool post(sim_flow_t *flow, const sim_record_t *record)
{
    sim_user_t *user = flow->from->user;
    sim_random_t *random = &flow->from->world->random;
    size_t split = sim_any_scale(random, 0, record->length);
    uint8_t *data = sim_allocate_dirty(record->length);
    sim_payload_fill(data, record->length, record->seed);

    posting_t *posting = sim_allocate(sizeof(*posting));
    memset(&posting->send, 0xa5, sizeof(posting->send));
    posting->send.pieces[0] = make_piece(data, split);
    posting->send.pieces[1] = make_piece(data + split, record->length - split);
    posting->send.region = NULL;
    if (split != record->length && sim_chance(random, flow->from->config.pinning)) {
        posting->memory = (sim_memory_t){.owner = flow->from,
                                         .region = {.base = (void *) posting->send.pieces[1].base,
                                                    .length = record->length - split}};
        sim_memory_pin(&posting->memory);
        posting->send.region = &posting->memory.region;
    }
    posting->send.tag = record->tag;
    posting->send.lane = record->tag & 1;
    posting->send.may_stripe = flow->may_stripe && RDMUD_LANE_BULK == posting->send.lane;
    sim_free(data);

    posting->flow = flow;
    posting->next = user->postings;
    posting->pointed_at_by = &user->postings;
    if (NULL != posting->next) {
        posting->next->pointed_at_by = &posting->next;
    }
    user->postings = posting;
    flow->posted++;

    if (!rdmud_send_post(flow->from->engine, flow->peer, &posting->send, record->sent_at)) {
        scrap_posting(posting);
        return false;
    }
    return true;
}

static bool copy(sim_flow_t *flow, const sim_record_t *record, bool *room_for_more)
{
    rdmud_engine_t *engine = flow->from->engine;
    void *data =
        rdmud_send_reserve(engine, flow->peer, record->tag, record->length, record->sent_at);
    if (NULL == data) {
        flow->copies_refused++;
        return false;
    }
    uint8_t *bytes = sim_allocate_dirty(record->length);
    sim_payload_fill(bytes, record->length, record->seed);
    uint32_t split = record->seed % (RDMUD_MIN(record->length, 2000) + 1);
    memcpy(data, bytes, split);
    rdmud_send_write(engine, flow->peer, (uint8_t *) data + split,
                     (rdmud_piece_t){bytes + split, record->length - split}, record->sent_at);
    sim_free(bytes);
    *room_for_more = rdmud_send_commit(engine, flow->peer, record->sent_at);
    sim_node_time_send(flow->from);
    return true;
}

static bool connect_flow(sim_flow_t *flow)
{
    if (NULL != flow->peer) {
        return true;
    }
    rdmud_contact_t contact = sim_node_contact(flow->from, flow->to);
    rdmud_peer_t *peer = NULL;
    if (0 != rdmud_engine_connect(flow->from->engine, &contact, &peer)) {
        return false;
    }
    flow->peer = peer;
    return true;
}

static bool send_message(sim_flow_t *flow, sim_way_t way, uint32_t length, bool *room_for_more)
{
    sim_world_t *world = flow->from->world;
    rdmud_lane_t lane = SIM_BULK == way ? RDMUD_LANE_BULK : RDMUD_LANE_ORDERED;
    uint64_t seed = sim_random(&world->random);
    sim_record_t record = {.seed = seed,
                           .sent_at = world->clock.now,
                           .length = length,
                           .tag = (uint16_t) (seed << 1 | lane)};
    if (RDMUD_LANE_ORDERED == lane && (flow->always_places || 0 != seed >> 63)) {
        record.tag = RDMUD_PLACEABLE_TAG;
    }
    uint64_t failures = sim_heap.failures;
    if (!connect_flow(flow)
        || !((SIM_COPIED == way && copy(flow, &record, room_for_more)) || post(flow, &record))) {
        SIM_CHECK(failures != sim_heap.failures, "a send failed with memory to spare");
        return false;
    }
    remember(&flow->lanes[lane], &record);
    flow->from->user->expected.sent_messages++;
    flow->from->user->expected.sent_bytes += length;
    return true;
}

bool sim_send(sim_flow_t *flow, sim_way_t way, uint32_t length)
{
    bool room_for_more;
    bool sent = send_message(flow, way, length, &room_for_more);
    sim_node_reschedule(flow->from);
    return sent;
}

void sim_start_stream(sim_flow_t *flow, sim_stream_t stream)
{
    stream.max_length = RDMUD_MAX(stream.min_length, stream.max_length);
    stream.max_posted = 0 == stream.max_posted ? 8 : stream.max_posted;
    stream.max_burst = 0 == stream.max_burst ? 64 : stream.max_burst;
    if (0 == stream.share[SIM_POSTED] + stream.share[SIM_BULK]) {
        stream.share[SIM_COPIED] = 1;
    }
    flow->stream = stream;
    sim_node_wake(flow->from);
}

/* Returns when to try again. */
static rdmud_time_t send_owed(sim_flow_t *flow)
{
    rdmud_time_t now = flow->from->world->clock.now;
    const rdmud_counters_t *counters = sim_node_counters(flow->from);
    for (bool room_for_more; 0 != flow->owed && now >= flow->owed_at; flow->owed--) {
        uint64_t packets = counters->sent_packets;
        uint64_t rc_packets = counters->rc_packets;
        if (!send_message(flow, SIM_COPIED, flow->reply_length, &room_for_more)) {
            return flow->owed_at = now + OUT_OF_MEMORY_PAUSE;
        }
        flow->single_replies[rc_packets != counters->rc_packets] +=
            packets + 1 == counters->sent_packets;
    }
    return 0 == flow->owed ? RDMUD_NEVER : flow->owed_at;
}

void sim_start_ping_pong(sim_flow_t *flow, uint32_t length, uint64_t rounds)
{
    sim_flow_t *back = sim_flow(flow->from->world, flow->to->rank, flow->from->rank);
    flow->replies = rounds;
    back->replies = rounds - 1;
    flow->reply_length = back->reply_length = length;
    flow->owed++;
    if (RDMUD_NEVER != send_owed(flow)) {
        sim_node_wake(flow->from);
    }
    sim_node_reschedule(flow->from);
}

static sim_way_t choose_way(sim_random_t *random, const uint8_t *share)
{
    uint64_t pick = sim_between(random, 1, share[SIM_COPIED] + share[SIM_POSTED] + share[SIM_BULK]);
    if (pick <= share[SIM_COPIED]) {
        return SIM_COPIED;
    }
    return pick - share[SIM_COPIED] <= share[SIM_POSTED] ? SIM_POSTED : SIM_BULK;
}

/* Returns when to go on, if no event comes first. */
static rdmud_time_t continue_stream(sim_flow_t *flow)
{
    sim_stream_t *stream = &flow->stream;
    sim_random_t *random = &flow->from->world->random;
    rdmud_time_t now = flow->from->world->clock.now;
    if (now < flow->resume) {
        return flow->resume;
    }
    bool room_for_more = true;
    for (uint64_t burst = sim_between(random, 1, stream->max_burst); 0 != burst && room_for_more;
         burst--) {
        if (0 == stream->count || flow->posted >= stream->max_posted) {
            return RDMUD_NEVER;
        }
        uint32_t length = sim_any_scale(random, stream->min_length, stream->max_length);
        if (!send_message(flow, choose_way(random, stream->share), length, &room_for_more)) {
            return flow->resume = now + OUT_OF_MEMORY_PAUSE;
        }
        stream->count--;
    }
    return flow->resume = now + sim_any_scale(random, 0, stream->max_pause);
}

static void finish_held_messages(sim_node_t *node, uint32_t keep)
{
    sim_user_t *user = node->user;
    while (user->held_count > keep) {
        held_message_t *held = &user->held[sim_random(&node->world->random) % user->held_count];
        SIM_CHECK(sim_payload_matches(held->event.data, held->event.length, held->seed),
                  "a message changed while rank %u held it", node->rank);
        rdmud_engine_finish_event(node->engine, &held->event);
        *held = user->held[--user->held_count];
    }
}

void sim_hold_messages(sim_node_t *node, uint32_t count)
{
    SIM_CHECK(count <= MAX_HELD, "at most %d messages can be held", MAX_HELD);
    user_of(node)->hold_limit = count;
    finish_held_messages(node, count);
}

static rdmud_time_t work(sim_node_t *node)
{
    sim_user_t *user = user_of(node);
    rdmud_time_t next = RDMUD_NEVER;
    for (uint32_t rank = 0; rank < user->flow_slots; rank++) {
        sim_flow_t *flow = user->flows[rank];
        if (NULL != flow && 0 != flow->owed) {
            rdmud_time_t resume = send_owed(flow);
            next = RDMUD_MIN(next, resume);
        }
        if (NULL != flow && 0 != flow->stream.count) {
            rdmud_time_t resume = continue_stream(flow);
            next = RDMUD_MIN(next, resume);
        }
    }
    /* Held messages outlive a round, but not for ever: they may be all that a sender waits for. */
    if (0 != user->held_count) {
        finish_held_messages(node, user->held_count - sim_chance(&node->world->random, 0.25));
        next = 0;
    }
    return next;
}

static void bring_forward(sim_lane_t *lane, const rdmud_event_t *event)
{
    for (uint64_t i = lane->delivered; i < lane->sent; i++) {
        sim_record_t record = lane->records[i % lane->capacity];
        if (record.tag == event->tag && record.length == event->length
            && sim_payload_matches(event->data, event->length, record.seed)) {
            lane->records[i % lane->capacity] = lane->records[lane->delivered % lane->capacity];
            lane->records[lane->delivered % lane->capacity] = record;
            return;
        }
    }
}

/* An offer must be of the next message in its lane. Bits of its seed choose the answer. */
static void answer_offer(sim_flow_t *flow, rdmud_placement_t *placement)
{
    const sim_lane_t *lane = &flow->lanes[RDMUD_LANE_ORDERED];
    SIM_CHECK(lane->delivered < lane->sent, "an offer too many");
    sim_record_t record = lane->records[lane->delivered % lane->capacity];
    SIM_CHECK(record.length == placement->length
                  && sim_payload_matches(placement->head, RDMUD_HEAD_SIZE, record.seed),
              "%u to %u: an offer out of turn", flow->from->rank, flow->to->rank);
    if (!flow->always_places && 0 == record.seed % 4) {
        return;
    }
    placement->skip = record.seed / 4 % (RDMUD_HEAD_SIZE + 1);
    placement->room = record.length - placement->skip;
    if (0 == (record.seed >> 16) % 4) {
        placement->room = (record.seed >> 24) % (placement->room + 1);
    }
    sim_free(flow->placed);
    flow->placed = memcpy(sim_allocate(record.length), placement->head, placement->skip);
    placement->place = flow->placed + placement->skip;
    placement->cookie = flow;
}

/* Returns whether the room has the right bytes, and nothing beyond it was written. */
static bool end_placement(sim_flow_t *flow, const rdmud_placement_t *placement, uint64_t seed)
{
    uint32_t end = placement->skip + placement->room;
    bool is_right = flow == placement->cookie && sim_payload_matches(flow->placed, end, seed);
    for (uint32_t i = end; i < placement->length; i++) {
        is_right &= 0 == flow->placed[i];
    }
    sim_scrap(flow->placed, placement->length);
    flow->placed = NULL;
    flow->placements++;
    return is_right;
}

static sim_record_t check_message(sim_flow_t *flow, const rdmud_event_t *event)
{
    sim_lane_t *lane = &flow->lanes[event->tag & 1];
    uint32_t from = flow->from->rank;
    uint32_t to = flow->to->rank;
    SIM_CHECK(lane->delivered < lane->sent, "%u to %u: a message too many", from, to);

    if (flow->may_stripe && RDMUD_LANE_BULK == (event->tag & 1)) {
        bring_forward(lane, event);
    }
    sim_record_t record = lane->records[lane->delivered % lane->capacity];
    const rdmud_placement_t *placement = NULL == event->data ? event->placement : NULL;
    uint32_t length = NULL == placement ? event->length : placement->length;
    SIM_CHECK(record.tag == event->tag && record.length == length,
              "%u to %u, message %" PRIu64 ": tag %u and length %u, not %u and %u", from, to,
              lane->delivered, event->tag, length, record.tag, record.length);
    SIM_CHECK(NULL == placement ? sim_payload_matches(event->data, length, record.seed)
                                : end_placement(flow, placement, record.seed),
              "%u to %u, message %" PRIu64 ": wrong bytes", from, to, lane->delivered);

    lane->delivered++;
    lane->delivered_bytes += record.length;
    lane->last_latency = flow->to->world->clock.now - record.sent_at;
    lane->worst_latency = RDMUD_MAX(lane->worst_latency, lane->last_latency);
    return record;
}

static void take_message(sim_node_t *node, const rdmud_event_t *event)
{
    sim_user_t *user = user_of(node);
    uint32_t sender = sim_node_of_peer(node->world, event->peer)->rank;
    sim_flow_t *flow = sim_flow(node->world, sender, node->rank);
    if (NULL == event->data && RDMUD_PLACEMENT_DONE != event->placement->stage) {
        if (RDMUD_PLACEMENT_OFFERED == event->placement->stage) {
            answer_offer(flow, event->placement);
        } else {
            flow->cut_placements++;
        }
        rdmud_engine_finish_event(node->engine, event);
        return;
    }
    sim_record_t record = check_message(flow, event);
    flow->seen_as = event->peer;
    user->expected.received_messages++;
    user->expected.received_bytes += record.length;

    if (sender < user->flow_slots && NULL != user->flows[sender]) {
        rdmud_peer_t *connected = user->flows[sender]->peer;
        SIM_CHECK(NULL == connected || connected == event->peer, "two peers of one name");
    }
    if (0 != flow->replies) {
        sim_flow_t *back = sim_flow(node->world, node->rank, sender);
        flow->replies--;
        back->owed++;
        back->owed_at =
            node->world->clock.now + sim_any_scale(&node->world->random, 0, back->max_thought);
        (void) send_owed(back);
    }
    if (0 == user->hold_limit || NULL == event->data) {
        rdmud_engine_finish_event(node->engine, event);
        return;
    }
    user->held[user->held_count++] = (held_message_t){*event, record.seed};
    finish_held_messages(node, user->hold_limit);
}

static void take_unchecked(sim_user_t *user, const rdmud_event_t *event)
{
    if (NULL != event->data) {
        sim_free(memcpy(sim_allocate(event->length), event->data, event->length));
        return;
    }
    rdmud_placement_t *placement = event->placement;
    if (RDMUD_PLACEMENT_OFFERED == placement->stage && 0 != placement->length % 4) {
        user->sink = NULL == user->sink ? sim_allocate(SINK_SIZE) : user->sink;
        placement->cookie = placement->place = memcpy(user->sink, placement->head, RDMUD_HEAD_SIZE);
        placement->room = RDMUD_MIN(placement->length, (uint32_t) SINK_SIZE);
    }
}

static void handle(sim_node_t *node, const rdmud_event_t *event)
{
    if (RDMUD_EVENT_MESSAGE == event->kind && node->world->network.has_lies) {
        take_unchecked(user_of(node), event);
        rdmud_engine_finish_event(node->engine, event);
        return;
    }
    if (RDMUD_EVENT_MESSAGE == event->kind) {
        take_message(node, event);
        return;
    }
    posting_t *posting = user_of(node)->postings;
    while (NULL != posting && &posting->send != event->send) {
        posting = posting->next;
    }
    SIM_CHECK(NULL != posting, "rank %u got back a send that is not posted", node->rank);
    scrap_posting(posting);
    rdmud_engine_finish_event(node->engine, event);
}

sim_world_t *sim_traffic_create(uint32_t node_count, const sim_node_config_t *config)
{
    static const sim_application_t application = {.handle = handle, .work = work};
    sim_node_config_t default_config = sim_default_node();
    sim_world_t *world = sim_world_create(&application);
    while (world->node_count < node_count) {
        sim_world_add_node(world, NULL == config ? &default_config : config);
    }
    return world;
}

static void destroy_user(sim_user_t *user)
{
    while (NULL != user->postings) {
        scrap_posting(user->postings);
    }
    for (uint32_t rank = 0; rank < user->flow_slots; rank++) {
        for (int lane = 0; NULL != user->flows[rank] && lane < RDMUD_LANE_COUNT; lane++) {
            sim_free(user->flows[rank]->lanes[lane].records);
        }
        sim_free(NULL == user->flows[rank] ? NULL : user->flows[rank]->placed);
        sim_free(user->flows[rank]);
    }
    sim_free(user->flows);
    sim_free(user->sink);
    sim_free(user);
}

void sim_traffic_destroy(sim_world_t *world)
{
    for (uint32_t rank = 0; rank < world->node_count; rank++) {
        sim_node_t *node = world->nodes[rank];
        sim_hold_messages(node, 0);
        sim_node_kill(node);
        destroy_user(node->user);
    }
    sim_world_destroy(world);
}
