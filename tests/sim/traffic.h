/* The application of the simulated nodes. It sends messages that no other message resembles, and
 * fails the test unless each arrives once, whole, and in the order of its lane. A posted message's
 * memory is scrapped as soon as the engine hands it back. Half of the ordered messages are
 * placeable, and most of their offers are answered, some with too little room. */
#ifndef SIM_TRAFFIC_H
#define SIM_TRAFFIC_H

#include "tests/sim/world.h"

typedef enum sim_way {
    SIM_COPIED, /* posted instead, if the engine will not take a copy */
    SIM_POSTED,
    SIM_BULK,
    SIM_WAY_COUNT,
} sim_way_t;

/* Messages that a node sends by itself, as fast as the engine takes them. */
typedef struct sim_stream {
    uint64_t count;
    uint32_t min_length;
    uint32_t max_length;          /* 0: the same as the least */
    uint8_t share[SIM_WAY_COUNT]; /* relative; all 0: copied */
    uint32_t max_posted;          /* unfinished at once; 0: 8 */
    uint32_t max_burst;           /* messages in a row; 0: 64 */
    rdmud_time_t max_pause;       /* between bursts */
} sim_stream_t;

typedef struct sim_lane {
    struct sim_record *records; /* a ring of the messages under way */
    uint64_t capacity;
    uint64_t sent;
    uint64_t delivered;
    uint64_t delivered_bytes;
    rdmud_time_t last_latency;
    rdmud_time_t worst_latency;
} sim_lane_t;

/* All that one node sends to another. */
typedef struct sim_flow {
    sim_node_t *from;
    sim_node_t *to;
    rdmud_peer_t *peer;    /* NULL until the first send connects */
    rdmud_peer_t *seen_as; /* the sender, as the receiver's latest event named it */
    sim_lane_t lanes[RDMUD_LANE_COUNT];
    bool may_stripe;         /* its bulk messages, which may then come in any order */
    uint32_t posted;         /* not yet handed back */
    uint64_t copies_refused; /* by rdmud_send_reserve */
    bool always_places;      /* every ordered message is placeable, and every offer is answered */
    uint8_t *placed;         /* the room of the message that the receiver's engine is placing */
    uint64_t placements;     /* that have been completed */
    uint64_t cut_placements;
    sim_stream_t stream; /* what is left of it */
    rdmud_time_t resume;

    uint64_t replies;         /* how many more of its messages the receiver answers */
    uint32_t reply_length;    /* of the answers that it carries itself */
    rdmud_time_t max_thought; /* before each of those */
    uint64_t owed;            /* answers that are not sent yet */
    rdmud_time_t owed_at;
    uint64_t single_replies[2]; /* that left at once and alone: as datagrams, and by a connection */
} sim_flow_t;

/* A world of `node_count` equal nodes that run this application; NULL gives the default node. */
sim_world_t *sim_traffic_create(uint32_t node_count, const sim_node_config_t *config);
void sim_traffic_destroy(sim_world_t *world);

sim_flow_t *sim_flow(sim_world_t *world, uint32_t from, uint32_t to);

/* Sends one message now. Returns false only if an allocation was made to fail. */
bool sim_send(sim_flow_t *flow, sim_way_t way, uint32_t length);
void sim_start_stream(sim_flow_t *flow, sim_stream_t stream);

/* Starts `rounds` round trips, each message sent on receipt of the one before. */
void sim_start_ping_pong(sim_flow_t *flow, uint32_t length, uint64_t rounds);

/* From now on the node keeps up to `count` messages open while it takes later events. It checks
 * their bytes again just before it finishes them, in any order. */
void sim_hold_messages(sim_node_t *node, uint32_t count);

/* Every message of the flow has been sent and delivered. */
bool sim_flow_delivered(const sim_flow_t *flow);

/* Each runs the world, fails the test after `patience`, and returns the time it took. The second
 * waits for every flow, and for every posted message to come back to a sender that is not gone. */
rdmud_time_t sim_deliver(sim_flow_t *flow, rdmud_time_t patience);
rdmud_time_t sim_deliver_all(sim_world_t *world, rdmud_time_t patience);

/* Delivers all, awaits every access, and lets the world fall quiet. Then checks the windows, that
 * the engines are drained and hold no link's buffer and no flow but those of open connections, that
 * their counters agree with what was sent, and that none thought another's packet malformed.
 * The second then destroys the world. */
void sim_traffic_rest(sim_world_t *world, rdmud_time_t patience);
void sim_traffic_finish(sim_world_t *world, rdmud_time_t patience);

#endif
