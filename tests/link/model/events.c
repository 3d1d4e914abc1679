/* The model's completion queues, their channels, and asynchronous events. */
#include "tests/link/model/parts.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Each event is the number of its CQ, in a pipe. */
typedef struct channel {
    struct ibv_comp_channel channel;
    int pipe; /* the end that is written */
} channel_t;

/* A process that has gone needs no waking. */
static void wake(const process_t *process, int descriptor, uint32_t word)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", process->pid, descriptor);
    int file = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0) {
        model.wake_ups += sizeof(word) == write(file, &word, sizeof(word));
        close(file);
    }
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    int ends[2];
    if (!model.has_channels || 0 != pipe2(ends, O_CLOEXEC)) {
        return model_refuse(model.has_channels ? errno : EOPNOTSUPP);
    }
    EXCLUSIVE;
    channel_t *whole = model_make(sizeof(*whole));
    model_depend(whole, verbs_get_ctx(context));
    *whole = (channel_t){{.context = context, .fd = ends[0]}, ends[1]};
    return &whole->channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    EXCLUSIVE;
    model_unmake(channel);
    close(((channel_t *) channel)->pipe);
    return close(channel->fd);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user)
{
    uint32_t number = 0;
    model_alive(channel);
    while (sizeof(number) == read(channel->fd, &number, sizeof(number))) {
        EXCLUSIVE;
        completion_queue_t *queue = model_object_at(number);
        if (NULL != queue) {
            queue->unacknowledged++;
            *cq = &queue->cq;
            *user = queue->cq.cq_context;
            return 0;
        }
    }
    return -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
    EXCLUSIVE;
    completion_queue_t *queue = model_alive(cq);
    queue->unacknowledged -= count;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user,
                             struct ibv_comp_channel *channel, int vector)
{
    REQUIRE(attribute_range, vector >= 0 && vector < context->num_comp_vectors);
    model.last_comp_vector = vector;
    if (entries < 1 || entries > model.max_completions
        || (0 != vector && model.refuses_further_vectors)) {
        return model_refuse(EINVAL);
    }
    EXCLUSIVE;
    completion_queue_t *queue = model_make(sizeof(*queue) + entries * sizeof(completion_t));
    model_depend(queue, verbs_get_ctx(context));
    model_depend(queue, channel);
    queue->cq =
        (struct ibv_cq){.context = context, .channel = channel, .cq_context = user, .cqe = entries};
    queue->owner = model_process;
    return &queue->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    EXCLUSIVE;
    REQUIRE(unacknowledged_event, 0 == ((completion_queue_t *) cq)->unacknowledged);
    return model_unmake(cq);
}

/* Only the id, the status and the QP number mean anything in a failed completion. */
static void spoil(struct ibv_wc *wc)
{
    wc->opcode = model_chance(500) ? IBV_WC_RECV : IBV_WC_SEND;
    wc->byte_len = 100;
    wc->wc_flags = ~0U;
}

void model_complete(struct ibv_cq *cq, completion_t completion)
{
    completion_queue_t *queue = (completion_queue_t *) cq;
    REQUIRE(cq_overrun, queue->added - queue->polled < (unsigned) cq->cqe);
    if (IBV_WC_SUCCESS != completion.wc.status) {
        spoil(&completion.wc);
    }
    queue->entries[queue->added % cq->cqe] = completion;
    queue->added++;
    if (queue->is_armed && NULL != cq->channel) {
        queue->is_armed = false;
        wake(queue->owner, ((channel_t *) cq->channel)->pipe, model_number_of(queue));
    }
}

int model_forget_completions(const queue_pair_t *qp, struct ibv_cq *cq)
{
    completion_queue_t *queue = (completion_queue_t *) cq;
    unsigned kept = queue->polled;
    int receives = 0;
    for (unsigned i = queue->polled; i != queue->added; i++) {
        completion_t completion = queue->entries[i % cq->cqe];
        if (!model.erases_completions || qp->ibqp.qp_num != completion.wc.qp_num) {
            queue->entries[kept++ % cq->cqe] = completion;
        } else {
            receives += NULL == completion.frees;
        }
    }
    queue->added = kept;
    return receives;
}

static void raise_in(process_t *process, struct ibv_async_event event)
{
    process->events[process->events_raised++ % MOST_EVENTS] = event;
    if (process->async_pipe >= 0) {
        wake(process, process->async_pipe, 0);
    }
}

void model_raise(enum ibv_event_type type, int port)
{
    raise_in(model_process, (struct ibv_async_event){.event_type = type, .element.port_num = port});
}

void model_raise_for(queue_pair_t *qp, enum ibv_event_type type)
{
    raise_in(qp->owner, (struct ibv_async_event){.event_type = type, .element.qp = &qp->ibqp});
}

void model_fail_silently(uint32_t qp_number)
{
    model_qp_numbered(qp_number)->ibqp.state = IBV_QPS_ERR;
    model_raise_for(model_qp_numbered(qp_number), IBV_EVENT_QP_FATAL);
}

static queue_pair_t *qp_named_by(const struct ibv_async_event *event)
{
    enum ibv_event_type type = event->event_type;
    bool names_qp = IBV_EVENT_QP_FATAL == type || IBV_EVENT_QP_ACCESS_ERR == type
                    || IBV_EVENT_QP_LAST_WQE_REACHED == type;
    return names_qp ? (queue_pair_t *) event->element.qp : NULL;
}

void model_forget_events(const queue_pair_t *qp)
{
    process_t *process = qp->owner;
    unsigned kept = process->events_read;
    for (unsigned i = kept; i != process->events_raised; i++) {
        if (qp != qp_named_by(&process->events[i % MOST_EVENTS])) {
            process->events[kept++ % MOST_EVENTS] = process->events[i % MOST_EVENTS];
        }
    }
    process->events_raised = kept;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    EXCLUSIVE;
    model_alive(verbs_get_ctx(context));
    model_continue_flushes();
    if (model_process->events_read == model_process->events_raised) {
        REQUIRE(blocking_read, 0 != (fcntl(context->async_fd, F_GETFL) & O_NONBLOCK));
        for (uint32_t word; read(context->async_fd, &word, sizeof(word)) > 0;) {
        }
        errno = EAGAIN;
        return -1;
    }
    *event = model_process->events[model_process->events_read++ % MOST_EVENTS];
    model.unacknowledged_events++;
    if (NULL != qp_named_by(event)) {
        qp_named_by(event)->unacknowledged++;
    }
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    EXCLUSIVE;
    model.unacknowledged_events--;
    if (NULL != qp_named_by(event)) {
        qp_named_by(event)->unacknowledged--;
    }
}
