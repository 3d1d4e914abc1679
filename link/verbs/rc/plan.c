#include "link/verbs/rc/plan.h"

#include "link/verbs/memlock.h"

enum {
    PLANNED_EPS = 16 /* memlock is budgeted for this many; more may fail to open */
};

bool rdmud_rc_shrink(rdmud_rc_port_t *port)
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
size_t rdmud_rc_completions_needed(const rdmud_rc_port_t *port)
{
    size_t per_ep = rdmud_rc_max_send_wr(port) + own_receives(port);
    return port->srq_depth + port->max_eps * per_ep;
}

static size_t footprint(const rdmud_rc_port_t *port)
{
    size_t buffers =
        port->send_depth + own_receives(port) + (port->wants_writes ? port->credits : 0);
    size_t per_ep =
        buffers * port->buffer_size + (size_t) rdmud_rc_max_send_wr(port) * RDMUD_SEND_ENTRY_BYTES;
    return RDMUD_MIN(port->max_eps, (uint32_t) PLANNED_EPS) * per_ep
           + (size_t) port->srq_depth * (port->buffer_size + RDMUD_RECEIVE_ENTRY_BYTES)
           + rdmud_rc_completions_needed(port) * RDMUD_COMPLETION_BYTES;
}

/* Sets the limits that follow from the depths. The window leaves out send queue entries and credits
 * that may be free without the sender knowing it yet. */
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
    if (settings->use_srq && !port->is_iwarp && limits->max_srq > 0) {
        port->srq_depth = rdmud_depth_clamped(settings->srq_depth, limits->max_srq_wr);
    }
    size_t allowance = rdmud_memlock_allowance() / 3;
    while (footprint(port) > allowance && rdmud_rc_shrink(port)) {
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
