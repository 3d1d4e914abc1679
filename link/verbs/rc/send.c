#include "link/verbs/rc/send.h"

#include "link/datagram.h"
#include "link/sigpipe.h"
#include "link/verbs/rc/events.h"

#include <endian.h>

enum {
    INDEX_SHIFT = 16,
    NUMBER_SHIFT = 32,
};

static inline uint64_t work_id(const rdmud_rc_ep_t *ep, rdmud_rc_work_t work, uint32_t number)
{
    return (uint64_t) number << NUMBER_SHIFT | (uint64_t) ep->own.index << INDEX_SHIFT | work;
}

static RDMUD_OUT_OF_LINE int post_without_signal(struct ibv_qp *qp, struct ibv_send_wr *chain)
{
    struct ibv_send_wr *refused = NULL;
    bool is_held = rdmud_sigpipe_hold();
    int error = ibv_post_send(qp, chain, &refused);
    rdmud_sigpipe_discard(is_held);
    return error;
}

static inline bool post(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, struct ibv_send_wr *chain)
{
    struct ibv_send_wr *refused = NULL;
    port->rc.link.posts++;
    int error = RDMUD_UNLIKELY(port->raises_sigpipe) ? post_without_signal(ep->qp, chain)
                                                     : ibv_post_send(ep->qp, chain, &refused);
    if (RDMUD_UNLIKELY(0 != error)) {
        rdmud_rc_break(port, ep, error);
    }
    return 0 == error;
}

static void redirect_to_ring(rdmud_rc_ep_t *ep, struct ibv_send_wr *request)
{
    uint64_t offset = (uint64_t) ep->peer_ring_index * rdmud_buffer_size(ep->peer.address.mtu);
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->imm_data = htobe32(ep->peer.index);
    request->wr.rdma.remote_addr = ep->peer.ring + offset;
    request->wr.rdma.rkey = ep->peer.ring_key;
    ep->peer_ring_index = (ep->peer_ring_index + 1) % ep->peer.credits;
}

/* Sets only the fields that the provider reads, because clearing a whole ibv_send_wr is costly. */
static inline void describe_request(const rdmud_rc_port_t *port, rdmud_rc_ep_t *ep,
                                    struct ibv_send_wr *request, struct ibv_sge *segment,
                                    unsigned flags)
{
    ep->room--;
    request->wr_id = work_id(ep, RDMUD_WORK_DATAGRAM, ++ep->sent);
    request->next = NULL;
    request->sg_list = segment;
    request->num_sge = 1;
    request->opcode = IBV_WR_SEND;
    request->send_flags = 0 == (ep->sent & port->signal_mask) ? flags | IBV_SEND_SIGNALED : flags;
    request->imm_data = 0;
    if (RDMUD_UNLIKELY(ep->writes)) {
        redirect_to_ring(ep, request);
    }
}

static inline void describe(const rdmud_rc_port_t *port, rdmud_rc_ep_t *ep,
                            const rdmud_datagram_t *datagram, struct ibv_send_wr *request,
                            struct ibv_sge *segment)
{
    unsigned flags = datagram->length <= ep->inline_size ? IBV_SEND_INLINE : 0;
    const void *bytes = datagram->pieces[0].base;
    if (0 == flags || 1 != datagram->piece_count) {
        uint8_t *copy =
            (uint8_t *) ep->send_buffers->addr + (size_t) ep->send_index * port->buffer_size;
        ep->send_index = ep->send_index + 1 == port->send_depth ? 0 : ep->send_index + 1;
        rdmud_datagram_flatten(datagram, copy);
        bytes = copy;
    }
    *segment = (struct ibv_sge){(uintptr_t) bytes, datagram->length, ep->send_buffers->lkey};
    describe_request(port, ep, request, segment, flags);
}

static inline uint32_t room_of(const rdmud_rc_ep_t *ep)
{
    if (!ep->needs_credit) {
        return ep->room;
    }
    uint32_t credits = (uint8_t) (ep->peer.credits + ep->mailbox->credits - ep->sent);
    return RDMUD_MIN(ep->room, credits);
}

int rdmud_rc_send(rdmud_link_t *link, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                  int count)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    rdmud_rc_ep_t *ep = rdmud_rc_ep_of(route);
    struct ibv_send_wr chain[RDMUD_BEST_CHAIN];
    struct ibv_sge segments[RDMUD_BEST_CHAIN];
    int room = (int) room_of(ep);
    int limit = RDMUD_MIN(RDMUD_MIN(count, room), RDMUD_BEST_CHAIN);
    int length = 0;
    for (; length < limit && datagrams[length].length <= ep->mtu; length++) {
        describe(port, ep, &datagrams[length], &chain[length], &segments[length]);
        chain[length].next = &chain[length + 1];
    }
    if (RDMUD_LIKELY(0 != length)) {
        chain[length - 1].next = NULL;
        return post(port, ep, chain) ? length : 0;
    }
    if (0 == limit) {
        return 0;
    }
    port->rc.link.last_error = EMSGSIZE;
    port->rc.link.errors++;
    return 1;
}

