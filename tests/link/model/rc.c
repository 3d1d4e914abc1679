/* What happens to a request on one of the model's reliable connections. */
#include "tests/link/model/parts.h"

#include <time.h>

/* NULL unless it is there and the two agree on who and where they are. */
static queue_pair_t *peer_qp(const queue_pair_t *qp)
{
    const struct ibv_qp_attr *own = &qp->attributes;
    queue_pair_t *other = model_qp_numbered(own->dest_qp_num);
    uint16_t lid = model_lid_of(qp->owner->host) | own->ah_attr.src_path_bits;
    if (!model_reaches(qp, &own->ah_attr, other) || other->attributes.dest_qp_num != qp->ibqp.qp_num
        || other->attributes.rq_psn != own->sq_psn || other->attributes.ah_attr.dlid != lid) {
        return NULL;
    }
    REQUIRE(unequal_ends, own->path_mtu == other->attributes.path_mtu);
    REQUIRE(unequal_ends, own->max_rd_atomic <= other->attributes.max_dest_rd_atomic);
    return other;
}

static bool lacks_receive(const queue_pair_t *other, const send_t *send)
{
    enum ibv_wr_opcode opcode = send->request.opcode;
    return IBV_WR_RDMA_READ != opcode && IBV_WR_RDMA_WRITE != opcode
           && NULL == model_next_receive(other);
}

/* In a job, giving up takes as long as it does on hardware. A unit test is spared that. */
static bool has_retries_left(queue_pair_t *qp)
{
    const struct ibv_qp_attr *own = &qp->attributes;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t now = (int64_t) time.tv_sec * 1000000 + time.tv_nsec / 1000;
    if (0 == qp->gives_up_at) {
        qp->gives_up_at = now + ((int64_t) 4 << own->timeout) * (own->retry_cnt + 1);
    }
    return NULL != model_doorbell && (0 == own->timeout || now < qp->gives_up_at);
}

bool model_rc_must_wait(queue_pair_t *qp, const send_t *send)
{
    if (IBV_QPS_RTS != qp->ibqp.state) {
        return false;
    }
    const queue_pair_t *other = peer_qp(qp);
    if (NULL == other) {
        return has_retries_left(qp);
    }
    qp->gives_up_at = 0;
    bool must_wait = lacks_receive(other, send) && RNR_FOR_EVER == qp->attributes.rnr_retry;
    model.waits_for_receives += must_wait;
    return must_wait;
}

static void complete_receive(queue_pair_t *other, const send_t *send, enum ibv_wc_opcode opcode)
{
    model_complete_receive(
        other,
        (struct ibv_wc){.opcode = opcode,
                        .byte_len = (uint32_t) send->buffers.length,
                        .imm_data = send->request.imm_data ^ model.immediate_noise,
                        .wc_flags = IBV_WR_SEND == send->request.opcode ? 0 : IBV_WC_WITH_IMM});
}

static enum ibv_wc_status deliver(const queue_pair_t *qp, queue_pair_t *other, const send_t *send)
{
    const buffers_t *sink = &model_next_receive(other)->buffers;
    REQUIRE(local_key, model_may_access(other->ibqp.pd, sink, IBV_ACCESS_LOCAL_WRITE));
    if (send->buffers.length > sink->length || model.receive_failures > 0) {
        model.receive_failures -= model.receive_failures > 0;
        model_complete_receive(other, (struct ibv_wc){.status = IBV_WC_LOC_LEN_ERR});
        model_fail(other);
        return IBV_WC_REM_INV_REQ_ERR;
    }
    model_note_access(qp, &send->buffers, IBV_ODP_SUPPORT_SEND);
    model_note_access(other, sink, IBV_ODP_SUPPORT_RECV);
    if (!model_copy(&send->buffers, other->owner, sink, 0, false)) {
        return IBV_WC_RETRY_EXC_ERR;
    }
    complete_receive(other, send, IBV_WC_RECV);
    model.rc_sends++;
    return IBV_WC_SUCCESS;
}

static buffers_t remote_buffer(const send_t *send)
{
    return model_buffer(send->request.wr.rdma.remote_addr, (uint32_t) send->buffers.length,
                        send->request.wr.rdma.rkey);
}

static enum ibv_wc_status reach_into(const queue_pair_t *qp, queue_pair_t *other, send_t *send)
{
    bool is_read = IBV_WR_RDMA_READ == send->request.opcode;
    unsigned right = is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    const buffers_t remote = remote_buffer(send);
    REQUIRE(unequal_ends, !is_read || 0 != qp->attributes.max_rd_atomic);
    if (0 == (other->attributes.qp_access_flags & right)
        || !model_may_access(other->ibqp.pd, &remote, right)) {
        model_raise_for(other, IBV_EVENT_QP_ACCESS_ERR);
        model_fail(other);
        return IBV_WC_REM_ACCESS_ERR;
    }
    uint32_t operation = is_read ? IBV_ODP_SUPPORT_READ : IBV_ODP_SUPPORT_WRITE;
    model_note_access(qp, &send->buffers, operation);
    model_note_access(other, &remote, operation);
    if (is_read) {
        send->source = other->owner;
        return IBV_WC_SUCCESS;
    }
    if (!model_copy(&send->buffers, other->owner, &remote, 0, false)) {
        return IBV_WC_RETRY_EXC_ERR;
    }
    model.written_bytes += remote.length;
    if (IBV_WR_RDMA_WRITE_WITH_IMM == send->request.opcode) {
        model.writes_with_immediate++;
        complete_receive(other, send, IBV_WC_RECV_RDMA_WITH_IMM);
    }
    return IBV_WC_SUCCESS;
}

void model_rc_fetch(send_t *read)
{
    if (NULL != read->source) {
        const buffers_t remote = remote_buffer(read);
        if (!model_copy(&read->buffers, read->source, &remote, 0, true)) {
            read->status = IBV_WC_RETRY_EXC_ERR;
        }
        model.read_bytes += remote.length;
        read->source = NULL;
    }
}

enum ibv_wc_status model_rc_execute(queue_pair_t *qp, send_t *send)
{
    enum ibv_wr_opcode opcode = send->request.opcode;
    queue_pair_t *other = peer_qp(qp);
    enum ibv_wc_status status = IBV_WC_RETRY_EXC_ERR;
    if (NULL != other && lacks_receive(other, send)) {
        status = IBV_WC_RNR_RETRY_EXC_ERR;
    } else if (NULL != other) {
        bool is_send = IBV_WR_SEND == opcode || IBV_WR_SEND_WITH_IMM == opcode;
        status = is_send ? deliver(qp, other, send) : reach_into(qp, other, send);
    }
    if (IBV_WC_SUCCESS != status) {
        model_fail(qp);
    }
    return status;
}
