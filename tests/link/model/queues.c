/* Posting to the model's queues, carrying out what was posted, and polling. */
#include "tests/link/model/parts.h"

#include <stdatomic.h>

static atomic_bool has_work; /* lets a poll that finds nothing do without the lock */

static bool is_inline(const send_t *send)
{
    return 0 != (send->request.send_flags & IBV_SEND_INLINE);
}

/* The part of a request that must stay registered and unchanged until its slot is free. */
static buffers_t held_part(const send_t *send)
{
    const struct ibv_sge *first = send->buffers.segments;
    return IBV_WR_RDMA_READ == send->request.opcode || send->buffers.count < 2
               ? send->buffers
               : model_buffer(first->addr, first->length, first->lkey);
}

static enum ibv_wc_status fail_gather(queue_pair_t *qp)
{
    if (IBV_QPT_RC != qp->ibqp.qp_type && IBV_QPS_SQE == model.state_after_failure) {
        qp->ibqp.state = IBV_QPS_SQE;
    } else {
        model_fail(qp);
    }
    model.stale_gathers++;
    return IBV_WC_LOC_PROT_ERR;
}

static enum ibv_wc_status execute(queue_pair_t *qp, send_t *send)
{
    if (IBV_QPS_RTS != qp->ibqp.state) {
        return IBV_WC_WR_FLUSH_ERR;
    }
    unsigned rights = IBV_WR_RDMA_READ == send->request.opcode ? IBV_ACCESS_LOCAL_WRITE : 0;
    const buffers_t held = held_part(send);
    REQUIRE(local_key, is_inline(send) || model_may_access(qp->ibqp.pd, &held, rights));
    if (send->buffers.count > 1 && !model_may_access(qp->ibqp.pd, &send->buffers, rights)) {
        return fail_gather(qp);
    }
    model.gathered_bytes += send->buffers.length - held.length;
    if (model_is_srd(qp)) {
        return model_srd_execute(qp, send);
    }
    return IBV_QPT_RC == qp->ibqp.qp_type ? model_rc_execute(qp, send) : model_ud_execute(qp, send);
}

static enum ibv_wc_opcode completion_opcode(enum ibv_wr_opcode opcode)
{
    if (IBV_WR_RDMA_WRITE == opcode || IBV_WR_RDMA_WRITE_WITH_IMM == opcode) {
        return IBV_WC_RDMA_WRITE;
    }
    return IBV_WR_RDMA_READ == opcode ? IBV_WC_RDMA_READ : IBV_WC_SEND;
}

/* In reverse order, only the last completion of a run frees places. */
static void complete_sends(queue_pair_t *qp, unsigned first)
{
    for (unsigned i = first; i != qp->sends_done; i++) {
        unsigned number = model.signal_every_send ? first + (qp->sends_done - 1 - i) : i;
        const send_t *send = model_send_at(qp, number);
        if (IBV_WC_SUCCESS == send->status && 0 == (send->request.send_flags & IBV_SEND_SIGNALED)) {
            continue;
        }
        const struct ibv_wc wc = {.wr_id = send->request.wr_id,
                                  .status = send->status,
                                  .opcode = completion_opcode(send->request.opcode),
                                  .qp_num = qp->ibqp.qp_num};
        bool frees = !model.signal_every_send || i + 1 == qp->sends_done;
        model_complete(qp->ibqp.send_cq, (completion_t){wc, qp, frees ? i + 1 : first});
        model.send_completions++;
    }
}

static void fetch_reads(queue_pair_t *qp, unsigned first)
{
    for (unsigned i = first; i != qp->sends_done; i++) {
        model_rc_fetch(model_send_at(qp, i));
    }
}

/* Whatever follows a read overtakes it, unless it is fenced. */
static void run_sends(queue_pair_t *qp)
{
    unsigned first = qp->sends_done;
    while (qp->sends_done != qp->sends_posted) {
        send_t *send = model_send_at(qp, qp->sends_done);
        if (IBV_QPT_RC == qp->ibqp.qp_type && model_rc_must_wait(qp, send)) {
            break;
        }
        if (0 != (send->request.send_flags & IBV_SEND_FENCE)) {
            fetch_reads(qp, first);
        }
        qp->sends_done++;
        if (IBV_QPT_UD == qp->ibqp.qp_type && qp->sends_done != qp->sends_posted
            && model_chance(model.reordering)) {
            send_t *next = model_send_at(qp, qp->sends_done++);
            next->status = execute(qp, next);
            model.reordered++;
        }
        send->status = execute(qp, send);
    }
    fetch_reads(qp, first);
    complete_sends(qp, first);
}

/* Later places tend to hold later requests, so this goes backwards. The provider reports a read as
 * a send. */
