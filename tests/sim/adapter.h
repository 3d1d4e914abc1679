/* The timing of an RDMA adapter's port on a lossless fabric. It is a model, and moves no data.
 *
 * Each QP has a FIFO of requests. The port cuts them into wire packets, and takes one packet from
 * each FIFO in turn. A packet pays for RoCE v2's headers on the sender's port and again on the
 * receiver's, and waits in the switch between them. When too much waits for one port, PFC pauses
 * each port that adds to it, with all of its QPs. Any number of simulated links may share a port.
 */
#ifndef SIM_ADAPTER_H
#define SIM_ADAPTER_H

#include "core/util/queue.h"
#include "tests/sim/clock.h"

enum {
    /* Preamble and gap 20, Ethernet 18, IPv4 20, UDP 8, BTH 12 and ICRC 4. */
    SIM_WIRE_HEADERS = 82,
    SIM_AETH = 4,
    SIM_DETH = 8,
    SIM_RETH = 16,
};

typedef struct sim_adapter_config {
    double gigabits; /* per second, in each direction */
    uint32_t mtu;    /* the payload of a wire packet */
    rdmud_time_t latency;
    rdmud_time_t rnr_wait;
    uint32_t switch_buffer; /* bytes that may wait for this port before their senders are paused */
} sim_adapter_config_t;

typedef struct sim_adapter sim_adapter_t;

typedef struct sim_request {
    sim_adapter_t *to;
    uint32_t length;
    uint32_t header;    /* bytes that its first packet has beyond SIM_WIRE_HEADERS */
    uint32_t *receives; /* it takes one of these, or meets an RNR NAK; NULL if it needs none */
    sim_alarm_t *alarm; /* is set for its last byte's arrival, and must begin a block of its own */
} sim_request_t;

/* All zero is an empty one. It must outlast its adapter. */
typedef struct sim_fifo {
    struct sim_fifo *next;
    RDMUD_QUEUE(struct sim_entry) entries;
    uint64_t bytes;          /* that have yet to leave */
    uint64_t departed;       /* requests that have left */
    uint64_t doomed_bytes;   /* that it may yet send in vain, before it hears of an RNR NAK */
    rdmud_time_t nak_at;     /* when it hears */
    rdmud_time_t resumes_at; /* after the RNR wait */
} sim_fifo_t;

/* A time, with the fraction of a nanosecond that would otherwise be lost with every packet. */
typedef struct sim_fine_time {
    rdmud_time_t whole;
    double fraction;
} sim_fine_time_t;

struct sim_adapter {
    sim_alarm_t alarm;
    sim_adapter_t *next; /* its owner's to use */
    sim_clock_t *clock;
    sim_adapter_config_t config;
    sim_fifo_t acks; /* RC's own, which go before everything else */
    RDMUD_QUEUE(sim_fifo_t) busy_fifos;
    sim_fine_time_t sending_until;
    sim_fine_time_t receiving_until;
    rdmud_time_t paused_until;

    uint64_t rnr_waits;
    uint64_t pauses; /* by a full switch */
};

sim_adapter_t *sim_adapter_create(sim_clock_t *clock, const sim_adapter_config_t *config);

/* Also frees the alarms of the requests that have not left. */
void sim_adapter_destroy(sim_adapter_t *adapter);

void sim_adapter_post(sim_adapter_t *adapter, sim_fifo_t *fifo, sim_request_t request);

/* The port sends nothing for that long, as when other jobs' traffic draws PFC pause frames. */
void sim_adapter_pause(sim_adapter_t *adapter, rdmud_time_t duration);

#endif
