/* What rc.c and rc_traffic.c share. */
#ifndef SIM_RC_PARTS_H
#define SIM_RC_PARTS_H

#include "tests/sim/rc.h"

struct sim_qp {
    sim_rc_t *rc;
    uint32_t index;
    void *owner;
    sim_qp_t *remote; /* once connected */
    bool leads;
    bool is_rising; /* RDMUD_RC_UP is on its way, or has been taken */
    bool is_up;
    bool is_dead;    /* it carries nothing more */
    bool is_useless; /* its user knows that only `close` may follow */
    bool is_opening;
    bool is_closing;   /* its user has closed it, but it works on */
    bool is_closed;    /* it is gone */
    bool is_forgotten; /* no event names it again */
    rdmud_rc_token_t *token;
    uint32_t datagrams; /* taken, and not yet polled at the other QP or, on an adapter, completed */
    uint32_t transfers;
    rdmud_time_t last_due;
    rdmud_time_t stalled_until;
    RDMUD_QUEUE(struct sim_job) held; /* what it sent and a stall keeps back */
    struct sim_job *stale_writes;     /* that land here at the last moment, as it closes */

    /* The rest is used only on an adapter. */
    sim_fifo_t requests;
    sim_fifo_t responses; /* to the other QP's reads */
    uint64_t reads_started;
    uint64_t reads_finished;
    RDMUD_QUEUE(struct sim_job) acked; /* requests that complete only after an earlier read */
};

/* A datagram, a transfer or an event, from its start until its user has it. */
typedef struct sim_job {
    sim_alarm_t alarm;
    struct sim_job *next;
    sim_qp_t *qp;
    rdmud_arrival_t arrival;  /* of a datagram; else `link` is NULL */
    const sim_qp_t *receiver; /* of a datagram */
    sim_gather_t gather;      /* of a datagram */
    rdmud_rc_event_kind_t event;
    rdmud_transfer_t transfer;
    uint32_t moved;        /* bytes of it */
    uint64_t reads_before; /* that its QP started */
    bool is_released;      /* from a stall, just now */
    _Alignas(uint64_t) uint8_t data[];
} sim_job_t;

static inline sim_rc_t *rc_of(rdmud_rc_t *base)
{
    return RDMUD_CONTAINER_OF(base, sim_rc_t, base);
}

static inline sim_rc_t *rc_at(rdmud_link_t *link)
{
    return rc_of(RDMUD_CONTAINER_OF(link, rdmud_rc_t, link));
}

static inline sim_network_t *network_of(const sim_rc_t *rc)
{
    return rc->link->port.network;
}

/* NULL unless the port's timing is an adapter's. */
static inline sim_adapter_t *adapter_of(const sim_rc_t *rc)
{
    return rc->link->config.adapter;
}

/* These are in rc.c. */
sim_qp_t *sim_qp_follow(sim_rc_t *rc, const rdmud_route_t *route);
void sim_qp_break(sim_qp_t *qp);
sim_job_t *sim_job_create(sim_qp_t *qp, size_t length, void (*ring)(sim_alarm_t *));
void sim_job_ring_after(sim_job_t *job, rdmud_time_t delay);
void sim_job_raise_event(sim_alarm_t *alarm);
void sim_rc_complete(sim_rc_t *rc, sim_job_t *job);

/* These are in rc_traffic.c. The first four are operations of link/link.h and link/rc.h. */
int sim_rc_send(rdmud_link_t *base, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                int count);
int sim_rc_poll(rdmud_link_t *base, rdmud_arrival_t **arrivals);
void sim_rc_release(rdmud_link_t *base, rdmud_arrival_t *arrival);
bool sim_rc_transfer(rdmud_rc_t *base, const rdmud_route_t *route,
                     const rdmud_transfer_t *transfer);
void sim_job_land_stale_write(sim_alarm_t *alarm);

#endif
