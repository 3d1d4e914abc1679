#include "link/verbs/rc/send.h"

#include "link/datagram.h"
#include "link/sigpipe.h"
#include "link/verbs/rc/events.h"
#include "link/verbs/rc/pool.h"

#include <endian.h>

/* The wr_id of a datagram has its number above the kind of work. Above that is the number of its
 * long buffer plus one, or 0. */
enum {
    NUMBER_SHIFT = 2,
    BUFFER_SHIFT = NUMBER_SHIFT + 32,
};

static RDMUD_OUT_OF_LINE int post_without_signal(struct ibv_qp *qp, struct ibv_send_wr *chain)
{
    struct ibv_send_wr *refused = NULL;
    bool is_held = rdmud_sigpipe_hold();
    int error = ibv_post_send(qp, chain, &refused);
    rdmud_sigpipe_discard(is_held);
    return error;
}

static inline bool check_post(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    if (RDMUD_UNLIKELY(0 != error)) {
        rdmud_rc_break(port, ep, error);
        return false;
    }
    return true;
}

static inline bool post(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, struct ibv_send_wr *chain)
{
    struct ibv_send_wr *refused = NULL;
    port->rc.link.posts++;
    return check_post(port, ep,
                      RDMUD_UNLIKELY(port->raises_sigpipe)
                          ? post_without_signal(ep->qp, chain)
                          : ibv_post_send(ep->qp, chain, &refused));
}

static inline uint32_t credits_of(const rdmud_rc_ep_t *ep)
{
    return ep->needs_credit ? (uint8_t) (ep->peer.credits + ep->mailbox->credits - ep->sent)
                            : UINT32_MAX;
}

static inline uint32_t room_of(const rdmud_rc_port_t *port, const rdmud_rc_ep_t *ep)
{
    uint32_t entries = RDMUD_EP_UP == ep->state ? port->send_depth - (ep->sent - ep->completed) : 0;
    uint32_t credits = credits_of(ep);
    return RDMUD_MIN(entries, credits);
}

bool rdmud_rc_lacks_credits(const rdmud_rc_port_t *port)
{
    for (uint32_t i = 0; i < port->max_eps; i++) {
        const rdmud_rc_ep_t *ep = port->eps[i];
        if (NULL != ep && RDMUD_EP_UP == ep->state && 0 == credits_of(ep)) {
            return true;
        }
    }
    return false;
}

/* The datagram that fills the connection is left to `send`, which signals it. */
static inline void renew_fast_limit(const rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    uint32_t room = ep->writes || port->raises_sigpipe ? 0 : room_of(port, ep);
    ep->fast_limit = ep->sent + room - (0 != room);
}

static inline uint64_t next_work_id(rdmud_rc_ep_t *ep)
{
    return ((uint64_t) ++ep->sent << NUMBER_SHIFT) + RDMUD_WORK_DATAGRAM;
}

static inline unsigned signalled_in_turn(const rdmud_rc_port_t *port, const rdmud_rc_ep_t *ep,
                                         unsigned flags)
{
    return 0 == (ep->sent & port->signal_mask) ? flags | IBV_SEND_SIGNALED : flags;
}

static inline void number_request(const rdmud_rc_port_t *port, rdmud_rc_ep_t *ep,
                                  struct ibv_send_wr *request, unsigned flags)
{
    request->wr_id = next_work_id(ep);
    request->send_flags = signalled_in_turn(port, ep, flags);
}

static void turn_into_write(const rdmud_rc_ep_t *ep, struct ibv_send_wr *request)
{
    atomic_thread_fence(memory_order_acquire); /* the order was written before the credits */
    uint8_t buffer = ep->mailbox->peer_order[(uint8_t) (ep->sent - 1)];
    request->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request->imm_data = htobe32(buffer);
    request->wr.rdma.remote_addr =
        ep->peer.buffers + (uint64_t) buffer * rdmud_buffer_size(ep->peer.max_message);
    request->wr.rdma.rkey = ep->peer.buffers_key;
}

static inline struct ibv_sge segment_of(const struct ibv_mr *region, size_t offset, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t) region->addr + offset, length, region->lkey};
}

static inline void copy_pieces(const rdmud_datagram_t *datagram, uint32_t count,
                               const struct ibv_sge *segment)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): verbs carries it as an integer */
    uint8_t *target = (uint8_t *) (uintptr_t) segment->addr;
    for (uint32_t i = 0; i < count; i++) {
        rdmud_copy_bytes(target, datagram->pieces[i].base, datagram->pieces[i].length);
        target += datagram->pieces[i].length;
    }
}

