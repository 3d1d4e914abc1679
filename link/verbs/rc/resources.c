#include "link/verbs/rc/resources.h"

#include "link/verbs/rc/plan.h"
#include "link/verbs/rc/pool.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/random.h>

static int create_qp(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    struct ibv_qp_init_attr request = {
        .qp_context = &ep->is_flushed,
        .qp_type = IBV_QPT_RC,
        .send_cq = port->completions.cq,
        .recv_cq = port->completions.cq,
        .srq = port->srq,
        .cap = {.max_send_wr = rdmud_rc_max_send_wr(port),
                .max_recv_wr = NULL == port->srq ? port->credits : 0,
                .max_send_sge = port->can_gather ? 2 : 1,
                .max_recv_sge = NULL == port->srq ? 1 : 0},
    };
    ep->qp = rdmud_qp_create_ex(&port->device, &request, port->wanted_inline,
                                port->rc.link.address.mtu, &ep->extended);
    ep->inline_size = request.cap.max_inline_data;
    return NULL == ep->qp ? rdmud_verb_error() : port->cm->prepare(port, ep);
}

static int create_buffers(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    ep->send_buffers = rdmud_device_pin_buffers(&port->device, rdmud_rc_own_send_bytes(port), 0);
    if (NULL == ep->send_buffers) {
        return rdmud_verb_error();
    }
    int error = NULL == port->srq ? rdmud_rc_pool_create(port, ep, &ep->pool) : 0;
    if (0 == error && port->wants_writes) {
        ep->own.buffers = (uintptr_t) ep->pool->region->addr;
        ep->own.buffers_key = ep->pool->region->rkey;
    }
    return error;
}

/* Returns 0 or an errno value. In both cases, whatever was created is recorded in `ep`. */
static int build_ep(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    ep->mailbox = (rdmud_rc_mailbox_t *) port->mailboxes->addr + ep->own.index;
    *ep->mailbox = (rdmud_rc_mailbox_t){0};
    for (uint32_t i = 0; i <= RDMUD_RC_MAX_CREDITS; i++) {
        ep->mailbox->own_order[i] = ep->mailbox->peer_order[i] = (uint8_t) i;
    }
    ep->own.address = port->rc.link.address;
    ep->own.mailbox = (uintptr_t) ep->mailbox;
    ep->own.mailbox_key = port->mailboxes->rkey;
    ep->own.max_message = (uint16_t) port->rc.max_message;
    ep->own.credits = (uint8_t) port->credits;
    ep->own.reads = port->reads;
    ep->own.has_srq = NULL != port->srq;
    if (getrandom(&ep->own.address.qkey, sizeof(ep->own.address.qkey), GRND_NONBLOCK) < 0) {
        return errno;
    }
    int error = create_qp(port, ep);
    return 0 == error ? create_buffers(port, ep) : error;
}

void rdmud_rc_destroy_qp(rdmud_rc_ep_t *ep)
{
    if (NULL != ep->qp) {
        ibv_destroy_qp(ep->qp);
        ep->qp = NULL;
    }
}

void rdmud_rc_free_buffers(rdmud_rc_ep_t *ep)
{
    rdmud_rc_pool_destroy(ep->pool);
    rdmud_device_free_buffers(ep->send_buffers);
    ep->pool = NULL;
    ep->send_buffers = NULL;
}

static int build_another(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    if (port->ep_count == port->max_eps) {
        return ENOSPC;
    }
    while (NULL != port->eps[ep->own.index]) {
        ep->own.index++;
    }
    int error = build_ep(port, ep);
    if (0 != error) {
        rdmud_rc_destroy_qp(ep);
        rdmud_rc_free_buffers(ep);
    }
    return error;
}

int rdmud_rc_watch(const rdmud_rc_port_t *port, int descriptor)
{
    struct epoll_event readable = {.events = EPOLLIN};
    return 0 == epoll_ctl(port->descriptor, EPOLL_CTL_ADD, descriptor, &readable) ? 0 : errno;
}

void rdmud_rc_unwatch(const rdmud_rc_port_t *port, int descriptor)
{
    (void) epoll_ctl(port->descriptor, EPOLL_CTL_DEL, descriptor, NULL);
}

