/* The model's registered memory, shared receive queues and reliable connections. */
#include "tests/link/model_parts.h"

#undef ibv_reg_mr

enum {
    MOST_REGIONS = 64,
    FIRST_KEY = 0x51,
};

typedef struct region {
    struct ibv_mr mr;
    unsigned rights;
} region_t;

static region_t *regions[MOST_REGIONS]; /* by key */

void model_forget_regions(void)
{
    memset(regions, 0, sizeof(regions));
}

static size_t pinned_by(size_t bytes, unsigned rights)
{
    return 0 == (rights & IBV_ACCESS_ON_DEMAND) ? bytes : 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *memory, size_t bytes, int access)
{
    unsigned rights = (unsigned) access;
    assert_true(0 == (rights & IBV_ACCESS_REMOTE_WRITE) || 0 != (rights & IBV_ACCESS_LOCAL_WRITE));
    assert_true(0 == (rights & IBV_ACCESS_ON_DEMAND) || 0 != model.odp_operations);
    if (bytes > model.pinnable_bytes || model.pinned + pinned_by(bytes, rights) > model.memlock) {
        return model_refuse(ENOMEM);
    }
    uint32_t index = 0;
    while (NULL != regions[index]) {
        assert_true(++index < MOST_REGIONS);
    }
    uint32_t key = FIRST_KEY + index;
    regions[index] = model_make(sizeof(region_t));
    *regions[index] =
        (region_t){{.pd = pd, .addr = memory, .length = bytes, .lkey = key, .rkey = key}, rights};
    model.pinned += pinned_by(bytes, rights);
    model.last_rights = rights;
    return &regions[index]->mr;
}

/* What the header calls unless the rights are a constant. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *memory, size_t bytes, uint64_t iova,
                                unsigned access)
{
    (void) iova;
    return ibv_reg_mr(pd, memory, bytes, (int) access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    model.pinned -= pinned_by(mr->length, ((region_t *) mr)->rights);
    regions[mr->lkey - FIRST_KEY] = NULL;
    return model_unmake(mr);
}

bool model_may_access(uint32_t key, uint64_t address, uint32_t length, unsigned rights)
{
    const region_t *region = key - FIRST_KEY < MOST_REGIONS ? regions[key - FIRST_KEY] : NULL;
    return NULL != region && rights == (region->rights & rights)
           && address >= (uintptr_t) region->mr.addr
           && address + length <= (uintptr_t) region->mr.addr + region->mr.length;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *request)
{
    assert_in_range(request->attr.max_wr, 1, model.max_srq_requests);
    if (0 != model.srq_error) {
        return model_refuse(model.srq_error);
    }
    receive_queue_t *queue = model_make(sizeof(*queue));
    queue->srq.context = pd->context;
    queue->depth = request->attr.max_wr;
    return &queue->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    for (int i = 0; i < MOST_PAIRS; i++) {
        assert_true(NULL == model_pairs[i] || srq != model_pairs[i]->qp.srq);
    }
    return model_unmake(srq);
}

static receive_queue_t *receives_of(queue_pair_t *pair)
{
    return NULL == pair->qp.srq ? &pair->receives : (receive_queue_t *) pair->qp.srq;
}

/* Uses up the next receive. The opcode of a failed completion means nothing. */
static void complete_receive(queue_pair_t *pair, struct ibv_wc wc)
{
    receive_queue_t *queue = receives_of(pair);
    wc.wr_id = queue->ids[queue->done++ % RING];
    wc.qp_num = pair->qp.qp_num;
    wc.opcode = IBV_WC_SUCCESS == wc.status ? wc.opcode : IBV_WC_RECV;
    model_complete(pair->qp.recv_cq, (completion_t){.wc = wc});
}

void model_rc_fail(queue_pair_t *pair)
{
    pair->qp.state = IBV_QPS_ERR;
    while (pair->receives.done != pair->receives.posted) {
        complete_receive(pair, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR});
    }
}

/* NULL unless it is there and the two agree on who and where they are. */
static queue_pair_t *other_end(const queue_pair_t *pair)
{
    const struct ibv_qp_attr *own = &pair->connection;
    queue_pair_t *other = own->dest_qp_num < MOST_PAIRS ? model_pairs[own->dest_qp_num] : NULL;
    if (NULL == other || IBV_QPS_RTS != other->qp.state || !model_reaches_port(&own->ah_attr)
        || other->connection.dest_qp_num != pair->qp.qp_num
        || other->connection.rq_psn != own->sq_psn
        || other->connection.ah_attr.dlid != (model.port.lid | own->ah_attr.src_path_bits)) {
        return NULL;
    }
    assert_int_equal(own->path_mtu, other->connection.path_mtu);
    assert_in_range(own->max_rd_atomic, 1, other->connection.max_dest_rd_atomic);
    return other;
}

