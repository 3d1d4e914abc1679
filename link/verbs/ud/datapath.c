#include "link/verbs/ud/datapath.h"

#include "link/address.h"
#include "link/datagram.h"
#include "link/trouble.h"
#include "link/verbs/ud/queues.h"

#include <netinet/ip.h>

enum {
    LEAST_GATHER = 512 /* a shorter piece is copied, which spares the adapter a second DMA read */
};

static inline uint64_t id_of_send(uint64_t number)
{
    return number << 1 | RDMUD_WORK_IS_SEND;
}

static inline unsigned flags_of_send(const rdmud_ud_t *ud, uint64_t number, unsigned flags)
{
    return 0 == ((number + 1) & ud->signal_mask) ? flags | IBV_SEND_SIGNALED : flags;
}

static inline void address_request(const rdmud_ud_t *ud, struct ibv_send_wr *request,
                                   const rdmud_route_t *route, uint64_t number, unsigned flags)
{
    request->wr_id = id_of_send(number);
    request->send_flags = flags_of_send(ud, number, flags);
    const rdmud_ud_route_t destination = rdmud_ud_route_of(route);
    request->wr.ud.ah = *destination.ah;
    request->wr.ud.remote_qpn = destination.qp_number;
    request->wr.ud.remote_qkey = destination.qkey;
}

static inline int count_as_sent(rdmud_ud_t *ud, int count)
{
    ud->sent += (uint64_t) count;
    ud->link.send_room -= (uint32_t) count;
    return count;
}

int rdmud_ud_count_as_lost(rdmud_ud_t *ud, int error)
{
    ud->link.last_error = 0 != ud->device.outage ? ud->device.outage : error;
    ud->link.errors++;
    return 1;
}

RDMUD_OUT_OF_LINE int rdmud_ud_send_unresolved(rdmud_ud_t *ud, const rdmud_route_t *route)
{
    int error = rdmud_ah_resolve(&ud->ah_cache, rdmud_ud_route_of(route).ah);
    if (0 == error) {
        return -1;
    }
    if (ENOMEM == error) {
        rdmud_trouble(RDMUD_TROUBLE_MEMORY, error);
    }
    return EINPROGRESS == error ? 0 : rdmud_ud_count_as_lost(ud, error);
}

static inline bool lacks_ah(const rdmud_route_t *route)
{
    return NULL == *rdmud_ud_route_of(route).ah;
}

static int position_in(const struct ibv_send_wr *chain, const struct ibv_send_wr *request)
{
    int position = 0;
    for (; NULL != chain && chain != request; chain = chain->next) {
        position++;
    }
    return position;
}

/* Some devices (EFA) refuse unsignalled sends, and nothing but trying one reveals it. */
static bool retry_signalled(rdmud_ud_t *ud, struct ibv_send_wr *first)
{
    struct ibv_send_wr request = *first;
    struct ibv_send_wr *refused = NULL;
    request.next = NULL;
    request.send_flags |= IBV_SEND_SIGNALED;
    ud->link.posts++;
    if (0 != ibv_post_send(ud->qp, &request, &refused)) {
        return false;
    }
    ud->signal_mask = 0;
    return true;
}

/* The requests before `refused` were posted; all were, if it is NULL. Returns the number taken. */
static RDMUD_OUT_OF_LINE int post_failed(rdmud_ud_t *ud, struct ibv_send_wr *chain,
                                         const struct ibv_send_wr *refused, int error)
{
    int posted = count_as_sent(ud, position_in(chain, refused));
    if (ENOMEM == error || EAGAIN == error) {
        ud->link.last_error = error;
        return posted;
    }
    if (0 == ud->sent && 0 != ud->signal_mask && retry_signalled(ud, chain)) {
        return count_as_sent(ud, 1);
    }
    rdmud_ud_count_as_lost(ud, error);
    rdmud_ud_revive(ud);
    return NULL == refused ? posted : posted + 1;
}

/* Copies all pieces but the last to the send buffer, and points the second SGE at the last. */
static inline void gather(const rdmud_ud_t *ud, const rdmud_datagram_t *datagram, uint8_t *buffer,
                          struct ibv_sge *segments)
{
    const rdmud_piece_t *last = &datagram->pieces[datagram->piece_count - 1];
    uint8_t *end = buffer + ud->sgid_size;
    for (const rdmud_piece_t *piece = datagram->pieces; piece != last; piece++) {
        rdmud_copy_bytes(end, piece->base, piece->length);
        end += piece->length;
    }
    segments[0].addr = (uintptr_t) buffer;
    segments[0].length = (uint32_t) (end - buffer);
    segments[1] =
        (struct ibv_sge){(uintptr_t) last->base, (uint32_t) last->length, datagram->local_key};
}

