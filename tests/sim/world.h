/* Real engines on the simulated network. A node gets a round of progress only when a packet has
 * come, its engine's deadline has, or its application has work, as if it slept in between; so an
 * engine that forgets a deadline gets stuck, and the test fails. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "tests/sim/rc.h"

typedef struct sim_world sim_world_t;
typedef struct sim_node sim_node_t;

typedef enum sim_activity {
    SIM_RUNNING,   /* inside MPI */
    SIM_COMPUTING, /* only the progress thread runs: it polls, shelves and flushes */
    SIM_STALLED,   /* nothing runs */
    SIM_GONE,      /* its engine and link are closed */
} sim_activity_t;

enum {
    SIM_MAX_RAILS = 3
};

typedef struct sim_node_config {
    rdmud_engine_config_t engine; /* the world fills in the key, and the name if that is 0 */
    sim_link_config_t link;
    sim_rc_config_t rc;       /* the link has connections if `engine.rc_max` is not 0 */
    rdmud_time_t turn;        /* from a cause to the round that answers it, and between rounds */
    rdmud_time_t packet_cost; /* what each packet that a round sends or takes adds to that */
    rdmud_time_t send_time;   /* that its engine is told a send took; the clock stays put */
    bool always_answers;      /* as published */
    double pinning; /* the chance that the application pins the second piece of a posted message */

    /* Further links, like the first but for their MTUs. Link N of one node reaches link N of
     * another. */
    uint16_t further_mtus[SIM_MAX_RAILS - 1]; /* 0: no such link */
    bool stripes;
    bool has_last_resort; /* its last link is that */
} sim_node_config_t;

/* What runs above the engines. */
typedef struct sim_application {
    /* Gets each MESSAGE and SENT event, and must finish it. */
    void (*handle)(sim_node_t *node, const rdmud_event_t *event);
    /* Called once a round. Returns when it next wants to be, events aside. */
    rdmud_time_t (*work)(sim_node_t *node);
} sim_application_t;

struct sim_node {
    sim_world_t *world;
    uint32_t rank;
    sim_node_config_t config;
    union {
        sim_link_t link;
        sim_link_t links[SIM_MAX_RAILS];
    };
    union {
        sim_rc_t rc;
        sim_rc_t rcs[SIM_MAX_RAILS];
    };
    int rail_count;
    rdmud_engine_t *engine;
    sim_activity_t activity;
    bool closing;
    struct sim_user *user; /* the application's */

    uint32_t silent_events;
    uint32_t unreachable_events;
    uint32_t timeout_events;
    uint32_t moved_events;
    uint32_t narrowed_events;
    uint32_t left_events;
    uint64_t stalls;       /* in which a packet or a deadline was kept waiting */
    uint64_t forged_stray; /* bad packets of the test's own making, which the counters may show */
    uint64_t forged_malformed;
    rdmud_counters_t last_counters; /* once it is gone */

    sim_alarm_t alarm;
    rdmud_time_t last_call; /* the latest time that its engine may have seen */
    rdmud_time_t next_work;
    rdmud_time_t busy_until; /* with the packets of its last round */
    uint32_t empty_rounds;
    uint32_t late_polls; /* in a row, that left its first link out for too long */
    uint64_t setbacks;   /* refused sends and failed allocations, as its last round began */
};

struct sim_world {
    sim_random_t random;
    sim_clock_t clock;
    sim_network_t network;
    const sim_application_t *application;
    sim_node_t **nodes;
    uint32_t node_count;
    sim_adapter_t *adapters;

    /* Set by access.h at its first use. */
    struct sim_accessor *accessor;
    void (*handle_access)(sim_node_t *node, const rdmud_event_t *event);
    void (*destroy_accessor)(sim_world_t *world);
};

/* A field of a node's `links` or `rcs`, summed over its rails. */
#define SIM_SUM(node, array, field) \
    ((node)->array[0].field + (node)->array[1].field + (node)->array[2].field)

/* How the engines' `copy_safely` behaves. A new world resets it. */
typedef struct sim_copier {
    uint64_t period; /* one copy in so many finds its source unreadable; 0: none */
    uint64_t copies;
    uint64_t refusals;
} sim_copier_t;

extern sim_copier_t sim_copier;

/* Roughly a default process on a 10 Gbit/s Ethernet port. */
sim_node_config_t sim_default_node(void);

/* Adds a port of 200 Gb/s on a lossless fabric with a latency of 1 us, and returns what a default
 * process on that port is like. The network itself then delays nothing. */
sim_node_config_t sim_world_add_adapter(sim_world_t *world, uint16_t mtu);

/* Has the running test's seed, no nodes, and a flawless network with a round trip of 20 us. */
sim_world_t *sim_world_create(const sim_application_t *application);
void sim_world_destroy(sim_world_t *world);

sim_node_t *sim_world_add_node(sim_world_t *world, const sim_node_config_t *config);

/* Plays the next event. Returns false, with the clock unmoved, if none is due by `limit`. */
bool sim_world_step(sim_world_t *world, rdmud_time_t limit);
void sim_world_run(sim_world_t *world, rdmud_time_t duration);

/* Runs until nothing more would ever happen, which must be within `patience`. */
void sim_world_settle(sim_world_t *world, rdmud_time_t patience);

rdmud_contact_t sim_node_contact(sim_node_t *node, const sim_node_t *target);
sim_node_t *sim_node_of_peer(const sim_world_t *world, const rdmud_peer_t *peer);
const rdmud_counters_t *sim_node_counters(const sim_node_t *node);

/* The application calls this after each copied send and each access that it starts. */
void sim_node_time_send(sim_node_t *node);

void sim_node_set_activity(sim_node_t *node, sim_activity_t activity);

/* The node runs, and none of its ports is mute or deaf. */
void sim_node_heal(sim_node_t *node);

/* Call this after using the node's engine from outside a round. */
void sim_node_reschedule(sim_node_t *node);

/* Has the application called soon. */
void sim_node_wake(sim_node_t *node);

/* The node begins to close, and leaves in the first round that finds it drained. */
void sim_node_close(sim_node_t *node);

/* The node is gone at once, without a word. */
void sim_node_kill(sim_node_t *node);

#endif