static void run_srd_sends(queue_pair_t *qp)
{
    for (unsigned place = qp->cap.max_send_wr; place-- > 0 && qp->sends_done != qp->sends_posted;) {
        send_t *send = &qp->sends[place];
        if (PLACE_POSTED != send->place || model_srd_must_wait(qp, send)) {
            continue;
        }
        send->status = execute(qp, send);
        send->place = PLACE_DONE;
        qp->sends_done++;
        const struct ibv_wc wc = {
            .wr_id = send->request.wr_id,
            .status = send->status,
            .opcode = IBV_WR_RDMA_WRITE == send->request.opcode ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
            .qp_num = qp->ibqp.qp_num};
        model_complete(qp->ibqp.send_cq, (completion_t){wc, qp, place});
    }
}

bool model_work(void)
{
    if (!has_work || model.stalled) {
        return has_work;
    }
    EXCLUSIVE;
    bool some_wait = false;
    for (queue_pair_t *qp = model_process->qps; NULL != qp; qp = qp->next) {
        (model_is_srd(qp) ? run_srd_sends : run_sends)(qp);
        some_wait |= qp->sends_done != qp->sends_posted;
    }
    has_work = some_wait;
    return some_wait;
}

static void free_place(queue_pair_t *qp, send_t *send)
{
    qp->sends_freed++;
    send->place = PLACE_FREE;
    if (IBV_WR_RDMA_READ != send->request.opcode && !is_inline(send)
        && IBV_WC_SUCCESS == send->status) {
        const buffers_t held = held_part(send);
        REQUIRE(local_key, model_may_access(qp->ibqp.pd, &held, 0));
        REQUIRE(buffer_reused, send->digest == model_digest(&held));
    }
}

static void free_places(queue_pair_t *qp, unsigned freed)
{
    if (model_is_srd(qp)) {
        free_place(qp, &qp->sends[freed]);
        return;
    }
    while (qp->sends_freed < freed) {
        free_place(qp, model_send_at(qp, qp->sends_freed));
    }
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
    completion_queue_t *queue = model_alive(cq);
    model_work();
    if (queue->polled == queue->added) {
        return 0;
    }
    EXCLUSIVE;
    int count = 0;
    for (; count < wanted && queue->polled != queue->added; count++) {
        const completion_t *completion = &queue->entries[queue->polled++ % cq->cqe];
        wc[count] = completion->wc;
        if (NULL != completion->frees) {
            free_places(completion->frees, completion->freed);
        }
    }
    return count;
}

/* Only a completion that comes later makes an event. */
static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    EXCLUSIVE;
    completion_queue_t *queue = model_alive(cq);
    REQUIRE(opcode, 0 == solicited_only);
    if (model.arming_fails) {
        return EIO;
    }
    queue->is_armed = true;
    return 0;
}

/* To mlx5, a length of 0 means 2 GiB. */
static buffers_t gather(const struct ibv_sge *segments, int count, unsigned most)
{
    REQUIRE(segments, count >= 0 && (unsigned) count <= most);
    buffers_t buffers = {.count = count};
    for (int i = 0; i < count; i++) {
        REQUIRE(segments, 0 != segments[i].length);
        buffers.segments[i] = segments[i];
        buffers.length += segments[i].length;
    }
    return buffers;
}

static void copy_inline(const queue_pair_t *qp, send_t *send)
{
    REQUIRE(inline_data, IBV_WR_RDMA_READ != send->request.opcode);
    REQUIRE(inline_data, send->buffers.length <= qp->cap.max_inline_data);
    uint8_t *end = send->inlined;
    for (int i = 0; i < send->buffers.count; i++) {
        const struct ibv_sge *segment = &send->buffers.segments[i];
        end = mempcpy(end, (void *) (uintptr_t) segment->addr, segment->length);
    }
    send->buffers = model_buffer((uintptr_t) send->inlined, (uint32_t) send->buffers.length, 0);
    model.inlined++;
}

/* The model has no atomics. */
static void check_operation(const queue_pair_t *qp, const send_t *send)
{
    enum ibv_wr_opcode opcode = send->request.opcode;
    bool is_send = IBV_WR_SEND == opcode || IBV_WR_SEND_WITH_IMM == opcode;
    unsigned flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
    if (IBV_QPT_UD == qp->ibqp.qp_type) {
        REQUIRE(opcode, is_send);
        REQUIRE(too_long, send->buffers.length <= model_mtu());
        model_alive(send->request.wr.ud.ah);
    } else if (model_is_srd(qp)) {
        REQUIRE(too_long,
                send->buffers.length <= (is_send ? model_mtu() : model.srd.max_rdma_size));
        REQUIRE(attribute_range, send->request.wr.ud.remote_qpn <= UINT16_MAX);
        model_alive(send->request.wr.ud.ah);
    } else {
        REQUIRE(opcode, is_send || IBV_WC_SEND != completion_opcode(opcode));
        REQUIRE(too_long, send->buffers.length <= model.port.max_msg_sz);
        flags |= IBV_SEND_FENCE;
    }
    REQUIRE(opcode, 0 == (send->request.send_flags & ~flags));
}

