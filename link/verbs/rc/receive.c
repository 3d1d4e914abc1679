#include "link/verbs/rc/receive.h"

#include "link/verbs/rc/events.h"
#include "link/verbs/rc/pool.h"
#include "link/verbs/rc/send.h"
#include "link/verbs/rc/tasks.h"

#include <endian.h>

void rdmud_rc_release(rdmud_link_t *link, rdmud_arrival_t *arrival)
{
    rdmud_rc_slot_t *slot = RDMUD_CONTAINER_OF(arrival, rdmud_rc_slot_t, arrival);
    rdmud_rc_pool_t *pool = slot->pool;
    slot->request.next = pool->idle;
    pool->idle = &slot->request;
    pool->idle_count++;
    if (RDMUD_UNLIKELY(rdmud_rc_pool_is_due(pool))) {
        rdmud_rc_pool_refill(rdmud_rc_port_of(link), pool);
    }
}

/* The immediate is the number of the buffer that the peer wrote to. */
static bool was_written_to(const rdmud_rc_ep_t *ep, const struct ibv_wc *completion,
                           const rdmud_rc_slot_t *slot)
{
    return ep->writes && completion->byte_len <= ep->max_message
           && be32toh(completion->imm_data) == slot - slot->pool->slots;
}

/* Handles a receive that has no endpoint, failed, is the iWARP greeting, or came by RDMA write.
 * Returns true if the slot now holds a datagram. */
static RDMUD_OUT_OF_LINE bool take_unusual(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep,
                                           const struct ibv_wc *completion, rdmud_rc_slot_t *slot)
{
    bool succeeded = NULL != ep && IBV_WC_SUCCESS == completion->status;
    if (succeeded && ep->awaits_greeting) {
        ep->awaits_greeting = false;
        ep->was_greeted = true;
        rdmud_rc_come_up(port, ep);
    } else if (succeeded && was_written_to(ep, completion, slot)) {
        return true;
    } else if (NULL != ep) {
        rdmud_rc_break(port, ep, EIO);
    }
    rdmud_rc_release(&port->rc.link, &slot->arrival);
    return false;
}

/* Handles one completion. Returns the slot if it holds a datagram to lend, or else NULL. */
static RDMUD_IN_LINE rdmud_rc_slot_t *take(rdmud_rc_port_t *port, const struct ibv_wc *completion)
{
    if (RDMUD_WORK_RECEIVE != (completion->wr_id & RDMUD_WORK_MASK)) {
        rdmud_rc_finish_send(port, completion);
        return NULL;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): verbs carries it as an integer */
    rdmud_rc_slot_t *slot = (rdmud_rc_slot_t *) (uintptr_t) completion->wr_id;
    rdmud_rc_pool_t *pool = slot->pool;
    pool->posted_count--;
    rdmud_rc_ep_t *ep = rdmud_rc_ep_numbered(port, completion->qp_num);
    if (RDMUD_UNLIKELY(NULL == ep || IBV_WC_SUCCESS != completion->status
                       || IBV_WC_RECV != completion->opcode || ep->awaits_greeting)
        && !take_unusual(port, ep, completion, slot)) {
        return NULL;
    }
    slot->arrival.length = slot->arrival.stride = completion->byte_len;
    slot->arrival.owner = ep->owner;
    if (RDMUD_UNLIKELY(rdmud_rc_pool_is_starving(pool))) {
        rdmud_rc_pool_refill(port, pool);
    }
    return slot;
}

static rdmud_arrival_t *pop_backlog(rdmud_rc_port_t *port)
{
    rdmud_rc_slot_t *slot = RDMUD_CONTAINER_OF(port->backlog, rdmud_rc_slot_t, request);
    port->backlog = slot->request.next;
    return &slot->arrival;
}

static RDMUD_OUT_OF_LINE int do_deferred_work(rdmud_rc_port_t *port, rdmud_arrival_t **arrivals)
{
    port->has_deferred_work = false;
    if (0 != port->ep_count && NULL != port->cm->progress) {
        port->cm->progress(port);
    }
    rdmud_rc_advance(port);
    int lent = 0;
    while (NULL != port->backlog && lent < RDMUD_MAX_POLL) {
        arrivals[lent++] = pop_backlog(port);
    }
    port->has_deferred_work |= NULL != port->backlog;
    return lent;
}

static RDMUD_OUT_OF_LINE int take_all(rdmud_rc_port_t *port, struct ibv_wc *completions, int count,
                                      rdmud_arrival_t **arrivals)
{
    int lent = 0;
    for (;;) {
        for (int i = 0; i < count; i++) {
            rdmud_rc_slot_t *slot = take(port, &completions[i]);
            if (NULL != slot) {
                arrivals[lent++] = &slot->arrival;
            }
        }
        /* A caller that gets no arrival may go to sleep, so in that case the CQ must be emptied. */
        if (RDMUD_LIKELY(RDMUD_MAX_POLL != count || 0 != lent)) {
            break;
        }
        count = ibv_poll_cq(port->completions.cq, RDMUD_MAX_POLL, completions);
    }
    if (RDMUD_UNLIKELY(count < 0)) {
        rdmud_rc_break_all(port, EIO);
    }
    return lent;
}

int rdmud_rc_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    if (RDMUD_UNLIKELY(port->has_deferred_work)) {
        int lent = do_deferred_work(port, arrivals);
        if (0 != lent) {
            return lent;
        }
    }
    if (0 == port->ep_count) {
        return 0;
    }
    struct ibv_wc completions[RDMUD_MAX_POLL];
    int count = ibv_poll_cq(port->completions.cq, RDMUD_MAX_POLL, completions);
    if (1 == count) {
        rdmud_rc_slot_t *slot = take(port, completions);
        if (NULL != slot) {
            arrivals[0] = &slot->arrival;
        }
        return NULL == slot ? 0 : 1;
    }
    return 0 == count ? 0 : take_all(port, completions, count, arrivals);
}

static void push_backlog(rdmud_rc_port_t *port, rdmud_rc_slot_t *slot)
{
    *(NULL == port->backlog ? &port->backlog : port->backlog_end) = &slot->request;
    slot->request.next = NULL;
    port->backlog_end = &slot->request.next;
    port->has_deferred_work = true;
}

/* The loop ends however busy the other connections are, because the buffers that they fill are not
 * reposted meanwhile. */
void rdmud_rc_drain(rdmud_rc_port_t *port)
{
    struct ibv_wc completion;
    while (ibv_poll_cq(port->completions.cq, 1, &completion) > 0) {
        const rdmud_rc_ep_t *ep = rdmud_rc_ep_numbered(port, completion.qp_num);
        rdmud_rc_slot_t *slot = take(port, &completion);
        if (NULL != slot) {
            slot->ep = ep;
            push_backlog(port, slot);
        }
    }
}

void rdmud_rc_drop_backlog(rdmud_rc_port_t *port, const rdmud_rc_ep_t *ep)
{
    struct ibv_recv_wr *rest = port->backlog;
    port->backlog = NULL;
    while (NULL != rest) {
        rdmud_rc_slot_t *slot = RDMUD_CONTAINER_OF(rest, rdmud_rc_slot_t, request);
        rest = rest->next;
        if (ep == slot->ep) {
            rdmud_rc_release(&port->rc.link, &slot->arrival);
        } else {
            push_backlog(port, slot);
        }
    }
}
