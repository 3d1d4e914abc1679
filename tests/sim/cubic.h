/* A bulk TCP flow with CUBIC's congestion control (RFC 9438), through the network's bottleneck.
 *
 * It is a model of the window only. Every packet is acknowledged, no ack is lost, and a packet
 * counts as lost when one that was sent later is acknowledged. What is sent again is not told apart
 * from new data. A mark of ECN counts as a loss does. */
#ifndef SIM_CUBIC_H
#define SIM_CUBIC_H

#include "tests/sim/network.h"

typedef struct sim_cubic {
    sim_port_t sender;
    sim_port_t receiver;
    sim_alarm_t timeout;
    bool is_stopped;
    uint64_t delivered_bytes;

    uint64_t next;         /* the number of the next packet */
    uint64_t settled;      /* every packet below this has been acknowledged or is lost */
    uint64_t recovery_end; /* the first packet after the latest reduction */
    /* These are in packets, and have the RFC's names. */
    double cwnd;
    double ssthresh;
    double w_max;
    double w_est;
    double k;           /* seconds from `epoch` until the cubic curve is back at `w_max` */
    rdmud_time_t epoch; /* the latest reduction */
} sim_cubic_t;

/* The flow must last as long as the network. */
void sim_cubic_start(sim_cubic_t *flow, sim_network_t *network);
void sim_cubic_stop(sim_cubic_t *flow);

#endif
