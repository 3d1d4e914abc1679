#include "link/verbs/ud/queues.h"

#include "link/text.h"
#include "link/trouble.h"
#include "link/verbs/memlock.h"

#include <string.h>
#include <unistd.h>

enum {
    RESTART_PAUSE_MILLISECONDS = 10,
    SRD_RNR_RETRIES = 6, /* 7 would mean for ever */
};

bool rdmud_ud_shrink(rdmud_ud_t *ud)
{
    uint32_t before = ud->send_depth + ud->receive_depth;
    ud->send_depth = rdmud_depth_halved(ud->send_depth);
    ud->receive_depth = rdmud_depth_halved(ud->receive_depth);
    return ud->send_depth + ud->receive_depth < before;
}

static size_t in_whole_pages(size_t count, size_t size)
{
    size_t page = (size_t) getpagesize();
    return (count * size + page - 1) / page * page;
}

/* The buffers and each queue are pinned apart, and the kernel counts whole pages. */
static size_t footprint_at(const rdmud_ud_t *ud, uint32_t send_depth, uint32_t receive_depth)
{
    return in_whole_pages(send_depth + receive_depth, ud->buffer_size)
           + in_whole_pages(send_depth + receive_depth, RDMUD_COMPLETION_BYTES)
           + in_whole_pages(send_depth, RDMUD_SEND_ENTRY_BYTES)
           + in_whole_pages(receive_depth, RDMUD_RECEIVE_ENTRY_BYTES);
}

size_t rdmud_ud_footprint(const rdmud_ud_t *ud)
{
    return footprint_at(ud, ud->send_depth, ud->receive_depth);
}

void rdmud_ud_fit_memlock(rdmud_ud_t *ud)
{
    size_t share = rdmud_memlock_share(ud->reserved_bytes);
    while (rdmud_ud_footprint(ud) > share && rdmud_ud_shrink(ud)) {
    }
}

static bool reserve_memlock(rdmud_ud_t *ud, char *why_not)
{
    size_t least = footprint_at(ud, RDMUD_MIN(ud->send_depth, (uint32_t) RDMUD_LEAST_DEPTH),
                                RDMUD_MIN(ud->receive_depth, (uint32_t) RDMUD_LEAST_DEPTH));
    if (!rdmud_memlock_reserve(least, why_not)) {
        return false;
    }
    ud->reserved_bytes = least;
    rdmud_ud_fit_memlock(ud);
    return true;
}

/* Any request can complete, signalled or not, and a CQ that overflows is lost for good. So if the
 * CQ is small, the queues are made shallower to match. */
static void plan_depths(rdmud_ud_t *ud, const rdmud_link_settings_t *settings)
{
    const struct ibv_device_attr *limits = ud->device.limits;
    ud->send_depth = rdmud_depth_clamped(settings->send_depth, limits->max_qp_wr);
    ud->receive_depth = rdmud_depth_clamped(settings->receive_depth, limits->max_qp_wr);

    uint32_t entries =
        rdmud_depth_clamped(settings->cq_size > 0 ? settings->cq_size : INT32_MAX, limits->max_cqe);
    entries = RDMUD_MAX(entries, 2U);
    uint64_t needed = (uint64_t) ud->send_depth + ud->receive_depth;
    if (needed > entries) {
        ud->send_depth = RDMUD_MAX(1U, (uint32_t) ((uint64_t) ud->send_depth * entries / needed));
        ud->receive_depth = entries - ud->send_depth;
    }
}

/* Nothing is sent inline, because the source GID leaves too little room. */
static struct ibv_qp *create_srd(const rdmud_device_t *device, const struct ibv_qp_init_attr *plain)
{
    struct ibv_qp_init_attr_ex request = {
        .qp_type = IBV_QPT_DRIVER,
        .send_cq = plain->send_cq,
        .recv_cq = plain->recv_cq,
        .cap = plain->cap,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = NULL == device->unlocked_pd ? device->pd : device->unlocked_pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM
                          | (0 == device->srd.max_read ? 0 : IBV_QP_EX_WITH_RDMA_READ)
                          | (0 == device->srd.max_write ? 0 : IBV_QP_EX_WITH_RDMA_WRITE),
    };
    errno = 0;
    return rdmud_efa_create_srd(device->context, &request);
}

/* Creates the CQ and the QP. Returns 0, or an errno value with neither created. */
static int create_both(rdmud_ud_t *ud, int cq_size, int wanted_inline)
{
    int entries = RDMUD_MAX((int) (ud->send_depth + ud->receive_depth),
                            RDMUD_MIN(cq_size, ud->device.limits->max_cqe));
    int error = rdmud_completions_create_unlocked(&ud->completions, &ud->device, entries);
    if (0 != error) {
        return error;
    }
    struct ibv_qp_init_attr request = {
        .qp_type = IBV_QPT_UD,
        .send_cq = ud->completions.cq,
        .recv_cq = ud->completions.cq,
        .cap = {.max_send_wr = ud->send_depth,
                .max_recv_wr = ud->receive_depth,
                .max_send_sge = ud->device.ud_gathers ? 2 : 1,
                .max_recv_sge = 1},
    };
    ud->qp = ud->device.srd.is_present
                 ? create_srd(&ud->device, &request)
                 : rdmud_qp_create_ex(&ud->device, &request, wanted_inline, ud->link.address.mtu,
                                      0 == ud->sgid_size ? &ud->extended : NULL);
    ud->inline_size = 0 == ud->sgid_size ? request.cap.max_inline_data : 0;
    if (NULL == ud->qp) {
        error = rdmud_verb_error();
        rdmud_completions_destroy(&ud->completions);
    }
    return error;
}

