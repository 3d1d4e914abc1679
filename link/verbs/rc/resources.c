#include "link/verbs/rc/resources.h"

#include "link/verbs/rc/plan.h"
#include "link/verbs/rc/pool.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/random.h>

static int create_queue_pair(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    struct ibv_qp_init_attr request = {
        .qp_context = &end->is_flushed,
        .qp_type = IBV_QPT_RC,
        .send_cq = port->completions.cq,
        .recv_cq = port->completions.cq,
        .srq = port->srq,
        .cap = {.max_send_wr = rdmud_rc_send_places(port),
                .max_recv_wr = NULL == port->srq ? port->credits : 0,
                .max_send_sge = 1,
                .max_recv_sge = NULL == port->srq ? 1 : 0},
    };
    end->qp = rdmud_queue_pair_create(&port->device, &request, port->wanted_inline,
                                      port->rc.link.address.mtu);
    end->inline_size = request.cap.max_inline_data;
    return NULL == end->qp ? rdmud_verb_error() : port->joiner->prepare(port, end);
}

static int create_buffers(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    size_t cell_size = port->cell_size;
    end->outbox = rdmud_device_pin_buffers(&port->device, port->send_depth * cell_size, 0);
    if (NULL == end->outbox) {
        return rdmud_verb_error();
    }
    if (port->wants_writes) {
        end->ring = rdmud_device_pin_buffers(&port->device, port->credits * cell_size,
                                             IBV_ACCESS_REMOTE_WRITE);
        if (NULL == end->ring) {
            return rdmud_verb_error();
        }
        end->own.ring = (uintptr_t) end->ring->addr;
        end->own.ring_key = end->ring->rkey;
    }
    return NULL == port->srq ? rdmud_rc_pool_create(port, end, &end->pool) : 0;
}

/* Returns 0 or an errno value. Either way, what it made is in `end`. */
static int build_end(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    end->mailbox = (rdmud_rc_mailbox_t *) port->mailboxes->addr + end->own.index;
    *end->mailbox = (rdmud_rc_mailbox_t){0};
    end->own.address = port->rc.link.address;
    end->own.mailbox = (uintptr_t) end->mailbox;
    end->own.mailbox_key = port->mailboxes->rkey;
    end->own.credits = (uint8_t) port->credits;
    end->own.reads = port->reads;
    end->own.has_srq = NULL != port->srq;
    if (getrandom(&end->own.address.qkey, sizeof(end->own.address.qkey), GRND_NONBLOCK) < 0) {
        return errno;
    }
    int error = create_queue_pair(port, end);
    return 0 == error ? create_buffers(port, end) : error;
}

void rdmud_rc_destroy_qp(rdmud_rc_end_t *end)
{
    if (NULL != end->qp) {
        ibv_destroy_qp(end->qp);
        end->qp = NULL;
    }
}

void rdmud_rc_free_buffers(rdmud_rc_end_t *end)
{
    rdmud_rc_pool_destroy(end->pool);
    rdmud_device_free_buffers(end->outbox);
    rdmud_device_free_buffers(end->ring);
    end->pool = NULL;
    end->outbox = end->ring = NULL;
}

static int build_another(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    if (port->end_count == port->most_ends) {
        return ENOSPC;
    }
    while (NULL != port->ends[end->own.index]) {
        end->own.index++;
    }
    int error = build_end(port, end);
    if (0 != error) {
        rdmud_rc_destroy_qp(end);
        rdmud_rc_free_buffers(end);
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

/* A device may list SRQs and yet make none. Then the plan loses its SRQ, and is tried again. */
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
    port->srq_depth = 0;
    return EAGAIN;
}

static int create_shared(rdmud_rc_port_t *port)
{
    rdmud_adapter_count_events(port->device.adapter);
    port->shared_faults_seen = port->device.adapter->shared_faults; /* those were of other queues */
    port->ends = calloc(port->most_ends, sizeof(rdmud_rc_end_t *));
    if (NULL == port->ends) {
        return ENOMEM;
    }
    port->mailboxes =
        rdmud_device_pin_buffers(&port->device, port->most_ends * sizeof(rdmud_rc_mailbox_t),
                                 IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    if (NULL == port->mailboxes) {
        return rdmud_verb_error();
    }
    int error = rdmud_completions_create(&port->completions, &port->device,
                                         (int) rdmud_rc_completions_needed(port));
    if (0 == error) {
        error = rdmud_completions_arm(&port->completions); /* for a thread that is asleep already */
    }
    if (0 == error) {
        error = rdmud_rc_watch(port, port->completions.descriptor);
    }
    return 0 != error || 0 == port->srq_depth ? error : create_srq(port);
}

/* The first end settles the depths. A shortage may pass, so they shrink only if that helps. */
static int build_first(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    const uint32_t most_ends = port->most_ends;
    const uint32_t send_depth = port->send_depth;
    const uint32_t credits = port->credits;
    const uint32_t srq_depth = port->srq_depth;
    int error = 0;
    bool had_srq = false;
    do {
        had_srq = 0 != port->srq_depth;
        error = rdmud_rc_fit(port) ? create_shared(port) : ENOSPC;
        if (0 == error) {
            error = build_another(port, end);
        }
        if (0 == error) {
            return 0;
        }
        rdmud_rc_unshare(port);
    } while ((had_srq && 0 == port->srq_depth) || (ENOMEM == error && rdmud_rc_shrink(port)));
    port->most_ends = most_ends;
    port->send_depth = send_depth;
    port->credits = credits;
    port->srq_depth = srq_depth;
    (void) rdmud_rc_fit(port);
    return error;
}

void rdmud_rc_unshare(rdmud_rc_port_t *port)
{
    if (NULL != port->completions.cq) { /* first, since nobody clears it any more */
        rdmud_rc_unwatch(port, port->completions.descriptor);
    }
    if (NULL != port->joiner->stop) {
        port->joiner->stop(port);
    }
    if (NULL != port->srq) {
        ibv_destroy_srq(port->srq);
    }
    rdmud_rc_pool_destroy(port->pool);
    rdmud_completions_destroy(&port->completions);
    rdmud_device_free_buffers(port->mailboxes);
    free(port->ends);
    port->srq = NULL;
    port->pool = NULL;
    port->mailboxes = NULL;
    port->ends = NULL;
}

int rdmud_rc_build(rdmud_rc_port_t *port, rdmud_rc_end_t *end)
{
    return 0 == port->end_count ? build_first(port, end) : build_another(port, end);
}
