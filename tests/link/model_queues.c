/* The model's send, receive and completion queues, and its datagrams. */
#include "tests/link/model_parts.h"

enum {
    GRH_SIZE = sizeof(struct ibv_grh)
};

void model_complete(struct ibv_cq *cq, completion_t completion)
{
    completion_queue_t *queue = (completion_queue_t *) cq;
    assert_true(queue->added - queue->polled < (unsigned) cq->cqe);
    queue->entries[queue->added++ % RING] = completion;
}

bool model_reaches_port(const struct ibv_ah_attr *path)
{
    bool needs_grh = 0 == model.port.lid || 0 != (model.port.flags & IBV_QPF_GRH_REQUIRED);
    bool gid_matches = path->is_global && model.gid_index == path->grh.sgid_index
                       && 0 == memcmp(&path->grh.dgid, &model_gid, sizeof(model_gid));
    return IBV_PORT_ACTIVE == model.port.state
           && path->dlid >> model.port.lmc == model.port.lid >> model.port.lmc
           && (!needs_grh || gid_matches);
}

static void deliver(const queue_pair_t *source, const send_t *send)
{
    const struct ibv_ah_attr *path = &((handle_t *) send->request.wr.ud.ah)->path;
    queue_pair_t *target = model_pairs[send->request.wr.ud.remote_qpn];
    if (!model_reaches_port(path) || NULL == target || IBV_QPS_ERR == target->qp.state
        || target->qkey != send->request.wr.ud.remote_qkey
        || target->receives.done == target->receives.posted) {
        return;
    }
    unsigned index = target->receives.done++ % RING;
    uint8_t *buffer = (uint8_t *) (uintptr_t) target->receives.segments[index].addr;
    struct ibv_wc wc = {.wr_id = target->receives.ids[index], .status = IBV_WC_LOC_LEN_ERR};
    if (GRH_SIZE + send->segment.length <= target->receives.segments[index].length) {
        wc.status = IBV_WC_SUCCESS;
        wc.byte_len = GRH_SIZE + send->segment.length;
        wc.src_qp = source->qp.qp_num;
        wc.slid = 0 == model.port.lid ? UINT16_MAX : model.port.lid | path->src_path_bits;
        wc.wc_flags = path->is_global ? IBV_WC_GRH : 0;
        memset(buffer, 0xdd, GRH_SIZE);
        if (path->is_global) {
            memcpy(buffer + offsetof(struct ibv_grh, sgid), &model_gid, sizeof(model_gid));
        }
        memcpy(buffer + GRH_SIZE, (void *) (uintptr_t) send->segment.addr, send->segment.length);
    }
    model_complete(target->qp.recv_cq, (completion_t){.wc = wc});
}

static void count_waiting(const queue_pair_t *pair, const send_t *send, int change)
{
    if (IBV_QPT_UD == pair->qp.qp_type) {
        ((handle_t *) send->request.wr.ud.ah)->sends_waiting += change;
    }
}

static enum ibv_wc_status execute(queue_pair_t *pair, const send_t *send)
{
    count_waiting(pair, send, -1);
    if (IBV_QPS_RTS != pair->qp.state) {
        return IBV_WC_WR_FLUSH_ERR;
    }
    if (IBV_QPT_RC == pair->qp.qp_type) {
        return model_rc_execute(pair, send);
    }
    if (model.send_failures > 0) {
        model.send_failures--;
        pair->qp.state = model.state_after_failure;
        return IBV_WC_LOC_QP_OP_ERR;
    }
    deliver(pair, send);
    return IBV_WC_SUCCESS;
}

