/* The model's thread domains, and the verbs that create extended CQs and QPs and post to them. */
#include "tests/link/model/parts.h"

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *request)
{
    (void) request;
    if (!model.has_thread_domains) {
        return model_refuse(EOPNOTSUPP);
    }
    EXCLUSIVE;
    struct ibv_td *td = model_make(sizeof(*td));
    model_depend(td, verbs_get_ctx(context));
    td->context = context;
    return td;
}

static int dealloc_td(struct ibv_td *td)
{
    EXCLUSIVE;
    return model_unmake(td);
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
                                          struct ibv_parent_domain_init_attr *request)
{
    if (model.refuses_parent_domains) {
        return model_refuse(ENOMEM);
    }
    EXCLUSIVE;
    domain_t *domain = model_make(sizeof(*domain));
    model_depend(domain, request->pd);
    model_depend(domain, request->td);
    *domain = (domain_t){{.context = context}, request->pd, NULL != request->td};
    return &domain->pd;
}

/* Only ibv_poll_cq can poll it. */
static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
                                      struct ibv_cq_init_attr_ex *request)
{
    if (model.refuses_extended) {
        return model_refuse(EOPNOTSUPP);
    }
    REQUIRE(opcode, IBV_CQ_INIT_ATTR_MASK_PD == request->comp_mask);
    struct ibv_cq *cq = ibv_create_cq(context, (int) request->cqe, request->cq_context,
                                      request->channel, (int) request->comp_vector);
    if (NULL != cq) {
        EXCLUSIVE;
        model_depend(cq, request->parent_domain);
        ((completion_queue_t *) cq)->is_unlocked = model_is_unlocked(request->parent_domain);
        model.unlocked_cqs += model_is_unlocked(request->parent_domain);
    }
    return (struct ibv_cq_ex *) cq;
}

/* The request that this thread is building. A batch holds one inline send. */
static _Thread_local struct {
    int calls;
    struct ibv_send_wr request;
    struct ibv_sge segment;
    uint8_t bytes[MOST_INLINE];
} draft;

static void wr_start(struct ibv_qp_ex *qp)
{
    (void) qp;
    draft.calls = 0;
}

static void wr_send(struct ibv_qp_ex *qp)
{
    REQUIRE(opcode, 0 == draft.calls++);
    draft.request = (struct ibv_send_wr){.wr_id = qp->wr_id,
                                         .opcode = IBV_WR_SEND,
                                         .send_flags = qp->wr_flags,
                                         .sg_list = &draft.segment,
                                         .num_sge = 1};
    draft.calls += IBV_QPT_RC == qp->qp_base.qp_type; /* which needs no address */
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t number, uint32_t qkey)
{
    (void) qp;
    REQUIRE(opcode, 1 == draft.calls++);
    draft.request.wr.ud.ah = ah;
    draft.request.wr.ud.remote_qpn = number;
    draft.request.wr.ud.remote_qkey = qkey;
}

/* Soft-RoCE needs the flag as well as the call. */
static void wr_set_inline_data(struct ibv_qp_ex *qp, void *bytes, size_t length)
{
    (void) qp;
    REQUIRE(opcode, 2 == draft.calls++);
    REQUIRE(inline_data,
            length <= MOST_INLINE && 0 != (draft.request.send_flags & IBV_SEND_INLINE));
    draft.segment =
        (struct ibv_sge){(uintptr_t) memcpy(draft.bytes, bytes, length), (uint32_t) length, 0};
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    REQUIRE(opcode, 3 == draft.calls++);
    struct ibv_send_wr *refused = NULL;
    int error = model_post_send(&qp->qp_base, &draft.request, &refused);
    model.extended_posts += 0 == error;
    return error;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *request)
{
    (void) context;
    uint64_t offered = IBV_QP_EX_WITH_SEND;
    if (IBV_QPT_RC == request->qp_type) {
        offered |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE
                   | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    }
    if (!model.has_extended_qps || model.refuses_extended || offered != request->send_ops_flags) {
        return model_refuse(EOPNOTSUPP);
    }
    REQUIRE(opcode, (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) == request->comp_mask);
    struct ibv_qp_init_attr plain;
    memcpy(&plain, request, sizeof(plain));
    struct ibv_qp_ex *qp = (struct ibv_qp_ex *) ibv_create_qp(request->pd, &plain);
    if (NULL == qp) {
        return NULL;
    }
    qp->wr_start = wr_start;
    qp->wr_send = wr_send;
    qp->wr_set_ud_addr = wr_set_ud_addr;
    qp->wr_set_inline_data = wr_set_inline_data;
    qp->wr_complete = wr_complete;
    qp->wr_abort = wr_start;
    return &qp->qp_base;
}

/* On some providers, this reads beyond a QP that is not extended. */
struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *ibqp)
{
    queue_pair_t *qp = model_alive(ibqp);
    REQUIRE(opcode, NULL != qp->extended.wr_start);
    return &qp->extended;
}

void model_set_extended_operations(struct verbs_context *verbs)
{
    verbs->alloc_td = alloc_td;
    verbs->dealloc_td = dealloc_td;
    verbs->alloc_parent_domain = alloc_parent_domain;
    verbs->create_cq_ex = create_cq_ex;
    verbs->create_qp_ex = create_qp_ex;
}
