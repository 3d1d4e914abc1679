#include "link/verbs/ud/srd.h"

#include "link/datagram.h"
#include "link/verbs/ud/datapath.h"
#include "link/verbs/ud/queues.h"

#include <stdlib.h>

#define NOT_POSTED UINT64_MAX

/* A send queue entry, and the send buffer of the same index. */
typedef struct rdmud_srd_request {
    rdmud_arrival_t end; /* a transfer's; `owner` is NULL for a datagram */
    uint64_t number;     /* `sent` when it was posted */
    rdmud_ah_ref_t ah;
    struct rdmud_srd_request *next_free;
} request_t;

/* The last quarter of the send queue is closed to transfers, and to any port that holds half of it.
 * So a host that has stopped answering does not silence us towards the others. */
static uint32_t unreserved_room(const rdmud_ud_t *ud)
{
    return ud->link.send_room - RDMUD_MIN(ud->link.send_room, ud->send_depth / 4);
}

static uint32_t room_for(const rdmud_ud_t *ud, rdmud_ah_ref_t ah)
{
    if (0 != unreserved_room(ud)) {
        return unreserved_room(ud);
    }
    uint32_t held = 0;
    for (uint32_t i = 0; i < ud->send_depth; i++) {
        held += NOT_POSTED != ud->srd.requests[i].number && ah == ud->srd.requests[i].ah;
    }
    return 2 * held >= ud->send_depth ? 0 : ud->link.send_room;
}

/* Transfers get at most half of the send queue. */
static void count_room(rdmud_ud_t *ud)
{
    rdmud_ud_count_room(ud);
    uint32_t share = RDMUD_MAX(ud->send_depth / 2, 1U);
    ud->srd.rdma.room = RDMUD_MIN(unreserved_room(ud), share - ud->srd.transfers);
}

static uint64_t id_of(const rdmud_ud_t *ud, const request_t *request)
{
    return (uint64_t) (request - ud->srd.requests) << 1 | RDMUD_WORK_IS_SEND;
}

/* Takes the first free request, which has just been posted. */
static void take_request(rdmud_ud_t *ud, rdmud_ah_ref_t ah, void *cookie)
{
    request_t *request = ud->srd.first_free;
    ud->srd.first_free = request->next_free;
    request->number = ud->sent++;
    request->ah = ah;
    request->end.owner = cookie;
    ud->srd.transfers += NULL != cookie;
    count_room(ud);
}

static void free_request(rdmud_ud_t *ud, request_t *request)
{
    request->number = NOT_POSTED;
    request->next_free = ud->srd.first_free;
    ud->srd.first_free = request;
    ud->srd.transfers -= NULL != request->end.owner;
    ud->retired++;
    count_room(ud);
}

uint64_t rdmud_srd_oldest_request(const rdmud_ud_t *ud)
{
    uint64_t oldest = ud->sent;
    for (uint32_t i = 0; ud->retired != ud->sent && i < ud->send_depth; i++) {
        oldest = RDMUD_MIN(oldest, ud->srd.requests[i].number);
    }
    return oldest;
}

/* Fills the link's chain from the first free requests, and returns its length. Nothing is gathered,
 * because a request can outlast the pinning of its memory, and the QP would then fail for all
 * peers. */
static int build_chain(rdmud_ud_t *ud, const rdmud_ud_route_t *destination,
                       const rdmud_datagram_t *datagrams, int limit)
{
    const request_t *request = ud->srd.first_free;
    int length = 0;
    for (; length < limit && datagrams[length].length <= ud->link.address.mtu; length++) {
        struct ibv_send_wr *work = &ud->chain[length];
        uint8_t *buffer =
            ud->send_buffers + (size_t) (request - ud->srd.requests) * ud->buffer_size;
        rdmud_datagram_flatten(&datagrams[length], buffer + ud->sgid_size);
        work->sg_list->addr = (uintptr_t) buffer;
        work->sg_list->length = ud->sgid_size + datagrams[length].length;
        work->send_flags = IBV_SEND_SIGNALED;
        work->wr_id = id_of(ud, request);
        work->wr.ud.ah = *destination->ah;
        work->wr.ud.remote_qpn = rdmud_srd_qp_number(destination->qp_number);
        work->wr.ud.remote_qkey = destination->qkey;
        work->next = work + 1;
        request = request->next_free;
    }
    return length;
}

int rdmud_srd_send(rdmud_link_t *link, const rdmud_route_t *route,
                   const rdmud_datagram_t *datagrams, int count)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    const rdmud_ud_route_t destination = rdmud_ud_route_of(route);
    int taken = NULL == *destination.ah ? rdmud_ud_send_unresolved(ud, route) : -1;
    if (taken >= 0) {
        return taken;
    }
    int limit = (int) RDMUD_MIN((uint32_t) count, room_for(ud, destination.ah));
    int length = build_chain(ud, &destination, datagrams, limit);
    if (0 == length) {
        return 0 == limit ? 0 : rdmud_ud_count_as_lost(ud, EMSGSIZE);
    }
    ud->chain[length - 1].next = NULL;
    link->posts++;
    struct ibv_send_wr *refused = ud->chain;
    int error = ibv_post_send(ud->qp, ud->chain, &refused);
    taken = 0 == error ? length : (int) (refused - ud->chain);
    for (int i = 0; i < taken; i++) {
        take_request(ud, destination.ah, NULL);
    }
    return 0 == error ? taken : taken + rdmud_ud_count_as_lost(ud, error);
}