send_t *model_add_send(queue_pair_t *qp, const struct ibv_send_wr *request)
{
    REQUIRE(wrong_state, qp->ibqp.state >= IBV_QPS_RTS);
    REQUIRE(send_queue_full, qp->sends_posted - qp->sends_freed < qp->cap.max_send_wr);
    send_t *send =
        model_is_srd(qp) ? model_srd_take_place(qp) : model_send_at(qp, qp->sends_posted);
    send->request = *request;
    send->request.send_flags |= qp->signals_all ? IBV_SEND_SIGNALED : 0;
    send->buffers = gather(request->sg_list, request->num_sge, qp->cap.max_send_sge);
    check_operation(qp, send);
    if (is_inline(send)) {
        copy_inline(qp, send);
    } else {
        REQUIRE(local_key, model_may_access(qp->ibqp.pd, &send->buffers, 0));
        const buffers_t held = held_part(send);
        send->digest = IBV_WR_RDMA_READ == request->opcode ? 0 : model_digest(&held);
    }
    qp->sends_posted++;
    if (0 != (send->request.send_flags & IBV_SEND_SIGNALED)) {
        qp->last_signalled = qp->sends_posted;
    }
    REQUIRE(never_signalled, qp->sends_posted - RDMUD_MAX(qp->last_signalled, qp->sends_freed)
                                 < qp->cap.max_send_wr);
    has_work = true;
    if (NULL != model_doorbell) {
        model_doorbell();
    }
    return send;
}

int model_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    EXCLUSIVE;
    queue_pair_t *qp = model_alive(ibqp);
    for (; NULL != request; request = request->next) {
        bool is_signalled = qp->signals_all || 0 != (request->send_flags & IBV_SEND_SIGNALED);
        if (model.posts_fail || (model.signal_every_send && !is_signalled)) {
            *refused = request;
            return EINVAL;
        }
        REQUIRE(opcode, !model_is_srd(qp) || IBV_WC_SEND == completion_opcode(request->opcode));
        model_add_send(qp, request);
    }
    return 0;
}

static int add_receives(receive_queue_t *queue, struct ibv_recv_wr *request,
                        struct ibv_recv_wr **refused)
{
    model.receive_posts++;
    if (model.receive_posts_fail) {
        *refused = request;
        return EIO;
    }
    for (; NULL != request; request = request->next) {
        REQUIRE(receive_queue_full, queue->posted - queue->done < queue->depth);
        buffers_t buffers = gather(request->sg_list, request->num_sge, queue->max_segments);
        REQUIRE(local_key, model_may_access(queue->srq.pd, &buffers, IBV_ACCESS_LOCAL_WRITE));
        queue->entries[queue->posted++ % queue->depth] = (receive_t){request->wr_id, buffers};
    }
    return 0;
}

static int post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    EXCLUSIVE;
    queue_pair_t *qp = model_alive(ibqp);
    REQUIRE(wrong_state, IBV_QPS_RESET != ibqp->state);
    REQUIRE(opcode, NULL == ibqp->srq);
    int error = add_receives(qp->receives, request, refused);
    if (IBV_QPS_ERR == ibqp->state) {
        model_fail(qp);
    }
    return error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **refused)
{
    EXCLUSIVE;
    return add_receives(model_alive(srq), request, refused);
}

receive_t *model_next_receive(const queue_pair_t *qp)
{
    receive_queue_t *queue = qp->receives;
    return queue->done == queue->posted ? NULL : &queue->entries[queue->done % queue->depth];
}

void model_complete_receive(queue_pair_t *qp, struct ibv_wc wc)
{
    wc.wr_id = model_next_receive(qp)->id;
    wc.qp_num = qp->ibqp.qp_num;
    qp->receives->done++;
    qp->has_received = true;
    model_complete(qp->ibqp.recv_cq, (completion_t){.wc = wc});
}

void model_set_operations(struct ibv_context_ops *ops)
{
    ops->poll_cq = poll_cq;
    ops->req_notify_cq = req_notify_cq;
    ops->post_send = model_post_send;
    ops->post_recv = post_recv;
    ops->post_srq_recv = post_srq_recv;
}
