/* The state that the UD modules share.
 *
 * Sends are numbered from 0. Send n holds send buffer n % send_depth, and one send queue entry,
 * until `retired` passes it. Only polled completions advance `retired`, because hardware frees the
 * entries no sooner. srd.h describes how SRD differs. */
#ifndef RDMUD_VERBS_UD_STATE_H
#define RDMUD_VERBS_UD_STATE_H

#include "link/address.h"
#include "link/rdma.h"
#include "link/verbs/queue.h"
#include "link/verbs/ud/ah_cache.h"

#include <string.h>

enum {
    RDMUD_GRH_SIZE = sizeof(struct ibv_grh),
    RDMUD_WORK_IS_SEND = 1, /* the low bit of a send's wr_id; a receive's is its slot's address */
};

/* The contents of an rdmud_route_t. */
typedef struct rdmud_ud_route {
    rdmud_ah_ref_t ah;
    uint32_t qp_number; /* the `port` of the address */
    uint32_t qkey;
} rdmud_ud_route_t;

static inline rdmud_ud_route_t rdmud_ud_route_of(const rdmud_route_t *route)
{
    rdmud_ud_route_t contents;
    memcpy(&contents, route, sizeof(contents));
    return contents;
}

/* A receive buffer: posted, on loan, or idle and waiting to be posted. */
typedef struct rdmud_ud_slot {
    rdmud_arrival_t arrival;
    struct ibv_recv_wr request; /* `next` chains the idle slots */
    struct ibv_wc completion;
    struct ibv_sge segment;
    bool on_loan;
} rdmud_ud_slot_t;

typedef struct rdmud_srd {
    rdmud_rdma_t rdma;
    struct rdmud_srd_request *requests;
    struct rdmud_srd_request *first_free;
    uint32_t transfers;
} rdmud_srd_t;

typedef struct rdmud_ud {
    rdmud_link_t link;
    struct ibv_qp *qp;
    struct ibv_qp_ex *extended; /* the same QP, if `send_one` may use ibv_wr_send; else NULL */
    rdmud_completions_t completions;

    uint64_t sent;
    uint64_t retired;
    uint32_t signal_mask; /* send n is signalled if n + 1 has none of these bits */
    uint32_t inline_size;
    uint32_t sgid_size; /* see rdmud_address_sgid_size; each send buffer starts with our GID */
    uint32_t send_depth;
    struct ibv_send_wr single_request;
    struct ibv_sge single_segment;

    struct ibv_recv_wr *idle;
    uint32_t idle_count;
    uint32_t posted_count;
    uint32_t watermark;
    uint32_t receive_depth;
    uint32_t preamble_size; /* bytes before a received payload: UD's GRH and any source GID */

    bool stopped;        /* the QP has failed, and is not yet back in service */
    int64_t retry_after; /* when to try restarting it, in milliseconds */
    bool *finished;      /* by send buffer; tracks completions if signal_mask is 0 */
    uint8_t *send_buffers;
    uint32_t buffer_size;
    rdmud_ud_slot_t *slots;
    struct ibv_mr *region; /* the send and receive buffers; NULL until started */

    int configured_qkey;
    uint32_t start_psn;
    size_t reserved_bytes; /* our reservation of memlock */
    unsigned qp_faults_seen;
    unsigned shared_faults_seen;
    rdmud_ah_cache_t ah_cache;
    rdmud_device_t device;
    rdmud_srd_t srd;
    char why_no_srd[RDMUD_TEXT_SIZE]; /* empty unless SRD was tried, and failed */

    struct ibv_wc polled[RDMUD_MAX_POLL];
    struct ibv_send_wr chain[RDMUD_MAX_BATCH];
    struct ibv_sge chain_segments[RDMUD_MAX_BATCH][2]; /* the send buffer, and what is gathered */
} rdmud_ud_t;

static inline rdmud_ud_t *rdmud_ud_of(const rdmud_link_t *link)
{
    return RDMUD_CONTAINER_OF(link, rdmud_ud_t, link);
}

static inline void rdmud_ud_count_room(rdmud_ud_t *ud)
{
    ud->link.send_room = ud->stopped ? 0 : ud->send_depth - (uint32_t) (ud->sent - ud->retired);
}

/* True if more buffers are idle than posted. They are then reposted without waiting for the
 * watermark. */
static inline bool rdmud_ud_is_starving(const rdmud_ud_t *ud)
{
    return ud->idle_count > ud->posted_count;
}

static inline void rdmud_ud_make_idle(rdmud_ud_t *ud, rdmud_ud_slot_t *slot)
{
    slot->on_loan = false;
    slot->request.next = ud->idle;
    ud->idle = &slot->request;
    ud->idle_count++;
}

#endif
