/* The completion queue and queue pair of a UD link: their sizes, states and wake-ups. */
#include "link/verbs_ud.h"

#include "link/memlock.h"
#include "link/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    LEAST_DEPTH = 4,    /* shrinking stops here; the user may still ask for less */
    USUAL_INLINE = 256, /* more enlarges every entry of the send queue, for little gain */
    INLINE_STEP = 32,
    SEND_ENTRY_BYTES = 512, /* what hardware queues pin, roughly */
    RECEIVE_ENTRY_BYTES = 16,
    COMPLETION_BYTES = 64,
    PSN_MASK = 0xffffff,
    TIMER_NANOSECONDS = 1000000,
};

static uint32_t halved(uint32_t depth)
{
    return RDMUD_MAX(depth / 2, RDMUD_MIN(depth, (uint32_t) LEAST_DEPTH));
}

bool rdmud_ud_shrink(rdmud_ud_t *ud)
{
    uint32_t before = ud->send_depth + ud->receive_depth;
    ud->send_depth = halved(ud->send_depth);
    ud->receive_depth = halved(ud->receive_depth);
    return ud->send_depth + ud->receive_depth < before;
}

size_t rdmud_ud_footprint(const rdmud_ud_t *ud)
{
    size_t common = ud->cell_size + COMPLETION_BYTES;
    return ud->send_depth * (common + SEND_ENTRY_BYTES)
           + ud->receive_depth * (common + RECEIVE_ENTRY_BYTES);
}

static uint32_t clamped(int wanted, int limit)
{
    return (uint32_t) RDMUD_MAX(1, RDMUD_MIN(wanted, limit));
}

/* Any request can complete, signalled or not, and a CQ that overflows is lost for good.
 * So a small CQ makes the queues shallower. */
static void plan_depths(rdmud_ud_t *ud, const rdmud_link_settings_t *settings)
{
    const struct ibv_device_attr *limits = &ud->device.limits;
    ud->send_depth = clamped(settings->send_depth, limits->max_qp_wr);
    ud->receive_depth = clamped(settings->receive_depth, limits->max_qp_wr);

    uint32_t entries =
        clamped(settings->cq_size > 0 ? settings->cq_size : INT32_MAX, limits->max_cqe);
    entries = RDMUD_MAX(entries, 2U);
    uint64_t needed = (uint64_t) ud->send_depth + ud->receive_depth;
    if (needed > entries) {
        ud->send_depth = RDMUD_MAX(1U, (uint32_t) ((uint64_t) ud->send_depth * entries / needed));
        ud->receive_depth = entries - ud->send_depth;
    }

    size_t allowance = rdmud_memlock_allowance();
    while (rdmud_ud_footprint(ud) > allowance && rdmud_ud_shrink(ud)) {
    }
}

/* No attribute gives the inline limit, so ask for less and less. Returns 0 or an errno value. */
static int create_queue_pair(rdmud_ud_t *ud, int wanted_inline)
{
    uint32_t mtu = ud->link.address.mtu;
    uint32_t size = wanted_inline < 0 ? USUAL_INLINE : RDMUD_MIN((uint32_t) wanted_inline, mtu);
    uint32_t most = wanted_inline < 0 ? mtu : size;
    for (;;) {
        struct ibv_qp_init_attr request = {
            .qp_type = IBV_QPT_UD,
            .send_cq = ud->cq,
            .recv_cq = ud->cq,
            .cap = {.max_send_wr = ud->send_depth,
                    .max_recv_wr = ud->receive_depth,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = size},
        };
        errno = 0;
        ud->qp = ibv_create_qp(ud->device.pd, &request);
        if (NULL != ud->qp) {
            ud->inline_size = RDMUD_MIN(request.cap.max_inline_data, most);
            return 0;
        }
        if (0 == size) {
            return rdmud_verb_error();
        }
        uint32_t step = size > USUAL_INLINE ? USUAL_INLINE : INLINE_STEP;
        size = (size - 1) / step * step;
    }
}

