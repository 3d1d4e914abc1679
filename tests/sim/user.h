/* What the application of traffic.h keeps for each node. */
#ifndef SIM_USER_H
#define SIM_USER_H

#include "tests/sim/heap.h"
#include "tests/sim/traffic.h"

enum {
    MAX_HELD = 8
};

typedef struct held_message {
    rdmud_event_t event;
    uint64_t seed;
} held_message_t;

typedef struct sim_user {
    sim_flow_t **flows; /* by the receiver's rank; NULL where there is none */
    uint32_t flow_slots;
    struct posting *postings;
    held_message_t held[MAX_HELD + 1];
    uint32_t held_count;
    uint32_t hold_limit;
    rdmud_counters_t expected;
    uint8_t *sink; /* where messages are placed once they cannot be checked */
} sim_user_t;

static inline sim_user_t *user_of(sim_node_t *node)
{
    if (NULL == node->user) {
        node->user = sim_allocate(sizeof(sim_user_t));
    }
    return node->user;
}

#endif