static int create_deepest(rdmud_ud_t *ud, const rdmud_link_settings_t *settings)
{
    int error = create_both(ud, settings->cq_size, settings->inline_size);
    while ((ENOMEM == error || EINVAL == error) && rdmud_ud_shrink(ud)) {
        error = create_both(ud, 0, settings->inline_size);
    }
    return error;
}

static int move_to(const rdmud_ud_t *ud, enum ibv_qp_state state, int mask)
{
    struct ibv_qp_attr attributes = {
        .qp_state = state,
        .pkey_index = ud->device.pkey_index,
        .port_num = ud->device.path.port_num,
        .qkey = ud->link.address.qkey,
        .sq_psn = ud->start_psn & RDMUD_PSN_MASK,
        .rnr_retry = SRD_RNR_RETRIES,
    };
    return ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE | mask);
}

/* Moves the QP from RESET to RTS. Returns 0 or an errno value. */
static int activate(const rdmud_ud_t *ud)
{
    int error = move_to(ud, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    if (0 == error) {
        error = move_to(ud, IBV_QPS_RTR, 0);
    }
    int rnr_retry = ud->device.srd.is_present ? IBV_QP_RNR_RETRY : 0;
    return 0 == error ? move_to(ud, IBV_QPS_RTS, IBV_QP_SQ_PSN | rnr_retry) : error;
}

bool rdmud_ud_create_queues(rdmud_ud_t *ud, const rdmud_link_settings_t *settings, char *why_not)
{
    plan_depths(ud, settings);
    if (!reserve_memlock(ud, why_not)) {
        return false;
    }
    int error = create_deepest(ud, settings);
    if (ENOMEM == error) {
        rdmud_memlock_explain("create queues", error, rdmud_ud_footprint(ud), why_not);
        return false;
    }
    if (0 != error) {
        rdmud_text_set(why_not, "cannot create a UD queue pair (%s); the device may have none",
                       strerror(error));
        return false;
    }
    error = activate(ud);
    if (0 != error) {
        rdmud_text_set(why_not, "cannot activate the queue pair with Q_Key 0x%x and P_Key 0x%x: %s",
                       ud->link.address.qkey, ud->link.address.pkey, strerror(error));
    }
    return 0 == error;
}

void rdmud_ud_destroy_queues(rdmud_ud_t *ud)
{
    if (NULL != ud->qp) {
        ibv_destroy_qp(ud->qp);
    }
    rdmud_completions_destroy(&ud->completions);
    if (0 != ud->reserved_bytes) {
        rdmud_memlock_release(ud->reserved_bytes);
    }
}

/* Takes back every send and receive after a reset. The device no longer holds any, and some devices
 * give no completions for those that they dropped. */
static void reclaim_requests(rdmud_ud_t *ud)
{
    struct ibv_wc stale[RDMUD_MAX_POLL];
    while (ibv_poll_cq(ud->completions.cq, RDMUD_MAX_POLL, stale) > 0) {
    }
    ud->retired = ud->sent;
    memset(ud->finished, 0, ud->send_depth * sizeof(*ud->finished));
    ud->idle = NULL;
    ud->idle_count = 0;
    ud->posted_count = 0;
    for (uint32_t i = 0; i < ud->receive_depth; i++) {
        if (!ud->slots[i].on_loan) {
            rdmud_ud_make_idle(ud, &ud->slots[i]);
        }
    }
}

/* After a reset, EFA's provider can name the wrong buffer in a completion. */
static bool may_reset(const rdmud_ud_t *ud)
{
    return IBV_TRANSPORT_IB == ud->device.context->device->transport_type;
}

/* Resetting the QP, unlike creating a new one, keeps the QP number that peers know us by. */
static int reset(rdmud_ud_t *ud)
{
    int error = move_to(ud, IBV_QPS_RESET, 0);
    reclaim_requests(ud);
    return 0 == error ? activate(ud) : error;
}

/* A failed send stops only the send queue (SQE) on hardware, but the whole QP (ERR) on Soft-RoCE.
 * Returns true if the QP is in RTS again, and false if it needs a reset. */
static bool resume(const rdmud_ud_t *ud)
{
    struct ibv_qp_attr now;
    struct ibv_qp_init_attr unused;
    return 0 == ibv_query_qp(ud->qp, &now, IBV_QP_STATE, &unused)
           && (IBV_QPS_RTS == now.qp_state
               || (IBV_QPS_SQE == now.qp_state && 0 == move_to(ud, IBV_QPS_RTS, 0)));
}

void rdmud_ud_revive(rdmud_ud_t *ud)
{
    int error = 0;
    if (!may_reset(ud)) {
        error = resume(ud) ? 0 : EOPNOTSUPP;
    } else if (ud->stopped || !resume(ud)) {
        error = reset(ud);
    }
    ud->stopped = 0 != error;
    rdmud_ud_count_room(ud);
    if (ud->stopped) {
        ud->link.last_error = error;
        ud->retry_after = rdmud_milliseconds_now() + RESTART_PAUSE_MILLISECONDS;
        rdmud_trouble(RDMUD_TROUBLE_RESTART, error);
    }
}

int rdmud_ud_arm(rdmud_link_t *link)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    return 0 == rdmud_completions_arm(&ud->completions) ? ud->completions.descriptor : -1;
}
