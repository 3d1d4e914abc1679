#include "link/verbs/rc/plan.h"

#include "link/verbs/memlock.h"

enum {
    PLANNED_EPS = 16, /* memlock is budgeted for this many; more may fail to open */
    FEW_TRANSFERS = 16,
    LONGEST_VERBS_MTU = 4096,
    OWN_RECEIVE_BYTES = 6 << 20, /* the aim for the receive buffers of all endpoints together */
};

bool rdmud_rc_shrink(rdmud_rc_port_t *port)
{
    if (port->rc.transfer_depth > FEW_TRANSFERS) {
        port->rc.transfer_depth = FEW_TRANSFERS;
        return true;
    }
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
size_t rdmud_rc_completions_needed(const rdmud_rc_port_t *port)
{
    size_t per_ep = rdmud_rc_max_send_wr(port) + own_receives(port);
    return port->srq_depth + port->max_eps * per_ep;
}

static size_t footprint(const rdmud_rc_port_t *port)
{
    size_t per_ep = (size_t) own_receives(port) * port->buffer_size + rdmud_rc_own_send_bytes(port)
                    + (size_t) rdmud_rc_max_send_wr(port) * RDMUD_SEND_ENTRY_BYTES;
    return RDMUD_MIN(port->max_eps, (uint32_t) PLANNED_EPS) * per_ep
           + (size_t) rdmud_rc_shared_buffers(port) * port->buffer_size
           + (size_t) port->srq_depth * (port->buffer_size + RDMUD_RECEIVE_ENTRY_BYTES)
           + rdmud_rc_completions_needed(port) * RDMUD_COMPLETION_BYTES;
}

/* Sets the limits that follow from the depths. The window leaves out send queue entries and credits
 * that may be free without the sender knowing it yet. */
static void derive_limits(rdmud_rc_port_t *port)
{
    uint32_t receives = own_receives(port) + port->srq_depth;
    rdmud_link_t *link = &port->rc.link;
    port->signal_mask = rdmud_signal_mask(port->send_depth);
    link->receive_room = receives - receives / 4;
    port->rc.window = RDMUD_MIN(port->send_depth - port->signal_mask, link->receive_room);
    link->batch = link->send_room = RDMUD_MIN((uint32_t) RDMUD_BEST_CHAIN, port->rc.window);
}

/* Lowers `max_message` to `bytes`, but not below the MTU. Returns false if that changes nothing. */
static bool shorten_messages(rdmud_rc_port_t *port, uint32_t bytes)
{
    uint32_t before = port->rc.max_message;
    uint32_t wanted = RDMUD_MIN(bytes - bytes % RDMUD_BUFFER_ALIGNMENT, before);
    port->rc.max_message = RDMUD_MAX(wanted, port->rc.link.address.mtu);
    port->buffer_size = rdmud_buffer_size(port->rc.max_message);
    return port->rc.max_message < before;
}

/* Gives each endpoint fewer receive buffers, where messages can be shortened no further. */
static void afford_own_receives(rdmud_rc_port_t *port)
{
    uint32_t affordable = OWN_RECEIVE_BYTES / port->max_eps / port->buffer_size;
    port->credits = RDMUD_MIN(port->credits, RDMUD_MAX(affordable, (uint32_t) RDMUD_LEAST_DEPTH));
}

void rdmud_rc_drop_srq(rdmud_rc_port_t *port)
{
    port->srq_depth = 0;
    afford_own_receives(port);
}

/* Connections get a third of the memlock allowance, because the datagram links take up to half and
 * the user's memory needs some too. */
void rdmud_rc_plan(rdmud_rc_port_t *port, const rdmud_link_settings_t *settings)
{
    const struct ibv_device_attr *limits = port->device.limits;
    int reads = RDMUD_MIN(limits->max_qp_rd_atom, limits->max_qp_init_rd_atom);
    port->reads = (uint8_t) RDMUD_MIN(reads, RDMUD_RC_TRANSFERS);
    port->max_eps = rdmud_depth_clamped(settings->rc_max, UINT16_MAX);
    port->rc.transfer_depth = rdmud_depth_clamped(RDMUD_RC_TRANSFERS, limits->max_qp_wr / 8);
    int other_requests = (int) rdmud_rc_max_send_wr(port);
    port->send_depth =
        rdmud_depth_clamped(settings->rc_send_depth, limits->max_qp_wr - other_requests);
    port->credits = rdmud_depth_clamped(settings->rc_receive_depth,
                                        RDMUD_MIN(limits->max_qp_wr, RDMUD_RC_MAX_CREDITS));
    if (settings->use_srq && !port->is_iwarp && !port->wants_writes && limits->max_srq > 0) {
        port->srq_depth = rdmud_depth_clamped(settings->srq_depth, limits->max_srq_wr);
    }
    port->can_gather = limits->max_sge > 1;
    port->rc.max_message = RDMUD_MIN(port->rc.max_transfer, (uint32_t) RDMUD_RC_MAX_MESSAGE);
    (void) shorten_messages(port,
                            OWN_RECEIVE_BYTES / RDMUD_MAX(port->max_eps * own_receives(port), 1U));
    if (0 == port->srq_depth && port->rc.link.address.mtu > LONGEST_VERBS_MTU) {
        afford_own_receives(port); /* iWARP beside UDP with jumbo frames */
    }
    size_t allowance = rdmud_memlock_allowance() / 3;
    if (footprint(port) > allowance) {
        port->rc.transfer_depth = RDMUD_MIN(port->rc.transfer_depth, (uint32_t) FEW_TRANSFERS);
    }
    while (footprint(port) > allowance
           && (shorten_messages(port, port->rc.max_message / 2) || rdmud_rc_shrink(port))) {
    }
}

/* Queue depth is reduced first, and only then the number of connections. */
bool rdmud_rc_fit(rdmud_rc_port_t *port)
{
    while (rdmud_rc_completions_needed(port) > (size_t) port->device.limits->max_cqe) {
        if (!rdmud_rc_shrink(port)) {
            if (port->max_eps <= 1) {
                return false;
            }
            port->max_eps--;
        }
    }
    derive_limits(port);
    return true;
}
