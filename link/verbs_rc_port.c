/* What the connections of a port share: their sizes, a CQ, an SRQ, mailboxes and pinned memory. */
#include "link/verbs_rc.h"

#include "link/memlock.h"
#include "link/text.h"
#include "link/verbs.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    LONGEST_TRANSFER = 1 << 30,
    PLANNED_ENDS = 16, /* memlock is shared among so many; more may fail to open */
};

static bool shrink(rdmud_rc_port_t *port)
{
    uint32_t before = port->send_depth + port->credits + port->srq_depth;
    port->send_depth = rdmud_depth_halved(port->send_depth);
    port->credits = rdmud_depth_halved(port->credits);
    port->srq_depth = rdmud_depth_halved(port->srq_depth);
    return port->send_depth + port->credits + port->srq_depth < before;
}

static uint32_t own_receives(const rdmud_rc_port_t *port)
{
    return 0 == port->srq_depth ? port->credits : 0;
}

/* Any request can complete, signalled or not, and a CQ that overflows is lost for good. */
static size_t completions_needed(const rdmud_rc_port_t *port)
{
    size_t per_end = rdmud_rc_send_places(port) + own_receives(port);
    return port->srq_depth + port->most_ends * per_end;
}

static size_t footprint(const rdmud_rc_port_t *port)
{
    size_t cells = port->send_depth + own_receives(port) + (port->wants_writes ? port->credits : 0);
    size_t per_end =
        cells * port->cell_size + (size_t) rdmud_rc_send_places(port) * RDMUD_SEND_ENTRY_BYTES;
    return RDMUD_MIN(port->most_ends, (uint32_t) PLANNED_ENDS) * per_end
           + (size_t) port->srq_depth * (port->cell_size + RDMUD_RECEIVE_ENTRY_BYTES)
           + completions_needed(port) * RDMUD_COMPLETION_BYTES;
}

/* Sets what follows from the depths. The window leaves out the places and credits that can be free
 * without the sender knowing yet. */
static void derive_limits(rdmud_rc_port_t *port)
{
    bool by_credits = 0 == port->srq_depth || port->wants_writes;
    uint32_t receives = by_credits ? port->credits : port->srq_depth;
    rdmud_link_t *link = &port->rc.link;
    port->signal_mask = rdmud_signal_mask(port->send_depth);
    link->receive_room = receives - receives / 4;
    port->rc.window = RDMUD_MIN(port->send_depth - port->signal_mask, link->receive_room);
    link->batch = link->send_room = RDMUD_MIN((uint32_t) RDMUD_BEST_CHAIN, port->rc.window);
}

/* Half of memlock is left to the datagram link and to the user's memory. */
static void plan(rdmud_rc_port_t *port, const rdmud_link_settings_t *settings)
{
    const struct ibv_device_attr *limits = &port->device.limits;
    int reads = RDMUD_MIN(limits->max_qp_rd_atom, limits->max_qp_init_rd_atom);
    port->reads = (uint8_t) RDMUD_MIN(reads, RDMUD_RC_TRANSFERS);
    port->most_ends = rdmud_depth_clamped(settings->rc_max, UINT16_MAX);
    port->rc.transfer_depth = rdmud_depth_clamped(RDMUD_RC_TRANSFERS, limits->max_qp_wr / 8);
    int other_places = (int) rdmud_rc_send_places(port);
    port->send_depth =
        rdmud_depth_clamped(settings->rc_send_depth, limits->max_qp_wr - other_places);
    port->credits = rdmud_depth_clamped(settings->rc_receive_depth,
                                        RDMUD_MIN(limits->max_qp_wr, RDMUD_RC_MOST_CREDITS));
    if (settings->use_srq && !port->is_iwarp && limits->max_srq > 0) {
        port->srq_depth = rdmud_depth_clamped(settings->srq_depth, limits->max_srq_wr);
    }
    size_t allowance = rdmud_memlock_allowance() / 2;
    while (footprint(port) > allowance && shrink(port)) {
    }
}