/* Sets the request's SGEs, using the send buffer as far as needed. Returns its send flags. */
static inline unsigned load_request(const rdmud_ud_t *ud, const rdmud_datagram_t *datagram,
                                    uint8_t *buffer, struct ibv_send_wr *request)
{
    bool is_inline = datagram->length <= ud->inline_size;
    if (datagram->is_pinned && !is_inline && ud->device.ud_gathers
        && datagram->pieces[datagram->piece_count - 1].length >= LEAST_GATHER) {
        gather(ud, datagram, buffer, request->sg_list);
        request->num_sge = 2;
        return 0;
    }
    const void *bytes = datagram->pieces[0].base;
    if (!is_inline || 1 != datagram->piece_count) {
        rdmud_datagram_flatten(datagram, buffer + ud->sgid_size);
        bytes = buffer;
    }
    request->sg_list->addr = (uintptr_t) bytes;
    request->sg_list->length = ud->sgid_size + datagram->length;
    request->num_sge = 1;
    return is_inline ? IBV_SEND_INLINE : 0;
}

int rdmud_ud_send(rdmud_link_t *link, const rdmud_route_t *route, const rdmud_datagram_t *datagrams,
                  int count)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    if (RDMUD_UNLIKELY(lacks_ah(route))) {
        int taken = rdmud_ud_send_unresolved(ud, route);
        if (taken >= 0) {
            return taken;
        }
    }
    int limit = (int) RDMUD_MIN((uint32_t) count, ud->link.send_room);
    uint32_t index = (uint32_t) (ud->sent % ud->send_depth);
    int length = 0;
    for (; length < limit && datagrams[length].length <= ud->link.address.mtu; length++) {
        struct ibv_send_wr *request = &ud->chain[length];
        uint8_t *buffer = ud->send_buffers + (size_t) index * ud->buffer_size;
        unsigned flags = load_request(ud, &datagrams[length], buffer, request);
        request->next = request + 1;
        address_request(ud, request, route, ud->sent + (uint64_t) length, flags);
        index = index + 1 == ud->send_depth ? 0 : index + 1;
    }
    if (RDMUD_UNLIKELY(0 == length)) {
        return 0 == limit ? 0 : rdmud_ud_count_as_lost(ud, EMSGSIZE);
    }
    ud->chain[length - 1].next = NULL;
    ud->link.posts++;
    struct ibv_send_wr *refused = NULL;
    int error = ibv_post_send(ud->qp, ud->chain, &refused);
    return 0 == error ? count_as_sent(ud, length) : post_failed(ud, ud->chain, refused, error);
}

/* Only a single inline send is posted this way. Soft-RoCE's provider in rdma-core 44 adds up the
 * lengths wrongly in ibv_wr_set_sge_list and ibv_wr_set_inline_data_list. */
static inline bool post_extended(const rdmud_ud_t *ud, const rdmud_route_t *route,
                                 const void *bytes, uint32_t length)
{
    struct ibv_qp_ex *qp = ud->extended;
    ibv_wr_start(qp);
    qp->wr_id = id_of_send(ud->sent);
    qp->wr_flags = flags_of_send(ud, ud->sent, IBV_SEND_INLINE);
    ibv_wr_send(qp);
    const rdmud_ud_route_t destination = rdmud_ud_route_of(route);
    ibv_wr_set_ud_addr(qp, *destination.ah, destination.qp_number, destination.qkey);
    ibv_wr_set_inline_data(qp, (void *) bytes, length);
    return 0 == ibv_wr_complete(qp);
}

/* A send that the extended calls refuse is offered to ibv_post_send, whose failures are handled. */
bool rdmud_ud_send_one(rdmud_link_t *link, const rdmud_route_t *route, const void *bytes,
                       uint32_t length)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    if (RDMUD_UNLIKELY(length > ud->inline_size || 0 == link->send_room || lacks_ah(route))) {
        return rdmud_send_as_batch(link, route, bytes, length);
    }
    link->posts++;
    if (NULL != ud->extended && RDMUD_LIKELY(post_extended(ud, route, bytes, length))) {
        return 0 != count_as_sent(ud, 1);
    }
    ud->single_segment.addr = (uintptr_t) bytes;
    ud->single_segment.length = length;
    address_request(ud, &ud->single_request, route, ud->sent, IBV_SEND_INLINE);
    struct ibv_send_wr *refused = NULL;
    int error = ibv_post_send(ud->qp, &ud->single_request, &refused);
    if (RDMUD_UNLIKELY(0 != error)) {
        return 0 != post_failed(ud, &ud->single_request, refused, error);
    }
    return 0 != count_as_sent(ud, 1);
}

RDMUD_OUT_OF_LINE void rdmud_ud_repost(rdmud_ud_t *ud)
{
    if (RDMUD_UNLIKELY(ud->stopped)) {
        if (rdmud_milliseconds_now() >= ud->retry_after) {
            rdmud_ud_revive(ud);
        }
        if (ud->stopped || NULL == ud->idle) {
            return;
        }
    }
    struct ibv_recv_wr *refused = NULL;
    uint32_t left = 0;
    int error = ibv_post_recv(ud->qp, ud->idle, &refused);
    if (RDMUD_LIKELY(0 == error)) {
        refused = NULL;
    } else {
        rdmud_trouble(RDMUD_TROUBLE_POST_RECEIVE, error);
    }
    for (const struct ibv_recv_wr *request = refused; NULL != request; request = request->next) {
        left++;
    }
    ud->posted_count += ud->idle_count - left;
    ud->idle_count = left;
    ud->idle = refused;
}

