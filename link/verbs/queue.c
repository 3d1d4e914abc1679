#include "link/verbs/queue.h"

#include "link/trouble.h"

#include <fcntl.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    USUAL_INLINE = 256, /* more would enlarge every send queue entry, for little gain */
    INLINE_STEP = 32,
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

int rdmud_completions_create(rdmud_completions_t *completions, const rdmud_device_t *device,
                             int entries)
{
    *completions = (rdmud_completions_t){.channel = ibv_create_comp_channel(device->context)};
    errno = 0;
    completions->cq =
        ibv_create_cq(device->context, entries, NULL, completions->channel, device->comp_vector);
    if (NULL == completions->cq && NULL != completions->channel
        && (EOPNOTSUPP == errno || ENOSYS == errno)) {
        ibv_destroy_comp_channel(completions->channel);
        completions->channel = NULL;
        completions->cq = ibv_create_cq(device->context, entries, NULL, NULL, 0);
    }
    if (NULL != completions->cq && prepare_descriptor(completions)) {
        return 0;
    }
    int error = rdmud_verb_error();
    rdmud_completions_destroy(completions);
    return error;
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

/* No device attribute gives the inline limit, so we ask for less and less until it succeeds. */
struct ibv_qp *rdmud_qp_create(const rdmud_device_t *device, struct ibv_qp_init_attr *request,
                               int wanted_inline, uint32_t mtu)
{
    uint32_t size = wanted_inline < 0 ? USUAL_INLINE : RDMUD_MIN((uint32_t) wanted_inline, mtu);
    uint32_t most = wanted_inline < 0 ? mtu : size;
    for (;;) {
        struct ibv_qp_init_attr attempt = *request;
        attempt.cap.max_inline_data = size;
        errno = 0;
        struct ibv_qp *qp = ibv_create_qp(device->pd, &attempt);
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