bool rdmud_rc_send_one(rdmud_link_t *link, const rdmud_route_t *route, const void *bytes,
                       uint32_t length)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    rdmud_rc_ep_t *ep = rdmud_rc_ep_of(route);
    if (RDMUD_UNLIKELY(length > ep->inline_size || 0 == room_of(ep))) {
        return rdmud_send_as_batch(link, route, bytes, length);
    }
    struct ibv_send_wr request;
    struct ibv_sge segment = {(uintptr_t) bytes, length, 0};
    describe_request(port, ep, &request, &segment, IBV_SEND_INLINE);
    return post(port, ep, &request);
}

/* Returns a request that moves one byte between our mailbox and the peer's. */
static struct ibv_send_wr between_mailboxes(const rdmud_rc_ep_t *ep, struct ibv_sge *local,
                                            enum ibv_wr_opcode opcode, size_t remote_offset)
{
    return (struct ibv_send_wr){
        .sg_list = local,
        .num_sge = 1,
        .opcode = opcode,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {ep->peer.mailbox + remote_offset, ep->peer.mailbox_key},
    };
}

/* Posts an RDMA write followed by a one-byte read, whose completion proves that the write has
 * landed. The write's own completion does not. On iWARP it only means that the data has left.
 * Elsewhere it means that the peer's adapter has the data, which orders it only before what that
 * same adapter delivers later. */
static bool post_confirmed(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, struct ibv_send_wr *write)
{
    struct ibv_sge sink = {(uintptr_t) &ep->mailbox->scratch, 1, port->mailboxes->lkey};
    struct ibv_send_wr read =
        between_mailboxes(ep, &sink, IBV_WR_RDMA_READ, offsetof(rdmud_rc_mailbox_t, scratch));
    read.wr_id = write->wr_id;
    struct ibv_send_wr first = *write;
    first.send_flags &= ~(unsigned) IBV_SEND_SIGNALED;
    first.next = &read;
    return post(port, ep, &first);
}

bool rdmud_rc_transfer(rdmud_rc_t *rc, const rdmud_route_t *route, const rdmud_transfer_t *transfer)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    rdmud_rc_ep_t *ep = rdmud_rc_ep_of(route);
    if (RDMUD_EP_UP != ep->state
        || ep->transfers_started - ep->transfers_reported >= rc->transfer_depth) {
        return false;
    }
    bool is_inline = transfer->is_write && transfer->length <= ep->inline_size;
    struct ibv_sge local = {(uintptr_t) transfer->local, transfer->length, transfer->local_key};
    struct ibv_send_wr request = {
        .wr_id = work_id(ep, RDMUD_WORK_TRANSFER, 0),
        .sg_list = &local,
        .num_sge = 1,
        .opcode = transfer->is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
        .send_flags = IBV_SEND_SIGNALED | (is_inline ? IBV_SEND_INLINE : 0),
        .wr.rdma = {transfer->remote, transfer->remote_key},
    };
    ep->cookies[ep->transfers_started++ % RDMUD_RC_TRANSFERS] = transfer->cookie;
    bool must_confirm = transfer->is_write && (port->is_iwarp || transfer->is_aside);
    return must_confirm ? post_confirmed(port, ep, &request) : post(port, ep, &request);
}

void rdmud_rc_return_credits(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    if (0 == ep->credits_owed || ep->is_returning_credits || RDMUD_EP_UP != ep->state) {
        return;
    }
    ep->mailbox->returned += ep->credits_owed;
    ep->credits_owed = 0;
    ep->is_returning_credits = true;
    struct ibv_sge total = {(uintptr_t) &ep->mailbox->returned, 1, port->mailboxes->lkey};
    struct ibv_send_wr request =
        between_mailboxes(ep, &total, IBV_WR_RDMA_WRITE, offsetof(rdmud_rc_mailbox_t, credits));
    request.wr_id = work_id(ep, RDMUD_WORK_CREDITS, 0);
    (void) post(port, ep, &request);
}

void rdmud_rc_finish_send(rdmud_rc_port_t *port, const struct ibv_wc *completion)
{
    rdmud_rc_ep_t *ep = port->eps[(uint16_t) (completion->wr_id >> INDEX_SHIFT)];
    if (NULL == ep || RDMUD_EP_UP != ep->state) {
        return;
    }
    rdmud_rc_work_t work = completion->wr_id & RDMUD_WORK_MASK;
    if (IBV_WC_SUCCESS != completion->status) {
        rdmud_rc_break(port, ep, EIO);
    } else if (RDMUD_WORK_DATAGRAM == work) {
        ep->room = port->send_depth - (ep->sent - (uint32_t) (completion->wr_id >> NUMBER_SHIFT));
    } else if (RDMUD_WORK_TRANSFER == work) {
        ep->transfers_done++;
        rdmud_rc_queue_events(port, ep);
    } else {
        ep->is_returning_credits = false;
        if (NULL != ep->pool || ep->credits_owed > port->credits / 4) {
            rdmud_rc_return_credits(port, ep);
        }
    }
}

void rdmud_rc_come_up(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    if (RDMUD_EP_CONNECTING == ep->state) {
        ep->state = RDMUD_EP_UP;
        ep->room = port->send_depth;
        ep->must_report_up = true;
        rdmud_rc_queue_events(port, ep);
        rdmud_rc_return_credits(port, ep);
    }
}