/* A device may advertise SRQs and still refuse to create one. We then drop the SRQ from the plan
 * and return EAGAIN, so that the caller tries again. */
static int create_srq(rdmud_rc_port_t *port)
{
    struct ibv_srq_init_attr request = {.attr = {.max_wr = port->srq_depth, .max_sge = 1}};
    errno = 0;
    port->srq = ibv_create_srq(port->device.pd, &request);
    if (NULL != port->srq) {
        int error = rdmud_rc_pool_create(port, NULL, &port->pool);
        return 0 == error ? rdmud_rc_pool_post(port, port->pool) : error;
    }
    if (ENOMEM == errno) {
        return ENOMEM;
    }
    rdmud_rc_drop_srq(port);
    return EAGAIN;
}

static int create_shared(rdmud_rc_port_t *port)
{
    rdmud_adapter_count_events(port->device.adapter);
    /* Earlier faults concerned other queues. */
    port->shared_faults_seen = port->device.adapter->shared_faults;
    port->eps = calloc(port->max_eps, sizeof(rdmud_rc_ep_t *));
    if (NULL == port->eps) {
        return ENOMEM;
    }
    port->mailboxes =
        rdmud_device_pin_buffers(&port->device, port->max_eps * sizeof(rdmud_rc_mailbox_t),
                                 IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    if (NULL == port->mailboxes) {
        return rdmud_verb_error();
    }
    size_t shared = rdmud_rc_shared_buffers(port);
    port->free_buffers = (UINT64_C(1) << shared) - 1;
    port->send_buffers = rdmud_device_pin_buffers(&port->device, shared * port->buffer_size, 0);
    if (NULL == port->send_buffers) {
        return rdmud_verb_error();
    }
    int error = rdmud_completions_create(&port->completions, &port->device,
                                         (int) rdmud_rc_completions_needed(port));
    if (0 == error) {
        /* A thread may already be asleep on the port's descriptor. */
        error = rdmud_completions_arm(&port->completions);
    }
    if (0 == error) {
        error = rdmud_rc_watch(port, port->completions.descriptor);
    }
    return 0 != error || 0 == port->srq_depth ? error : create_srq(port);
}

/* Builds the shared objects and the first endpoint, which fixes the queue depths. A shortage of
 * memory may be temporary, so smaller depths are kept only if they made the build succeed. */
static int build_first(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    const uint32_t max_eps = port->max_eps;
    const uint32_t send_depth = port->send_depth;
    const uint32_t transfer_depth = port->rc.transfer_depth;
    const uint32_t credits = port->credits;
    const uint32_t srq_depth = port->srq_depth;
    int error = 0;
    bool had_srq = false;
    do {
        had_srq = 0 != port->srq_depth;
        error = rdmud_rc_fit(port) ? create_shared(port) : ENOSPC;
        if (0 == error) {
            error = build_another(port, ep);
        }
        if (0 == error) {
            return 0;
        }
        rdmud_rc_destroy_shared(port);
    } while ((had_srq && 0 == port->srq_depth) || (ENOMEM == error && rdmud_rc_shrink(port)));
    port->max_eps = max_eps;
    port->send_depth = send_depth;
    port->rc.transfer_depth = transfer_depth;
    port->credits = credits;
    port->srq_depth = srq_depth;
    (void) rdmud_rc_fit(port);
    return error;
}

void rdmud_rc_destroy_shared(rdmud_rc_port_t *port)
{
    if (NULL != port->completions.cq) { /* first, because nobody will read its events any more */
        rdmud_rc_unwatch(port, port->completions.descriptor);
    }
    if (NULL != port->cm->stop) {
        port->cm->stop(port);
    }
    if (NULL != port->srq) {
        ibv_destroy_srq(port->srq);
    }
    rdmud_rc_pool_destroy(port->pool);
    rdmud_completions_destroy(&port->completions);
    rdmud_device_free_buffers(port->mailboxes);
    rdmud_device_free_buffers(port->send_buffers);
    free(port->eps);
    port->srq = NULL;
    port->pool = NULL;
    port->mailboxes = port->send_buffers = NULL;
    port->eps = NULL;
}

int rdmud_rc_build(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    return 0 == port->ep_count ? build_first(port, ep) : build_another(port, ep);
}
