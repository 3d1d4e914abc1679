/* An rdmud_link_t on the simulated network. It fails the test when its user breaks the contract
 * of link/link.h. An arrival's data has an allocation of its own, freed on release, so that ASan
 * sees a read that is stale or past the end. A pinned piece is read as late as the contract allows.
 */
#ifndef SIM_LINK_H
#define SIM_LINK_H

#include "tests/sim/adapter.h"
#include "tests/sim/network.h"

typedef struct sim_link_config {
    uint16_t mtu;
    double gigabits;       /* per second, outgoing */
    uint32_t send_depth;   /* datagrams taken and not yet gone */
    uint32_t batch;        /* as in rdmud_link_t */
    uint32_t receive_room; /* datagrams that can wait; more are lost */
    uint32_t buffers;      /* arrivals that can be on loan */
    uint32_t train;        /* most datagrams in one arrival, as with GRO */
    double balk;           /* the chance that `send` takes fewer than it has room for */
    double route_failure;  /* the chance that `route_back` fails */
    bool can_pin;          /* it has `pin`, as a port with an adapter does */
    double pin_failure;    /* the chance that `pin` fails, here or on its connections */
    /* If not NULL, this times what the link and its connections send, in place of `gigabits`. Its
     * peers must have one too. */
    sim_adapter_t *adapter;
} sim_link_config_t;

typedef struct sim_loan sim_loan_t;

typedef struct sim_link {
    rdmud_link_t base;
    sim_port_t port;
    sim_link_config_t config;
    void (*wake)(struct sim_link *link); /* a packet now waits to be polled */
    void *owner;
    bool jammed;              /* takes nothing; a test may set and clear this */
    rdmud_time_t resolved_at; /* until then it is looking for every route; likewise */

    sim_pins_t pins; /* of the port, so of its connections too; they outlast `close` */

    uint64_t gathers;  /* datagrams taken with a pinned piece, on connections too */
    uint64_t offers;   /* calls of `send` */
    uint64_t polls;    /* calls of `poll` */
    uint64_t refusals; /* calls of `send` that left some datagrams, on connections too */
    uint64_t overruns; /* packets lost for lack of receive room */
    rdmud_time_t polled_at;
    uint32_t waiting;
    uint32_t on_loan;

    sim_packet_t *first_waiting;
    sim_packet_t *last_waiting;
    sim_loan_t *loans;
    uint32_t next_loan;
    rdmud_time_t *departures; /* a ring of `send_depth` */
    uint64_t taken;
    uint64_t departed;
    rdmud_time_t busy_until;
    sim_fifo_t fifo; /* its UD QP's, on an adapter */
} sim_link_t;

void sim_link_open(sim_link_t *link, sim_network_t *network, const sim_link_config_t *config,
                   void (*wake)(sim_link_t *link));

/* Fails the test unless `send` may be given these. */
void sim_link_check_batch(uint32_t mtu, const rdmud_datagram_t *datagrams, int count);

static inline bool sim_link_can_pin(const sim_link_t *link)
{
    return link->config.can_pin || NULL != link->base.rc;
}

/* The `pin` of this link and of its connections. */
int sim_link_pin(sim_link_t *link, void *memory, size_t length, unsigned access, rdmud_pin_t *pin);

/* The earliest time at which a poll could find room to send. */
rdmud_time_t sim_link_room_time(const sim_link_t *link);

/* Makes bytes of the test's own wait at `to`, as if they had come from `from`. */
void sim_link_inject(sim_link_t *from, sim_link_t *to, const void *data, uint32_t length);

#endif