/* Copies the whole datagram to a long buffer, or returns false if the endpoint may have no more. It
 * borrows only while more are free than it holds, so a stalled connection takes about half of what
 * it finds. The request is signalled, so that an idle connection holds none. */
static RDMUD_OUT_OF_LINE bool describe_long(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep,
                                            const rdmud_datagram_t *datagram,
                                            struct ibv_send_wr *request)
{
    unsigned buffer = RDMUD_RC_OWN_BUFFER;
    if (0 == ep->held_buffers >> RDMUD_RC_OWN_BUFFER) {
        *request->sg_list = segment_of(ep->send_buffers, 0, datagram->length);
    } else if (__builtin_popcountll(port->free_buffers) >= __builtin_popcountll(ep->held_buffers)) {
        buffer = (unsigned) __builtin_ctzll(port->free_buffers);
        *request->sg_list =
            segment_of(port->send_buffers, (size_t) buffer * port->buffer_size, datagram->length);
    } else {
        return false;
    }
    port->free_buffers &= ~(UINT64_C(1) << buffer);
    ep->held_buffers |= UINT64_C(1) << buffer;
    copy_pieces(datagram, datagram->piece_count, request->sg_list);
    number_request(port, ep, request, IBV_SEND_SIGNALED);
    request->wr_id |= (uint64_t) (buffer + 1) << BUFFER_SHIFT;
    return true;
}

/* Fills in the request's SGEs, of which `sg_list` has room for two, and its number and flags.
 * Returns false if there is no buffer for it. */
static inline bool describe(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep,
                            const rdmud_datagram_t *datagram, struct ibv_send_wr *request)
{
    struct ibv_sge *segments = request->sg_list;
    unsigned flags = datagram->length <= ep->inline_size ? IBV_SEND_INLINE : 0;
    uint32_t count = datagram->piece_count;
    const rdmud_piece_t *last = &datagram->pieces[count - 1];
    if (0 != flags && 1 == count) {
        segments[0] = (struct ibv_sge){(uintptr_t) last->base, datagram->length, 0};
        number_request(port, ep, request, flags);
        return true;
    }
    uint32_t copied = datagram->length;
    if (copied > RDMUD_RC_SHORT_SIZE) {
        copied -= (uint32_t) last->length;
        if (!datagram->is_pinned || !port->can_gather || copied > RDMUD_RC_SHORT_SIZE) {
            return describe_long(port, ep, datagram, request);
        }
        segments[1] =
            (struct ibv_sge){(uintptr_t) last->base, (uint32_t) last->length, datagram->local_key};
        request->num_sge = 2;
        count--;
        /* Soft-iWARP lends the pages of an unsignalled send to TCP, beyond any completion. */
        flags = port->is_iwarp ? IBV_SEND_SIGNALED : 0;
    }
    segments[0] =
        segment_of(ep->send_buffers,
                   port->buffer_size + (size_t) ep->short_index * RDMUD_RC_SHORT_SIZE, copied);
    ep->short_index = ep->short_index + 1 == port->send_depth ? 0 : ep->short_index + 1;
    copy_pieces(datagram, count, segments);
    number_request(port, ep, request, flags);
    return true;
}

int rdmud_rc_send(rdmud_link_t *link, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                  int count)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    rdmud_rc_ep_t *ep = rdmud_rc_ep_of(route);
    struct ibv_send_wr chain[RDMUD_BEST_CHAIN];
    struct ibv_sge segments[RDMUD_BEST_CHAIN][2];
    int room = (int) room_of(port, ep);
    int limit = RDMUD_MIN(RDMUD_MIN(count, room), RDMUD_BEST_CHAIN);
    int length = 0;
    for (; length < limit && datagrams[length].length <= ep->max_message; length++) {
        /* Clearing a whole ibv_send_wr is costly, so only what the provider reads is set. */
        struct ibv_send_wr *request = &chain[length];
        request->next = request + 1;
        request->sg_list = segments[length];
        request->num_sge = 1;
        request->opcode = IBV_WR_SEND;
        request->imm_data = 0;
        if (!describe(port, ep, &datagrams[length], request)) {
            break;
        }
        if (RDMUD_UNLIKELY(ep->writes)) {
            turn_into_write(ep, request);
        }
    }
    if (RDMUD_LIKELY(0 != length)) {
        chain[length - 1].next = NULL;
        chain[length - 1].send_flags |= length == room ? IBV_SEND_SIGNALED : 0;
        renew_fast_limit(port, ep);
        return post(port, ep, chain) ? length : 0;
    }
    if (0 == limit || datagrams->length <= ep->max_message) {
        return 0;
    }
    port->rc.link.last_error = EMSGSIZE;
    port->rc.link.errors++;
    return 1;
}

