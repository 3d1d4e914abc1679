/* The connections and RDMA of a simulated link. It fails the test when its user breaks the contract
 * of link/rc.h, and takes every liberty that the contract allows: QPs are made, come up and go
 * late and apart, a break is noticed late and maybe at one QP only, a pinned piece is read only as
 * it arrives, a connection stalls, a transfer lands in parts, and a write that was on its way when
 * its QP broke or closed lands much later, unless the other QP is gone too. */
#ifndef SIM_RC_H
#define SIM_RC_H

#include "core/util/queue.h"
#include "link/rc.h"
#include "tests/sim/link.h"

typedef struct sim_rc_config {
    uint32_t window;      /* these four as in rdmud_rc_t */
    uint32_t max_message; /* raised to the link's MTU */
    uint32_t transfer_depth;
    uint32_t max_transfer;
    rdmud_time_t lag; /* most that coming up, noticing a break, or a stale write takes */
    double deferral;  /* the chance that an `open` or a `close` takes up to `lag` too */
    double open_failure;
    double connect_failure;
    double breakage; /* the chance for each datagram and each part of a transfer */
    double stalling; /* likewise, that its direction or both stall for up to `longest_stall` */
    rdmud_time_t longest_stall;
    uint32_t srq_depth; /* only on an adapter, where a sender that finds it empty must wait */
} sim_rc_config_t;

typedef struct sim_qp sim_qp_t;

typedef struct sim_rc {
    rdmud_rc_t base;
    sim_link_t *link;
    sim_rc_config_t config; /* a test may change the chances and `lag` at any time */
    uint32_t most_qps;      /* that may be open at once */

    uint32_t open_qps;
    uint32_t waiting; /* datagrams and events that the next poll would find */
    uint32_t on_loan;
    uint64_t lost_datagrams;
    uint64_t cut_transfers;
    uint64_t breaks;       /* QPs that broke before their user closed them */
    uint64_t stalls;       /* that held something up */
    uint64_t transfers[2]; /* started, by `is_aside` */
    rdmud_time_t polled_at;

    sim_qp_t **qps; /* closed ones too */
    uint32_t qp_count;
    uint32_t receives;                       /* that are posted to the SRQ */
    uint32_t idle_receives;                  /* that wait to be posted again */
    RDMUD_QUEUE(struct sim_job) completions; /* for the next poll */
    RDMUD_QUEUE(struct sim_job) events;      /* for `next_event` */
} sim_rc_t;

/* Gives the link connections. They last until sim_rc_destroy, which follows every link's close. */
void sim_rc_attach(sim_rc_t *rc, sim_link_t *link, const sim_rc_config_t *config,
                   uint32_t most_qps);
void sim_rc_destroy(sim_rc_t *rc);

/* Makes bytes of the test's own arrive by some connection. Returns false if none is up. */
bool sim_rc_inject(sim_rc_t *to, const void *data, uint32_t length);

/* Lets a QP that is being made be connected before its event has come. */
void sim_rc_hasten(sim_rc_t *rc, const rdmud_route_t *route);

/* For that long, the connections that the port has now deliver nothing in either direction, as
 * after a lost packet. They stay up, and then deliver in order what they had. */
void sim_rc_stall(sim_rc_t *rc, rdmud_time_t duration);

/* Breaks every open QP. */
void sim_rc_break(sim_rc_t *rc);

#endif
