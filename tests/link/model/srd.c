/* EFA's SRD, after rdma-core's providers/efa: its manual pages, the checks in verbs.c, and the
 * statuses in efa_io_defs.h. Requests are carried out and completed in any order, each frees only
 * its own place in the send queue, and one that the peer refuses leaves the QP in service. */
#include "rdmud_config.h"

#include "tests/link/model/parts.h"

#if RDMUD_HAVE_EFADV
#    include <infiniband/efadv.h>
#endif

enum {
    CAN_RDMA_WRITE = 1 << 3, /* which older headers lack */
};

send_t *model_srd_take_place(queue_pair_t *qp)
{
    unsigned number = qp->sends_posted;
    while (PLACE_FREE != model_send_at(qp, number)->place) {
        number++;
    }
    send_t *send = model_send_at(qp, number);
    send->place = PLACE_POSTED;
    send->rnr_retries = 0;
    return send;
}

/* Returns NULL unless the QP is there and has the request's Q_Key. */
static queue_pair_t *target_of(const queue_pair_t *qp, const send_t *send)
{
    queue_pair_t *target = model_qp_numbered(send->request.wr.ud.remote_qpn);
    return model_reaches(qp, model_path_of(send->request.wr.ud.ah), target)
                   && target->attributes.qkey == send->request.wr.ud.remote_qkey
               ? target
               : NULL;
}

static bool is_rdma(const send_t *send)
{
    return IBV_WR_RDMA_READ == send->request.opcode || IBV_WR_RDMA_WRITE == send->request.opcode;
}

bool model_srd_must_wait(const queue_pair_t *qp, send_t *send)
{
    if (model_chance(model.reordering) || send->request.wr.ud.remote_qpn == model.silent_qp) {
        model.reordered++;
        return true;
    }
    const queue_pair_t *target = target_of(qp, send);
    if (is_rdma(send) || NULL == target || NULL != model_next_receive(target)) {
        return false;
    }
    model.not_ready++;
    unsigned retries = qp->attributes.rnr_retry;
    return RNR_FOR_EVER == retries || send->rnr_retries++ < retries;
}