bool model_rc_must_wait(const queue_pair_t *pair, const send_t *send)
{
    queue_pair_t *other = IBV_QPS_RTS == pair->qp.state ? other_end(pair) : NULL;
    enum ibv_wr_opcode opcode = send->request.opcode;
    bool must_wait = NULL != other
                     && (IBV_WR_SEND == opcode || IBV_WR_RDMA_WRITE_WITH_IMM == opcode)
                     && receives_of(other)->done == receives_of(other)->posted;
    model.waits_for_receives += must_wait;
    return must_wait;
}

static enum ibv_wc_status deliver(queue_pair_t *other, const struct ibv_sge *source)
{
    const receive_queue_t *queue = receives_of(other);
    const struct ibv_sge *sink = &queue->segments[queue->done % RING];
    assert_true(model_may_access(sink->lkey, sink->addr, sink->length, IBV_ACCESS_LOCAL_WRITE));
    if (source->length > sink->length || model.receive_failures > 0) {
        model.receive_failures -= model.receive_failures > 0;
        complete_receive(other, (struct ibv_wc){.status = IBV_WC_LOC_LEN_ERR, .byte_len = 1});
        model_rc_fail(other);
        return IBV_WC_REM_INV_REQ_ERR;
    }
    memcpy((void *) (uintptr_t) sink->addr, (void *) (uintptr_t) source->addr, source->length);
    complete_receive(other, (struct ibv_wc){.opcode = IBV_WC_RECV, .byte_len = source->length});
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_status reach_into(queue_pair_t *other, const send_t *send)
{
    const struct ibv_send_wr *request = &send->request;
    bool is_read = IBV_WR_RDMA_READ == request->opcode;
    unsigned right = is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    uint32_t length = send->segment.length;
    if (0 == (other->connection.qp_access_flags & right)
        || !model_may_access(request->wr.rdma.rkey, request->wr.rdma.remote_addr, length, right)) {
        model_rc_fail(other);
        return IBV_WC_REM_ACCESS_ERR;
    }
    void *local = (void *) (uintptr_t) send->segment.addr;
    void *remote = (void *) (uintptr_t) request->wr.rdma.remote_addr;
    memcpy(is_read ? local : remote, is_read ? remote : local, length);
    if (IBV_WR_RDMA_WRITE_WITH_IMM == request->opcode) {
        model.writes_with_immediate++;
        complete_receive(other,
                         (struct ibv_wc){.opcode = IBV_WC_RECV_RDMA_WITH_IMM,
                                         .byte_len = length,
                                         .imm_data = request->imm_data ^ model.immediate_noise});
    }
    return IBV_WC_SUCCESS;
}

enum ibv_wc_status model_rc_execute(queue_pair_t *pair, const send_t *send)
{
    const struct ibv_sge *local = &send->segment;
    unsigned rights = IBV_WR_RDMA_READ == send->request.opcode ? IBV_ACCESS_LOCAL_WRITE : 0;
    assert_true(0 != (send->request.send_flags & IBV_SEND_INLINE)
                || model_may_access(local->lkey, local->addr, local->length, rights));
    assert_in_range(local->length, 1, model.port.max_msg_sz);
    queue_pair_t *other = other_end(pair);
    enum ibv_wc_status status = NULL == other                         ? IBV_WC_RETRY_EXC_ERR
                                : IBV_WR_SEND == send->request.opcode ? deliver(other, local)
                                                                      : reach_into(other, send);
    if (IBV_WC_SUCCESS != status) {
        model_rc_fail(pair);
    }
    return status;
}

int model_rc_modify(queue_pair_t *pair, const struct ibv_qp_attr *attributes, int mask)
{
    static const int needed[IBV_QPS_UNKNOWN][IBV_QPS_UNKNOWN] = {
        [IBV_QPS_RESET][IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_INIT][IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN
                                      | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTR][IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT
                                     | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
    };
    assert_int_equal(IBV_QP_STATE | needed[pair->qp.state][attributes->qp_state], mask);
    if (IBV_QPS_ERR == attributes->qp_state) {
        model_rc_fail(pair);
        return 0;
    }
    if (model.modify_fails) {
        return EIO;
    }
    struct ibv_qp_attr *connection = &pair->connection;
    if (IBV_QPS_INIT == attributes->qp_state) {
        connection->qp_access_flags = attributes->qp_access_flags;
        model.pkey_index = attributes->pkey_index;
    } else if (IBV_QPS_RTR == attributes->qp_state) {
        unsigned access = connection->qp_access_flags;
        assert_true(attributes->max_dest_rd_atomic <= model.max_reads);
        *connection = *attributes;
        connection->qp_access_flags = access;
        model.last_path_mtu = attributes->path_mtu;
    } else {
        connection->sq_psn = attributes->sq_psn;
        connection->max_rd_atomic = attributes->max_rd_atomic;
    }
    pair->qp.state = attributes->qp_state;
    return 0;
}