/* Frees the send queue entries that a completion covers. With selective signalling, that is every
 * send up to this one. When all sends are signalled, they may complete out of order. */
static void retire(rdmud_ud_t *ud, uint64_t number)
{
    if (0 != ud->signal_mask) {
        ud->retired = RDMUD_MAX(ud->retired, number + 1);
    } else if (number >= ud->retired) {
        ud->finished[number % ud->send_depth] = true;
        while (ud->finished[ud->retired % ud->send_depth]) {
            ud->finished[ud->retired++ % ud->send_depth] = false;
        }
    }
    rdmud_ud_count_room(ud);
}

static int errno_of(enum ibv_wc_status status)
{
    return IBV_WC_LOC_LEN_ERR == status ? EMSGSIZE : EIO;
}

static inline rdmud_ud_slot_t *slot_of(const struct ibv_wc *completion)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): verbs carries it as an integer */
    return (rdmud_ud_slot_t *) (uintptr_t) completion->wr_id;
}

static inline bool is_datagram(const rdmud_ud_t *ud, const struct ibv_wc *completion)
{
    return 0 == (completion->wr_id & RDMUD_WORK_IS_SEND) && IBV_WC_SUCCESS == completion->status
           && completion->byte_len >= ud->preamble_size;
}

static inline rdmud_arrival_t *lend(rdmud_ud_t *ud, const struct ibv_wc *completion)
{
    rdmud_ud_slot_t *slot = slot_of(completion);
    slot->completion = *completion;
    slot->on_loan = true;
    slot->arrival.length = completion->byte_len - ud->preamble_size;
    slot->arrival.stride = slot->arrival.length;
    ud->posted_count--;
    return &slot->arrival;
}

RDMUD_OUT_OF_LINE int rdmud_ud_take_completions(rdmud_ud_t *ud, const struct ibv_wc *completions,
                                                int count, rdmud_arrival_t **arrivals)
{
    if (count < 0) {
        rdmud_trouble(RDMUD_TROUBLE_POLL, EIO);
    }
    int lent = 0;
    bool failed = false;
    for (const struct ibv_wc *completion = completions; count > 0; count--, completion++) {
        bool in_error = IBV_WC_SUCCESS != completion->status;
        failed |= in_error;
        if (0 != (completion->wr_id & RDMUD_WORK_IS_SEND)) {
            retire(ud, completion->wr_id >> 1);
            if (in_error) {
                rdmud_ud_count_as_lost(ud, errno_of(completion->status));
            }
        } else if (is_datagram(ud, completion)) {
            arrivals[lent++] = lend(ud, completion);
        } else {
            ud->link.errors += IBV_WC_WR_FLUSH_ERR != completion->status;
            ud->posted_count--;
            rdmud_ud_make_idle(ud, slot_of(completion));
        }
    }
    if (failed) {
        rdmud_ud_revive(ud);
    }
    if (ud->idle_count >= ud->watermark) {
        rdmud_ud_repost(ud);
    }
    return lent;
}

int rdmud_ud_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    int count = ibv_poll_cq(ud->completions.cq, RDMUD_MAX_POLL, ud->polled);
    link->may_hold_more = RDMUD_MAX_POLL == count; /* Some may be completions of sends. */
    if (1 == count && is_datagram(ud, ud->polled)) {
        arrivals[0] = lend(ud, ud->polled);
    } else if (0 != count) {
        count = rdmud_ud_take_completions(ud, ud->polled, count, arrivals);
    }
    if (RDMUD_UNLIKELY(rdmud_ud_is_starving(ud))) {
        rdmud_ud_repost(ud);
    }
    return count;
}

void rdmud_ud_release(rdmud_link_t *link, rdmud_arrival_t *arrival)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    rdmud_ud_make_idle(ud, RDMUD_CONTAINER_OF(arrival, rdmud_ud_slot_t, arrival));
    if (RDMUD_UNLIKELY(ud->idle_count >= ud->watermark || rdmud_ud_is_starving(ud))) {
        rdmud_ud_repost(ud);
    }
}

/* On RoCE v2 the place of the GRH holds the packet's IP header. An IPv4 header fills only its end,
 * and in an IPv6 header the traffic class follows four bits of version. */
bool rdmud_ud_is_marked(const rdmud_link_t *link, const rdmud_arrival_t *arrival)
{
    const rdmud_ud_slot_t *slot = RDMUD_CONTAINER_OF(arrival, rdmud_ud_slot_t, arrival);
    if (RDMUD_FABRIC_ROCE_V2 != link->address.fabric
        || 0 == (slot->completion.wc_flags & IBV_WC_GRH)) {
        return false;
    }
    const uint8_t *grh = arrival->data - rdmud_ud_of(link)->preamble_size;
    unsigned traffic_class =
        rdmud_host_is_ipv4(link->address.host)
            ? grh[RDMUD_GRH_SIZE - sizeof(struct iphdr) + offsetof(struct iphdr, tos)]
            : grh[1] >> 4U;
    return RDMUD_ECN_CONGESTED == (traffic_class & RDMUD_ECN_CONGESTED);
}