/* The target needs an address handle for the requester. */
static enum ibv_wc_status reach_into(const queue_pair_t *qp, const queue_pair_t *target,
                                     const send_t *send)
{
    bool is_read = IBV_WR_RDMA_READ == send->request.opcode;
    const union ibv_gid gid = model_gid_of(qp->owner->host, qp->attributes.port_num);
    if (0 == *model_handles_for(target->owner, &gid)) {
        model.unknown_peers++;
        return IBV_WC_REM_OP_ERR;
    }
    if (!model_may_access(target->ibqp.pd, &send->remote,
                          is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE)) {
        return IBV_WC_REM_ACCESS_ERR;
    }
    if (!model_copy(&send->buffers, target->owner, &send->remote, 0, is_read)) {
        return IBV_WC_REM_ABORT_ERR;
    }
    *(is_read ? &model.read_bytes : &model.written_bytes) += send->remote.length;
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_status carry_out(const queue_pair_t *qp, const send_t *send)
{
    queue_pair_t *target = target_of(qp, send);
    if (NULL == target) {
        return IBV_WC_REM_INV_RD_REQ_ERR;
    }
    if (is_rdma(send)) {
        return reach_into(qp, target, send);
    }
    if (NULL == model_next_receive(target)) {
        return IBV_WC_RNR_RETRY_EXC_ERR;
    }
    bool fits = send->buffers.length <= model_next_receive(target)->buffers.length;
    model_deliver_datagram(qp, send, target);
    return fits ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR;
}

/* SRD loses nothing silently, so `loss` stands for requests that the adapter gives up on. In half
 * of them only the response went missing. */
enum ibv_wc_status model_srd_execute(const queue_pair_t *qp, const send_t *send)
{
    if (!model_chance(model.loss)) {
        return carry_out(qp, send);
    }
    if (model_chance(500)) {
        carry_out(qp, send);
    }
    model.lost++;
    return IBV_WC_RESP_TIMEOUT_ERR;
}

#if RDMUD_HAVE_EFADV

/* The request that this thread is building. A batch holds one RDMA read or write. */
static _Thread_local struct {
    struct ibv_send_wr request;
    struct ibv_sge segment;
    uint64_t remote;
    uint32_t remote_key;
} draft;

static void wr_start(struct ibv_qp_ex *qp)
{
    (void) qp;
    memset(&draft, 0, sizeof(draft));
}

static void begin_rdma(const struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t key,
                       uint64_t address)
{
    REQUIRE(opcode, NULL == draft.request.sg_list);
    draft.request = (struct ibv_send_wr){.wr_id = qp->wr_id,
                                         .opcode = opcode,
                                         .send_flags = qp->wr_flags,
                                         .sg_list = &draft.segment,
                                         .num_sge = 1};
    draft.remote = address;
    draft.remote_key = key;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    begin_rdma(qp, IBV_WR_RDMA_READ, key, address);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
    begin_rdma(qp, IBV_WR_RDMA_WRITE, key, address);
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t number, uint32_t qkey)
{
    (void) qp;
    REQUIRE(opcode, NULL != draft.request.sg_list);
    draft.request.wr.ud.ah = ah;
    draft.request.wr.ud.remote_qpn = number;
    draft.request.wr.ud.remote_qkey = qkey;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t length)
{
    (void) qp;
    REQUIRE(opcode, NULL != draft.request.sg_list);
    draft.segment = (struct ibv_sge){address, length, key};
}

static int wr_complete(struct ibv_qp_ex *extended)
{
    EXCLUSIVE;
    if (model.posts_fail || 0 == (draft.request.send_flags & IBV_SEND_SIGNALED)) {
        return EINVAL;
    }
    send_t *send = model_add_send(model_alive(extended), &draft.request);
    send->remote = model_buffer(draft.remote, draft.segment.length, draft.remote_key);
    return 0;
}

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *device, uint32_t size)
{
    (void) context;
    if (!model.srd.is_present) {
        return EOPNOTSUPP;
    }
    memset(device, 0, size);
    device->max_rdma_size = model.srd.max_rdma_size;
    device->device_caps = (model.srd.reads ? EFADV_DEVICE_ATTR_CAPS_RDMA_READ : 0)
                          | (model.srd.writes ? CAN_RDMA_WRITE : 0)
                          | (model.srd.has_rnr_retry ? EFADV_DEVICE_ATTR_CAPS_RNR_RETRY : 0);
    return 0;
}

/* As in the provider, an operation that was not asked for has no function. */
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *request,
                                  struct efadv_qp_init_attr *kind, uint32_t size)
{
    (void) context;
    const struct efadv_qp_init_attr srd = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    REQUIRE(opcode, sizeof(srd) == size && 0 == memcmp(kind, &srd, size));
    REQUIRE(opcode, IBV_QPT_DRIVER == request->qp_type && NULL == request->srq);
    REQUIRE(opcode, (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) == request->comp_mask);
    uint64_t asked = request->send_ops_flags;
    uint64_t offered =
        IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM
        | (model.srd.reads ? IBV_QP_EX_WITH_RDMA_READ : 0)
        | (model.srd.writes ? IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM : 0);
    if (!model.srd.is_present || model.refuses_extended || 0 != (asked & ~offered)) {
        return model_refuse(EOPNOTSUPP);
    }
    struct ibv_qp_init_attr plain;
    memcpy(&plain, request, sizeof(plain));
    struct ibv_qp_ex *qp = (struct ibv_qp_ex *) model_create_qp(request->pd, &plain);
    if (NULL == qp) {
        return NULL;
    }
    qp->wr_start = qp->wr_abort = wr_start;
    qp->wr_rdma_read = 0 != (asked & IBV_QP_EX_WITH_RDMA_READ) ? wr_rdma_read : NULL;
    qp->wr_rdma_write = 0 != (asked & IBV_QP_EX_WITH_RDMA_WRITE) ? wr_rdma_write : NULL;
    qp->wr_set_ud_addr = wr_set_ud_addr;
    qp->wr_set_sge = wr_set_sge;
    qp->wr_complete = wr_complete;
    return &qp->qp_base;
}

#endif