/* Depth is given up first, and then connections. Returns false if not even one fits. */
static bool fit_completions(rdmud_rc_port_t *port)
{
    while (completions_needed(port) > (size_t) port->device.limits.max_cqe) {
        if (!shrink(port)) {
            if (port->most_ends <= 1) {
                return false;
            }
            port->most_ends--;
        }
    }
    derive_limits(port);
    return true;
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

/* A device may list SRQs and yet make none. Then the plan changes, and EAGAIN says so. */
static int create_srq(rdmud_rc_port_t *port)
{
    struct ibv_srq_init_attr request = {.attr = {.max_wr = port->srq_depth, .max_sge = 1}};
    errno = 0;
    port->srq = ibv_create_srq(port->device.pd, &request);
    if (NULL != port->srq) {
        return rdmud_rc_pool_create(port, NULL, &port->pool);
    }
    if (ENOMEM == errno) {
        return ENOMEM;
    }
    port->srq_depth = 0;
    return EAGAIN;
}

static int create_shared(rdmud_rc_port_t *port)
{
    port->ends = calloc(port->most_ends, sizeof(rdmud_rc_end_t *));
    if (NULL == port->ends) {
        return ENOMEM;
    }
    port->mailboxes = rdmud_device_pin_buffers(
        &port->device, port->most_ends * sizeof(rdmud_rc_mailbox_t),
        IBV_ACCESS_REMOTE_WRITE | (port->is_iwarp ? IBV_ACCESS_REMOTE_READ : 0));
    if (NULL == port->mailboxes) {
        return rdmud_verb_error();
    }
    int error =
        rdmud_completions_create(&port->completions, &port->device, (int) completions_needed(port));
    if (0 != error) {
        return error;
    }
    rdmud_completions_arm(&port->completions); /* for a thread that is asleep already */
    error = rdmud_rc_watch(port, port->completions.descriptor);
    return 0 != error || 0 == port->srq_depth ? error : create_srq(port);
}

/* A shortage may pass, so the depths stay reduced only if that helped. */
int rdmud_rc_share(rdmud_rc_port_t *port)
{
    const rdmud_rc_port_t planned = *port;
    int error = 0;
    bool had_srq = false;
    do {
        had_srq = 0 != port->srq_depth;
        error = fit_completions(port) ? create_shared(port) : ENOSPC;
        if (0 == error) {
            return 0;
        }
        rdmud_rc_unshare(port);
    } while ((had_srq && 0 == port->srq_depth) || (ENOMEM == error && shrink(port)));
    port->send_depth = planned.send_depth;
    port->credits = planned.credits;
    port->srq_depth = planned.srq_depth;
    derive_limits(port);
    return error;
}

void rdmud_rc_unshare(rdmud_rc_port_t *port)
{
    if (NULL != port->joiner->stop) {
        port->joiner->stop(port);
    }
    if (NULL != port->srq) {
        ibv_destroy_srq(port->srq);
    }
    if (NULL != port->pool) {
        rdmud_rc_pool_retire(port, port->pool);
    }
    rdmud_rc_drop_backlog(port);
    if (NULL != port->completions.cq) {
        rdmud_rc_unwatch(port, port->completions.descriptor);
        rdmud_completions_destroy(&port->completions);
    }
    rdmud_device_free_buffers(port->mailboxes);
    free(port->ends);
    port->srq = NULL;
    port->pool = NULL;
    port->mailboxes = NULL;
    port->ends = NULL;
}

static unsigned rights_for(const rdmud_rc_port_t *port, unsigned access)
{
    unsigned rights = 0 != (access & RDMUD_ACCESS_REMOTE_READ) ? IBV_ACCESS_REMOTE_READ : 0;
    if (0 != (access & RDMUD_ACCESS_LOCAL_WRITE)) {
        /* On iWARP the answer to a read is a remote write. */
        rights |= IBV_ACCESS_LOCAL_WRITE | (port->is_iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
    }
    if (0 != (access & RDMUD_ACCESS_REMOTE_WRITE)) {
        rights |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    }
    return rights;
}

static int rc_pin(rdmud_rc_t *rc, void *base, size_t length, unsigned access, rdmud_pin_t *pin)
{
    const rdmud_rc_port_t *port = rdmud_rc_port_of(&rc->link);
    unsigned rights = rights_for(port, access) | (port->uses_odp ? IBV_ACCESS_ON_DEMAND : 0);
    errno = 0;
    struct ibv_mr *region = ibv_reg_mr(port->device.pd, base, length, rights);
    if (NULL == region) {
        return rdmud_verb_error();
    }
    *pin = (rdmud_pin_t){region, region->lkey, region->rkey};
    return 0;
}

static void rc_unpin(rdmud_rc_t *rc, const rdmud_pin_t *pin)
{
    (void) rc;
    ibv_dereg_mr(pin->region);
}

static int no_route_to(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route)
{
    (void) link, (void) address, (void) route;
    return EOPNOTSUPP;
}

static int no_route_back(rdmud_link_t *link, const rdmud_arrival_t *arrival, rdmud_name_t sender,
                         rdmud_route_t *route)
{
    (void) link, (void) arrival, (void) sender, (void) route;
    return EOPNOTSUPP;
}

static int rc_arm(rdmud_link_t *link)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    if (0 != port->end_count) {
        rdmud_completions_arm(&port->completions);
        port->has_chores |= NULL != port->joiner->serve;
    }
    return port->descriptor;
}

static void rc_close_port(rdmud_link_t *link)
{
    rdmud_rc_port_t *port = rdmud_rc_port_of(link);
    for (uint32_t i = 0; 0 != port->end_count; i++) {
        if (NULL != port->ends[i]) {
            rdmud_rc_close(&port->rc, &(rdmud_route_t){{i}});
        }
    }
    close(port->descriptor);
    if (port->is_iwarp) {
        rdmud_device_close(&port->device);
    }
    free(port);
}

static const rdmud_link_ops_t link_ops = {
    .send = rdmud_rc_send,
    .poll = rdmud_rc_poll,
    .release = rdmud_rc_release,
    .route_to = no_route_to,
    .route_back = no_route_back,
    .arm = rc_arm,
    .close = rc_close_port,
};

static const rdmud_rc_ops_t rc_ops = {
    .open = rdmud_rc_open,
    .connect = rdmud_rc_connect,
    .close = rdmud_rc_close,
    .transfer = rdmud_rc_transfer,
    .next_event = rdmud_rc_next_event,
    .pin = rc_pin,
    .unpin = rc_unpin,
};

static bool offers_odp(struct ibv_context *context)
{
    const uint32_t needed = IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
    struct ibv_device_attr_ex abilities = {0};
    return 0 == ibv_query_device_ex(context, NULL, &abilities)
           && 0 != (abilities.odp_caps.general_caps & IBV_ODP_SUPPORT)
           && needed == (abilities.odp_caps.per_transport_caps.rc_odp_caps & needed);
}

/* Returns false if the device can hold no connection. */
static bool size_up(rdmud_rc_port_t *port, const rdmud_link_settings_t *settings)
{
    struct ibv_port_attr attributes;
    if (0 != ibv_query_port(port->device.context, port->device.path.port_num, &attributes)) {
        return false;
    }
    port->rc.max_transfer = RDMUD_MIN(attributes.max_msg_sz, (uint32_t) LONGEST_TRANSFER);
    port->uses_odp = settings->use_odp && offers_odp(port->device.context);
    plan(port, settings);
    return port->rc.max_transfer >= port->rc.link.address.mtu && 0 != port->reads
           && fit_completions(port);
}

void rdmud_rc_attach(rdmud_link_t *link, const rdmud_device_t *device,
                     const rdmud_link_settings_t *settings, const rdmud_rc_joiner_t *joiner)
{
    enum ibv_transport_type transport = device->context->device->transport_type;
    bool is_iwarp = IBV_TRANSPORT_IWARP == transport;
    if (settings->rc_max <= 0 || !(is_iwarp || IBV_TRANSPORT_IB == transport)) {
        return;
    }
    rdmud_rc_port_t *port = malloc(sizeof(*port));
    if (NULL == port) {
        return;
    }
    *port = (rdmud_rc_port_t){
        .rc = {.link = {.ops = &link_ops, .address = link->address}, .ops = &rc_ops},
        .cell_size = rdmud_cell_size(link->address.mtu),
        .wanted_inline = settings->inline_size,
        /* A write uses up a receive and a completion just as a send does, and credits besides. */
        .wants_writes = RDMUD_RC_MODE_WRITE == settings->rc_mode && !is_iwarp,
        .is_iwarp = is_iwarp,
        .joiner = joiner,
        .device = *device,
    };
    port->descriptor = size_up(port, settings) ? epoll_create1(EPOLL_CLOEXEC) : -1;
    if (port->descriptor < 0) {
        free(port);
        return;
    }
    link->rc = &port->rc;
}

void rdmud_rc_describe(const rdmud_link_t *link, char *text)
{
    const rdmud_rc_port_t *port = rdmud_rc_port_of(&link->rc->link);
    rdmud_text_append(text, " rc_max=%u rc_window=%u srq_depth=%u rc_writes=%d odp=%d",
                      port->most_ends, port->rc.window, port->srq_depth, port->wants_writes,
                      port->uses_odp);
}