/* In reverse order, only the last completion of a run frees places. */
static void run_sends(queue_pair_t *pair)
{
    completion_t made[RING];
    int count = 0;
    unsigned first = pair->sends_done;
    while (pair->sends_done != pair->sends_posted) {
        const send_t *send = &pair->sends[pair->sends_done % RING];
        if (IBV_QPT_RC == pair->qp.qp_type && model_rc_must_wait(pair, send)) {
            break;
        }
        pair->sends_done++;
        struct ibv_wc wc = {
            .wr_id = send->request.wr_id, .qp_num = pair->qp.qp_num, .status = execute(pair, send)};
        if (IBV_WC_SUCCESS != wc.status || 0 != (send->request.send_flags & IBV_SEND_SIGNALED)) {
            made[count++] = (completion_t){wc, pair, pair->sends_done};
        }
    }
    for (int i = 0; i < count; i++) {
        completion_t completion = made[model.signal_every_send ? count - 1 - i : i];
        if (model.signal_every_send) {
            completion.freed = count - 1 == i ? pair->sends_done : first;
        }
        model_complete(pair->qp.send_cq, completion);
    }
    model.send_completions += count;
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
    for (int i = 0; i < MOST_PAIRS && !model.stalled; i++) {
        if (NULL != model_pairs[i]) {
            run_sends(model_pairs[i]);
        }
    }
    completion_queue_t *queue = (completion_queue_t *) cq;
    int count = 0;
    for (; count < wanted && queue->polled != queue->added; count++) {
        const completion_t *completion = &queue->entries[queue->polled++ % RING];
        wc[count] = completion->wc;
        if (NULL != completion->frees) {
            completion->frees->sends_freed =
                RDMUD_MAX(completion->frees->sends_freed, completion->freed);
        }
    }
    return count;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    queue_pair_t *pair = (queue_pair_t *) qp;
    for (; NULL != request; request = request->next) {
        if (model.posts_fail
            || (model.signal_every_send && 0 == (request->send_flags & IBV_SEND_SIGNALED))) {
            *refused = request;
            return EINVAL;
        }
        assert_true(qp->state >= IBV_QPS_RTS);
        assert_true(pair->sends_posted - pair->sends_freed < pair->cap.max_send_wr);
        assert_int_equal(1, request->num_sge);
        send_t *send = &pair->sends[pair->sends_posted++ % RING];
        send->request = *request;
        send->segment = *request->sg_list;
        count_waiting(pair, send, 1);
        if (0 != (request->send_flags & IBV_SEND_INLINE)) {
            assert_true(send->segment.length <= pair->cap.max_inline_data);
            memcpy(send->inlined, (void *) (uintptr_t) send->segment.addr, send->segment.length);
            send->segment.addr = (uintptr_t) send->inlined;
        } else {
            assert_true(
                model_may_access(send->segment.lkey, send->segment.addr, send->segment.length, 0));
        }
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
        const struct ibv_sge *sink = request->sg_list;
        assert_true(queue->posted - queue->done < queue->depth);
        assert_true(model_may_access(sink->lkey, sink->addr, sink->length, IBV_ACCESS_LOCAL_WRITE));
        queue->ids[queue->posted % RING] = request->wr_id;
        queue->segments[queue->posted++ % RING] = *sink;
    }
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    assert_int_not_equal(IBV_QPS_RESET, qp->state);
    return add_receives(&((queue_pair_t *) qp)->receives, request, refused);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **refused)
{
    return add_receives((receive_queue_t *) srq, request, refused);
}

void model_set_operations(struct ibv_context_ops *ops)
{
    ops->poll_cq = poll_cq;
    ops->post_send = post_send;
    ops->post_recv = post_recv;
    ops->post_srq_recv = post_srq_recv;
}

void model_discard_requests(queue_pair_t *pair)
{
    while (pair->sends_done != pair->sends_posted) {
        count_waiting(pair, &pair->sends[pair->sends_done++ % RING], -1);
    }
    pair->sends_freed = pair->sends_posted;
    pair->receives.done = pair->receives.posted;
}

void model_forget_completions(const queue_pair_t *pair)
{
    completion_queue_t *queue = (completion_queue_t *) pair->qp.send_cq;
    unsigned kept = queue->polled;
    for (unsigned i = queue->polled; i != queue->added; i++) {
        completion_t completion = queue->entries[i % RING];
        completion.frees = pair == completion.frees ? NULL : completion.frees;
        if (!model.erases_completions || pair->qp.qp_num != completion.wc.qp_num) {
            queue->entries[kept++ % RING] = completion;
        }
    }
    queue->added = kept;
}