/* EFA takes RDMA only through the extended calls. */
static bool start_transfer(rdmud_link_t *link, const rdmud_route_t *route,
                           const rdmud_transfer_t *transfer)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    const rdmud_ud_route_t destination = rdmud_ud_route_of(route);
    if (NULL == *destination.ah) {
        return false;
    }
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ud->qp);
    ibv_wr_start(qp);
    qp->wr_id = id_of(ud, ud->srd.first_free);
    qp->wr_flags = IBV_SEND_SIGNALED;
    if (transfer->is_write) {
        ibv_wr_rdma_write(qp, transfer->remote_key, transfer->remote);
    } else {
        ibv_wr_rdma_read(qp, transfer->remote_key, transfer->remote);
    }
    ibv_wr_set_ud_addr(qp, *destination.ah, rdmud_srd_qp_number(destination.qp_number),
                       destination.qkey);
    ibv_wr_set_sge(qp, transfer->local_key, (uintptr_t) transfer->local, transfer->length);
    link->posts++;
    if (0 != ibv_wr_complete(qp)) {
        return false;
    }
    take_request(ud, destination.ah, transfer->cookie);
    return true;
}

static unsigned remote_link(const rdmud_route_t *route)
{
    return rdmud_srd_link_index(rdmud_ud_route_of(route).qp_number);
}

/* A request that fails leaves the QP in service, unless the fault is the QP's own. Returns the
 * arrival that ends a transfer, or NULL for a datagram. */
static rdmud_arrival_t *end_request(rdmud_ud_t *ud, const struct ibv_wc *completion)
{
    request_t *request = &ud->srd.requests[completion->wr_id >> 1];
    enum ibv_wc_status status = completion->status;
    if (IBV_WC_WR_FLUSH_ERR == status || IBV_WC_LOC_QP_OP_ERR == status
        || IBV_WC_LOC_PROT_ERR == status) {
        rdmud_ud_revive(ud);
    }
    if (NULL != request->end.owner) {
        request->end.has_failed = IBV_WC_SUCCESS != status;
        return &request->end;
    }
    if (IBV_WC_SUCCESS != status) {
        rdmud_ud_count_as_lost(ud, IBV_WC_RNR_RETRY_EXC_ERR == status ? ENOBUFS : EIO);
    }
    free_request(ud, request);
    return NULL;
}

int rdmud_srd_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    int count = ibv_poll_cq(ud->completions.cq, RDMUD_MAX_POLL, ud->polled);
    link->may_hold_more = RDMUD_MAX_POLL == count;
    int lent = 0;
    int receives = RDMUD_MIN(count, 0); /* which passes on a failure of the poll */
    for (int i = 0; i < count; i++) {
        if (0 == (ud->polled[i].wr_id & RDMUD_WORK_IS_SEND)) {
            ud->polled[receives++] = ud->polled[i];
        } else {
            arrivals[lent] = end_request(ud, &ud->polled[i]);
            lent += NULL != arrivals[lent];
        }
    }
    lent += rdmud_ud_take_completions(ud, ud->polled, receives, arrivals + lent);
    if (rdmud_ud_is_starving(ud)) {
        rdmud_ud_repost(ud);
    }
    count_room(ud);
    return lent;
}

void rdmud_srd_release(rdmud_link_t *link, rdmud_arrival_t *arrival)
{
    if (NULL == arrival->owner) {
        rdmud_ud_release(link, arrival);
    } else {
        free_request(rdmud_ud_of(link), RDMUD_CONTAINER_OF(arrival, request_t, end));
    }
}

bool rdmud_srd_start(rdmud_ud_t *ud)
{
    ud->srd.requests = calloc(ud->send_depth, sizeof(request_t));
    if (NULL == ud->srd.requests) {
        return false;
    }
    for (uint32_t i = 0; i < ud->send_depth; i++) {
        ud->srd.requests[i] = (request_t){.end = {.link = &ud->link, .data = ud->send_buffers},
                                          .number = NOT_POSTED,
                                          .next_free = ud->srd.first_free};
        ud->srd.first_free = &ud->srd.requests[i];
    }
    const rdmud_srd_abilities_t *abilities = &ud->device.srd;
    ud->srd.rdma = (rdmud_rdma_t){.transfer = start_transfer,
                                  .remote_link = remote_link,
                                  .max_read = abilities->max_read,
                                  .max_write = abilities->max_write};
    ud->link.rdma = 0 == (abilities->max_read | abilities->max_write) ? NULL : &ud->srd.rdma;
    count_room(ud);
    return true;
}
