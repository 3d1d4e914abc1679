/* What happens to a packet between two ports, stage by stage: the test's filter, blackouts, loss,
 * the bottleneck, delay and duplication. Every setting may change at any time. */
#ifndef SIM_NETWORK_H
#define SIM_NETWORK_H

#include "tests/sim/clock.h"
#include "tests/sim/pins.h"
#include "tests/sim/random.h"

typedef struct sim_network sim_network_t;
typedef struct sim_port sim_port_t;

typedef struct sim_packet {
    sim_alarm_t alarm;
    struct sim_packet *next; /* its holder's to use */
    sim_port_t *from;
    sim_port_t *to;
    uint64_t serial;     /* in the order of departure; 0 for a copy */
    sim_gather_t gather; /* read again as the packet leaves or arrives */
    bool is_marked;      /* by ECN */
    uint32_t length;
    uint8_t data[];
} sim_packet_t;

struct sim_port {
    void (*receive)(sim_port_t *port, sim_packet_t *packet); /* takes the packet over */
    sim_network_t *network;
    uint32_t number;
    bool mute;        /* all that it sends is lost */
    bool deaf;        /* all that is sent to it is lost */
    uint32_t largest; /* longer packets to it are lost; 0: none are */
    bool behind_bottleneck;
    rdmud_time_t last_departure;
    uint64_t newest_serial; /* that has arrived */
};

/* Each chance is per packet. */
typedef struct sim_conditions {
    double loss;
    double burst_loss; /* starts a run of up to `burst_length` lost packets */
    uint32_t burst_length;
    double marking;     /* by ECN, whatever the bottleneck holds */
    double duplication; /* the copy comes up to `lateness` later */
    double reordering;  /* the packet comes up to `lateness` late */
    rdmud_time_t lateness;
    rdmud_time_t delay;
    rdmud_time_t jitter; /* keeps the order of what a port sends */
} sim_conditions_t;

/* One drop-tail queue, shared by everything sent to the ports behind it. */
typedef struct sim_bottleneck {
    double gigabits; /* per second */
    uint32_t queue_bytes;
    uint32_t marking_bytes; /* a packet that finds more in the queue is marked by ECN; 0: none is */
    rdmud_time_t busy_until;
    uint64_t passed;
    uint64_t dropped;
} sim_bottleneck_t;

struct sim_network {
    sim_clock_t *clock;
    sim_random_t *random;
    sim_conditions_t conditions;
    sim_bottleneck_t bottleneck;

    /* Sees every packet first, and returns true to drop it. May be NULL. */
    bool (*filter)(void *context, const sim_packet_t *packet);
    void *filter_context;

    /* Some packet with a right key has been forged. From then on delivery is not promised: only
     * that each engine respects memory, and its own side of the links' contracts. */
    bool has_lies;

    sim_port_t **ports;
    uint32_t port_count;
    uint32_t burst_left;
    uint64_t carried;  /* packets that entered */
    uint64_t lost;     /* at any stage */
    uint64_t cut_off;  /* those of them that met a mute or deaf port */
    uint64_t unpinned; /* and those whose memory was unpinned before it was read */
    uint64_t duplicated;
    uint64_t reordered; /* arrived after one that left later */
};

static inline rdmud_time_t sim_wire_time(uint64_t bytes, double gigabits)
{
    return (rdmud_time_t) (8 * (double) bytes / gigabits);
}

/* Numbers the port, which must last as long as the network. */
void sim_network_attach(sim_network_t *network, sim_port_t *port);

/* Also frees what is under way: each alarm that is still set must begin a block of its own. */
void sim_network_destroy(sim_network_t *network);

/* The caller fills in the data. Freed with sim_free. */
sim_packet_t *sim_packet_create(sim_port_t *from, sim_port_t *to, uint32_t length);

/* Takes over a packet that an adapter carries. Returns the alarm to set for its arrival. */
sim_alarm_t *sim_network_expect(sim_packet_t *packet);

/* Takes over a packet that leaves its port at `departure`. */
void sim_network_carry(sim_packet_t *packet, rdmud_time_t departure);

#endif