/* Returns 0, or an errno value with nothing made. */
static int create_both(rdmud_ud_t *ud, int cq_size, int wanted_inline)
{
    int entries = RDMUD_MAX((int) (ud->send_depth + ud->receive_depth),
                            RDMUD_MIN(cq_size, ud->device.limits.max_cqe));
    errno = 0;
    ud->cq = ibv_create_cq(ud->device.context, entries, NULL, ud->channel, 0);
    if (NULL == ud->cq && NULL != ud->channel && (EOPNOTSUPP == errno || ENOSYS == errno)) {
        ibv_destroy_comp_channel(ud->channel);
        ud->channel = NULL;
        ud->cq = ibv_create_cq(ud->device.context, entries, NULL, NULL, 0);
    }
    if (NULL == ud->cq) {
        return rdmud_verb_error();
    }
    int error = create_queue_pair(ud, wanted_inline);
    if (0 != error) {
        ibv_destroy_cq(ud->cq);
        ud->cq = NULL;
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
        .sq_psn = ud->start_psn & PSN_MASK,
    };
    return ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE | mask);
}

/* From RESET to RTS. Returns 0 or an errno value. */
static int activate(const rdmud_ud_t *ud)
{
    int error = move_to(ud, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    if (0 == error) {
        error = move_to(ud, IBV_QPS_RTR, 0);
    }
    return 0 == error ? move_to(ud, IBV_QPS_RTS, IBV_QP_SQ_PSN) : error;
}

static bool prepare_wake_ups(rdmud_ud_t *ud)
{
    if (NULL != ud->channel) {
        return 0 == fcntl(ud->channel->fd, F_SETFL, O_NONBLOCK);
    }
    ud->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return ud->timer >= 0;
}

bool rdmud_ud_create_queues(rdmud_ud_t *ud, const rdmud_link_settings_t *settings, char *why_not)
{
    plan_depths(ud, settings);
    ud->channel = ibv_create_comp_channel(ud->device.context);
    int error = create_both(ud, settings->cq_size, settings->inline_size);
    while ((ENOMEM == error || EINVAL == error) && rdmud_ud_shrink(ud)) {
        error = create_both(ud, 0, settings->inline_size);
    }
    if (ENOMEM == error) {
        rdmud_memlock_explain("create queues", error, rdmud_ud_footprint(ud), why_not);
        return false;
    }
    if (0 != error) {
        rdmud_text_set(why_not, "cannot create a UD queue pair (%s); the device may have none",
                       strerror(error));
        return false;
    }
    if (!prepare_wake_ups(ud)) {
        rdmud_text_set(why_not, "cannot prepare a descriptor to sleep on: %s", strerror(errno));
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
    if (NULL != ud->cq) {
        ibv_destroy_cq(ud->cq);
    }
    if (NULL != ud->channel) {
        ibv_destroy_comp_channel(ud->channel);
    }
    if (ud->timer >= 0) {
        close(ud->timer);
    }
}

/* After a reset the device holds no request, and some devices do not say which they dropped. */
static void reclaim_requests(rdmud_ud_t *ud)
{
    struct ibv_wc stale[RDMUD_MAX_POLL];
    while (ibv_poll_cq(ud->cq, RDMUD_MAX_POLL, stale) > 0) {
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

/* A failed send stops the send queue (SQE) on hardware, and the whole pair (ERR) on Soft-RoCE.
 * The way out of ERR is a reset, which keeps the number that peers know us by. */
void rdmud_ud_revive(rdmud_ud_t *ud)
{
    struct ibv_qp_attr now;
    struct ibv_qp_init_attr unused;
    if (!ud->stopped && 0 == ibv_query_qp(ud->qp, &now, IBV_QP_STATE, &unused)
        && (IBV_QPS_RTS == now.qp_state
            || (IBV_QPS_SQE == now.qp_state && 0 == move_to(ud, IBV_QPS_RTS, 0)))) {
        return;
    }
    int error = move_to(ud, IBV_QPS_RESET, 0);
    reclaim_requests(ud);
    if (0 == error) {
        error = activate(ud);
    }
    ud->stopped = 0 != error;
    ud->link.send_room = ud->stopped ? 0 : ud->send_depth;
    if (ud->stopped) {
        ud->link.last_error = error;
    }
}

int rdmud_ud_arm(rdmud_link_t *link)
{
    rdmud_ud_t *ud = rdmud_ud_of(link);
    if (NULL == ud->channel) {
        const struct itimerspec soon = {.it_value = {.tv_nsec = TIMER_NANOSECONDS}};
        timerfd_settime(ud->timer, 0, &soon, NULL);
        return ud->timer;
    }
    struct ibv_cq *cq = NULL;
    void *unused = NULL;
    while (0 == ibv_get_cq_event(ud->channel, &cq, &unused)) {
        ibv_ack_cq_events(cq, 1);
    }
    ibv_req_notify_cq(ud->cq, 0);
    return ud->channel->fd;
}