static RDMUD_OUT_OF_LINE bool post_one(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, const void *bytes,
                                       uint32_t length)
{
    ep->fast_segment.addr = (uintptr_t) bytes;
    ep->fast_segment.length = length;
    number_request(port, ep, &ep->fast_request, IBV_SEND_INLINE);
    struct ibv_send_wr *refused;
    return check_post(port, ep, ibv_post_send(ep->qp, &ep->fast_request, &refused));
}

bool rdmud_rc_send_one(rdmud_link_t *link, const rdmud_route_t *route, const void *bytes,
                       uint32_t length)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    rdmud_rc_ep_t *ep = rdmud_rc_ep_of(route);
    if (RDMUD_UNLIKELY(length > ep->inline_size || ep->sent == ep->fast_limit)) {
        return rdmud_send_as_batch(link, route, bytes, length);
    }
    link->posts++;
    struct ibv_qp_ex *qp = ep->extended;
    if (NULL == qp) {
        return post_one(port, ep, bytes, length);
    }
    ibv_wr_start(qp);
    qp->wr_id = next_work_id(ep);
    qp->wr_flags = signalled_in_turn(port, ep, IBV_SEND_INLINE);
    ibv_wr_send(qp);
    ibv_wr_set_inline_data(qp, (void *) bytes, length);
    return check_post(port, ep, ibv_wr_complete(qp));
}

/* Returns a request that moves bytes between our mailbox and the peer's. */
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
        .wr_id = RDMUD_WORK_TRANSFER,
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
    rdmud_rc_mailbox_t *mailbox = ep->mailbox;
    struct ibv_sge total = {(uintptr_t) &mailbox->returned, 1, port->mailboxes->lkey};
    struct ibv_sge order = {(uintptr_t) mailbox->own_order, sizeof(mailbox->own_order), total.lkey};
    struct ibv_send_wr chain[] = {
        between_mailboxes(ep, &order, IBV_WR_RDMA_WRITE, offsetof(rdmud_rc_mailbox_t, peer_order)),
        between_mailboxes(ep, &total, IBV_WR_RDMA_WRITE, offsetof(rdmud_rc_mailbox_t, credits)),
    };
    chain[0].wr_id = chain[1].wr_id = RDMUD_WORK_CREDITS;
    chain[0].send_flags = 0;
    chain[0].next = &chain[1];
    ep->is_returning_credits = true;
    (void) post(port, ep, &chain[ep->writes ? 0 : 1]);
}

static void refill_if_due(rdmud_rc_port_t *port, const rdmud_rc_ep_t *ep)
{
    if (NULL != ep->pool && rdmud_rc_pool_is_due(ep->pool)) {
        rdmud_rc_pool_refill(port, ep->pool);
    }
}

void rdmud_rc_finish_send(rdmud_rc_port_t *port, const struct ibv_wc *completion)
{
    rdmud_rc_ep_t *ep = rdmud_rc_ep_numbered(port, completion->qp_num);
    if (NULL == ep) {
        return;
    }
    rdmud_rc_work_t work = completion->wr_id & RDMUD_WORK_MASK;
    if (IBV_WC_SUCCESS != completion->status) {
        rdmud_rc_break(port, ep, EIO);
    } else if (RDMUD_WORK_DATAGRAM == work) {
        uint64_t buffer = completion->wr_id >> BUFFER_SHIFT;
        if (0 != buffer) {
            rdmud_rc_free_long(port, ep, UINT64_C(1) << (buffer - 1));
        }
        ep->completed = (uint32_t) (completion->wr_id >> NUMBER_SHIFT);
        renew_fast_limit(port, ep);
    } else if (RDMUD_WORK_TRANSFER == work) {
        ep->transfers_done++;
        rdmud_rc_queue_events(port, ep);
    } else {
        ep->is_returning_credits = false;
        refill_if_due(port, ep);
    }
}

void rdmud_rc_come_up(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    if (RDMUD_EP_CONNECTING == ep->state) {
        ep->state = RDMUD_EP_UP;
        ep->fast_request =
            (struct ibv_send_wr){.sg_list = &ep->fast_segment, .num_sge = 1, .opcode = IBV_WR_SEND};
        renew_fast_limit(port, ep);
        ep->must_report_up = true;
        rdmud_rc_queue_events(port, ep);
        refill_if_due(port, ep);
    }
}
