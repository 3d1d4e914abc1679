#include "link/verbs/queue.h"

#include "link/trouble.h"

#include <fcntl.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    USUAL_INLINE = 256, /* more would enlarge every send queue entry, for little gain */
    INLINE_STEP = 32,
    BROADCOM = 0x14e4, /* its PCI vendor id */
    LONGEST_SIGNAL_INTERVAL = 64,
    TIMER_NANOSECONDS = 1000000,
};

static bool prepare_descriptor(rdmud_completions_t *completions)
{
    if (NULL != completions->channel) {
        completions->descriptor = completions->channel->fd;
        return 0 == fcntl(completions->descriptor, F_SETFL, O_NONBLOCK);
    }
    completions->descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return completions->descriptor >= 0;
}

/* An extended CQ is created only to put it in the thread domain, without which EFA's provider locks
 * the QP too. It is still polled by ibv_poll_cq: ibv_start_poll costs mlx5 more for each datagram,
 * and Soft-RoCE's provider in rdma-core 44 makes up completions with it. */
static struct ibv_cq *create_cq(const rdmud_device_t *device, struct ibv_pd *unlocked_pd,
                                int entries, struct ibv_comp_channel *channel)
{
    struct ibv_cq_init_attr_ex request = {.cqe = (uint32_t) entries,
                                          .channel = channel,
                                          .comp_vector = (uint32_t) device->comp_vector,
                                          .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                                          .parent_domain = unlocked_pd};
    struct ibv_cq_ex *cq = NULL == unlocked_pd ? NULL : ibv_create_cq_ex(device->context, &request);
    if (NULL != cq) {
        return ibv_cq_ex_to_cq(cq);
    }
    errno = 0;
    struct ibv_cq *plain =
        ibv_create_cq(device->context, entries, NULL, channel, device->comp_vector);
    /* A driver may make a vector's interrupt only at its first use, and may have none left. */
    return NULL != plain || 0 == device->comp_vector
               ? plain
               : ibv_create_cq(device->context, entries, NULL, channel, 0);
}

static int create_completions(rdmud_completions_t *completions, const rdmud_device_t *device,
                              struct ibv_pd *unlocked_pd, int entries)
{
    *completions = (rdmud_completions_t){.channel = ibv_create_comp_channel(device->context)};
    completions->cq = create_cq(device, unlocked_pd, entries, completions->channel);
    if (NULL == completions->cq && NULL != completions->channel
        && (EOPNOTSUPP == errno || ENOSYS == errno)) {
        ibv_destroy_comp_channel(completions->channel);
        completions->channel = NULL;
        completions->cq = create_cq(device, unlocked_pd, entries, NULL);
    }
    if (NULL != completions->cq && prepare_descriptor(completions)) {
        return 0;
    }
    int error = rdmud_verb_error();
    rdmud_completions_destroy(completions);
    return error;
}

int rdmud_completions_create(rdmud_completions_t *completions, const rdmud_device_t *device,
                             int entries)
{
    return create_completions(completions, device, NULL, entries);
}

int rdmud_completions_create_unlocked(rdmud_completions_t *completions,
                                      const rdmud_device_t *device, int entries)
{
    return create_completions(completions, device, device->unlocked_pd, entries);
}

void rdmud_completions_destroy(rdmud_completions_t *completions)
{
    if (NULL != completions->cq) {
        ibv_destroy_cq(completions->cq);
    }
    if (NULL != completions->channel) {
        ibv_destroy_comp_channel(completions->channel);
    } else if (NULL != completions->cq && completions->descriptor >= 0) {
        close(completions->descriptor);
    }
    *completions = (rdmud_completions_t){0};
}

int rdmud_completions_arm(const rdmud_completions_t *completions)
{
    if (NULL == completions->channel) {
        const struct itimerspec soon = {.it_value = {.tv_nsec = TIMER_NANOSECONDS}};
        return 0 == timerfd_settime(completions->descriptor, 0, &soon, NULL) ? 0 : errno;
    }
    struct ibv_cq *cq = NULL;
    void *unused = NULL;
    while (0 == ibv_get_cq_event(completions->channel, &cq, &unused)) {
        ibv_ack_cq_events(cq, 1);
    }
    int error = ibv_req_notify_cq(completions->cq, 0);
    if (0 != error) {
        rdmud_trouble(RDMUD_TROUBLE_ARM, error);
    }
    return error;
}

/* Asks for the thread domain and the extended calls, and for a plain QP if that is refused. */
static struct ibv_qp *create_qp(const rdmud_device_t *device, struct ibv_qp_init_attr *plain,
                                struct ibv_qp_ex **extended)
{
    /* bnxt_re's ibv_wr_send ORs a datagram's length into what its queue entry held before. */
    if (NULL != extended && BROADCOM == device->limits->vendor_id) {
        *extended = NULL;
        extended = NULL;
    }
    /* The provider sizes the send queue's entries by these, whichever call posts them. */
    const uint64_t rdma =
        IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    struct ibv_qp_init_attr_ex request = {
        .qp_context = plain->qp_context,
        .send_cq = plain->send_cq,
        .recv_cq = plain->recv_cq,
        .srq = plain->srq,
        .cap = plain->cap,
        .qp_type = plain->qp_type,
        .sq_sig_all = plain->sq_sig_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (NULL == extended ? 0 : IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
        .pd = NULL == device->unlocked_pd ? device->pd : device->unlocked_pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND | (IBV_QPT_RC == plain->qp_type ? rdma : 0),
    };
    bool is_plain = NULL == extended && NULL == device->unlocked_pd;
    struct ibv_qp *qp = is_plain ? NULL : ibv_create_qp_ex(device->context, &request);
    if (NULL != extended) {
        *extended = NULL == qp ? NULL : ibv_qp_to_qp_ex(qp);
    }
    if (NULL == qp) {
        errno = 0;
        return ibv_create_qp(device->pd, plain);
    }
    plain->cap = request.cap;
    return qp;
}

/* No device attribute gives the inline limit, so we ask for less and less until it succeeds. */
struct ibv_qp *rdmud_qp_create_ex(const rdmud_device_t *device, struct ibv_qp_init_attr *request,
                                  int wanted_inline, uint32_t mtu, struct ibv_qp_ex **extended)
{
    uint32_t size = wanted_inline < 0 ? USUAL_INLINE : RDMUD_MIN((uint32_t) wanted_inline, mtu);
    uint32_t most = wanted_inline < 0 ? mtu : size;
    for (;;) {
        struct ibv_qp_init_attr attempt = *request;
        attempt.cap.max_inline_data = size;
        struct ibv_qp *qp = create_qp(device, &attempt, extended);
        if (NULL != qp) {
            request->cap.max_inline_data = RDMUD_MIN(attempt.cap.max_inline_data, most);
            return qp;
        }
        if (0 == size) {
            errno = rdmud_verb_error();
            return NULL;
        }
        uint32_t step = size > USUAL_INLINE ? USUAL_INLINE : INLINE_STEP;
        size = (size - 1) / step * step;
    }
}

uint32_t rdmud_signal_mask(uint32_t depth)
{
    uint32_t interval = 1;
    while (interval < LONGEST_SIGNAL_INTERVAL && 2 * interval <= depth / 4) {
        interval *= 2;
    }
    return interval - 1;
}
