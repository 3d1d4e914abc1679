#include "link/verbs/rc/cm_direct.h"

#include "link/address.h"
#include "link/verbs/follow.h"
#include "link/verbs/rc/events.h"
#include "link/verbs/rc/send.h"
#include "link/verbs/rc/tasks.h"

#include <string.h>

enum {
    FIRST_QP_NUMBER = 2, /* QP 0 and QP 1 are for management */
    ACK_TIMEOUT = 15,    /* 134 ms; giving up after seconds costs only the connection */
    RETRIES = 6,         /* Soft-RoCE treats 7 as unlimited */
    RNR_TIMER = 8,       /* 0.16 ms */
    RNR_FOR_EVER = 7,
};

static int prepare(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    (void) rdmud_device_follow(&port->device);
    if (0 != port->device.outage) {
        return port->device.outage;
    }
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = port->device.pkey_index,
        .port_num = port->device.path.port_num,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    };
    ep->own.address.port = ep->qp->qp_num;
    ep->own.address.lid |= port->device.path.src_path_bits; /* the LID that it sends from */
    return ibv_modify_qp(ep->qp, &attributes,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

/* Rounds down, since a user who lowers the MTU may know of a narrow hop. */
static enum ibv_mtu path_mtu(uint32_t bytes)
{
    int code = IBV_MTU_256;
    while (code < IBV_MTU_4096 && bytes >= (uint32_t) RDMUD_MIN_MTU << code) {
        code++;
    }
    return (enum ibv_mtu) code;
}

/* Moves the QP through RTR to RTS. On RoCE this resolves the neighbour, so it can block. */
static int move_to_rts(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    const rdmud_address_t *peer = &ep->peer.address;
    uint8_t reads = RDMUD_MIN(ep->own.reads, ep->peer.reads);
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = port->device.path,
        .path_mtu = path_mtu(RDMUD_MIN(ep->own.address.mtu, peer->mtu)),
        .dest_qp_num = peer->port,
        .rq_psn = peer->qkey & RDMUD_PSN_MASK,
        .sq_psn = ep->own.address.qkey & RDMUD_PSN_MASK,
        .max_dest_rd_atomic = reads,
        .max_rd_atomic = reads,
        .min_rnr_timer = RNR_TIMER,
        .rnr_retry = RNR_FOR_EVER,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
    };
    attributes.ah_attr.dlid = peer->lid;
    attributes.ah_attr.is_global |= rdmud_address_needs_gid(peer);
    memcpy(attributes.ah_attr.grh.dgid.raw, peer->host, RDMUD_HOST_SIZE);
    int error =
        ibv_modify_qp(ep->qp, &attributes,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN
                          | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (0 == error) {
        attributes.qp_state = IBV_QPS_RTS;
        error = ibv_modify_qp(ep->qp, &attributes,
                              IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT
                                  | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    }
    return error;
}

static void after_rts(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep, int error)
{
    if (0 == error) {
        rdmud_rc_come_up(port, ep);
    } else {
        rdmud_rc_break(port, ep, error);
    }
}

static int start_connect(rdmud_rc_port_t *port, rdmud_rc_ep_t *ep)
{
    static const rdmud_rc_task_t connecting = {move_to_rts, after_rts, false};
    uint32_t number = ep->peer.address.port;
    if (number < FIRST_QP_NUMBER || number > RDMUD_LAST_QP_NUMBER) {
        return EINVAL;
    }
    rdmud_rc_assign(port, ep, &connecting);
    return 0;
}

const rdmud_rc_cm_t rdmud_rc_cm_direct = {.prepare = prepare, .start_connect = start_connect};
