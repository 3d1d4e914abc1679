/* The model's queue pairs and shared receive queues: their sizes and their states. */
#include "tests/link/model/parts.h"

#include <sched.h>
#include <time.h>

enum {
    ACKNOWLEDGING_SECONDS = 30,
    FIRST_QP = 2,
    PSN_BITS = 24,
    LOOKS_UNTIL_FLUSHED = 3,
};

static receive_queue_t *make_receives(void *(*make)(size_t), struct ibv_pd *pd, unsigned depth,
                                      unsigned max_segments)
{
    receive_queue_t *queue = make(sizeof(*queue) + depth * sizeof(receive_t));
    queue->srq.context = pd->context;
    queue->srq.pd = pd;
    queue->depth = depth;
    queue->max_segments = max_segments;
    return queue;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *request)
{
    EXCLUSIVE;
    const struct ibv_srq_attr *size = &request->attr;
    REQUIRE(attribute_range, size->max_wr >= 1 && (int) size->max_wr <= model.max_srq_requests);
    REQUIRE(attribute_range, (int) size->max_sge <= model.max_segments);
    REQUIRE(thread_domain, !model_is_unlocked(pd));
    if (0 != model.srq_error) {
        return model_refuse(model.srq_error);
    }
    receive_queue_t *queue = make_receives(model_make, pd, size->max_wr, size->max_sge);
    model_depend(queue, pd);
    return &queue->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    EXCLUSIVE;
    return model_unmake(srq);
}

/* An SRQ counts once, however many QPs it serves. */
static void count_slots(const queue_pair_t *qp, int sign)
{
    completion_queue_t *sends = (completion_queue_t *) qp->ibqp.send_cq;
    completion_queue_t *receives = (completion_queue_t *) qp->ibqp.recv_cq;
    sends->slots += sign * qp->cap.max_send_wr;
    if (NULL == qp->ibqp.srq || 1 == model_users(qp->ibqp.srq)) {
        receives->slots += sign * qp->receives->depth;
    }
    REQUIRE(cq_size, (int) sends->slots <= sends->cq.cqe);
    REQUIRE(cq_size, (int) receives->slots <= receives->cq.cqe);
}

static int refusal_of(const struct ibv_qp_init_attr *request)
{
    const struct ibv_qp_cap *cap = &request->cap;
    if (cap->max_inline_data > model.max_inline || 0 == cap->max_send_wr
        || (int) RDMUD_MAX(cap->max_send_wr, cap->max_recv_wr) > model.max_requests
        || (int) RDMUD_MAX(cap->max_send_sge, cap->max_recv_sge) > model.max_segments) {
        return EINVAL;
    }
    if (IBV_QPT_RC == request->qp_type) {
        return model.rc_error;
    }
    return IBV_QPT_UD == request->qp_type || IBV_QPT_DRIVER == request->qp_type ? 0 : EOPNOTSUPP;
}

queue_pair_t *model_qp_numbered(uint32_t number)
{
    number -= model.qp_numbers;
    return number < MOST_QPS ? model_qps[number] : NULL;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *request)
{
    return IBV_QPT_DRIVER == request->qp_type ? model_refuse(EOPNOTSUPP)
                                              : model_create_qp(pd, request);
}

/* Numbers are used again as soon as they are free. */
struct ibv_qp *model_create_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *request)
{
    if (IBV_QPT_RC == request->qp_type) {
        model_before(MODEL_CREATE_QP);
    }
    EXCLUSIVE;
    uint32_t number = FIRST_QP;
    while (number < MOST_QPS && NULL != model_qps[number]) {
        number++;
    }
    int error = MOST_QPS == number ? ENOMEM : refusal_of(request);
    if (0 != error) {
        return model_refuse(error);
    }
    REQUIRE(thread_domain, IBV_QPT_RC != request->qp_type
                               || !(((completion_queue_t *) request->send_cq)->is_unlocked
                                    || ((completion_queue_t *) request->recv_cq)->is_unlocked));
    const struct ibv_qp_cap *cap = &request->cap;
    queue_pair_t *qp = model_make(sizeof(*qp) + cap->max_send_wr * sizeof(send_t));
    model_depend(qp, pd);
    model.unlocked_qps += model_is_unlocked(pd);
    pd = ((domain_t *) pd)->protection;
    model_depend(qp, request->send_cq);
    model_depend(qp, request->recv_cq);
    model_depend(qp, request->srq);
    qp->ibqp = (struct ibv_qp){.context = pd->context,
                               .qp_context = request->qp_context,
                               .pd = pd,
                               .send_cq = request->send_cq,
                               .recv_cq = request->recv_cq,
                               .srq = request->srq,
                               .qp_num = model.qp_numbers + number,
                               .qp_type = request->qp_type};
    qp->cap = *cap;
    qp->signals_all = 0 != request->sq_sig_all;
    qp->receives = NULL != request->srq
                       ? (receive_queue_t *) request->srq
                       : make_receives(model_allocate, pd, cap->max_recv_wr, cap->max_recv_sge);
    qp->owner = model_process;
    queue_pair_t **last = &model_process->qps;
    while (NULL != *last) {
        last = &(*last)->next;
    }
    *last = model_qps[number] = qp;
    count_slots(qp, 1);
    return &qp->ibqp;
}

/* Returns how many completions of receives went with them. */
static int discard_requests(queue_pair_t *qp)
{
    qp->sends_freed = qp->sends_done = qp->last_signalled = qp->sends_posted;
    if (NULL == qp->ibqp.srq) {
        qp->receives->done = qp->receives->posted;
    }
    return model_forget_completions(qp, qp->ibqp.send_cq)
           + model_forget_completions(qp, qp->ibqp.recv_cq);
}

static bool is_receiving(const queue_pair_t *qp)
{
    return model.flushes_late && qp->has_received && IBV_QPS_ERR != qp->ibqp.state;
}

/* Returns false if it may wait, and an event is yet to be acknowledged. */
static bool destroy_qp(queue_pair_t *qp, bool may_wait)
{
    EXCLUSIVE;
    struct ibv_qp *ibqp = &qp->ibqp;
    if (may_wait && 0 != qp->unacknowledged) {
        return false;
    }
    REQUIRE(unacknowledged_event, 0 == qp->unacknowledged);
    int receives = discard_requests(qp) + qp->looks_until_flushed + is_receiving(qp);
    REQUIRE(srq_receive_lost, NULL == ibqp->srq || 1 == model_users(ibqp->srq) || 0 == receives);
    model_forget_events(qp);
    count_slots(qp, -1);
    queue_pair_t **place = &model_process->qps;
    while (qp != *place) {
        place = &(*place)->next;
    }
    *place = qp->next;
    model_qps[ibqp->qp_num - model.qp_numbers] = NULL;
    model_unmake(ibqp);
    return true;
}

/* In a job, waits for another thread to acknowledge its event, as libibverbs does. */
int ibv_destroy_qp(struct ibv_qp *qp)
{
    if (IBV_QPT_RC == qp->qp_type) {
        model_before(MODEL_DESTROY_QP);
    }
    const time_t patience = time(NULL) + (NULL == model_doorbell ? 0 : ACKNOWLEDGING_SECONDS);
    while (!destroy_qp(model_alive(qp), time(NULL) < patience)) {
        sched_yield();
    }
    return 0;
}

static void announce_last_receive(queue_pair_t *qp)
{
    if (!model.omits_last_receive) {
        model_raise_for(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
    }
}

void model_fail(queue_pair_t *qp)
{
    bool had_failed = IBV_QPS_ERR == qp->ibqp.state;
    bool was_receiving = is_receiving(qp) && NULL != model_next_receive(qp);
    qp->ibqp.state = IBV_QPS_ERR;
    if (NULL == qp->ibqp.srq) {
        while (NULL != model_next_receive(qp)) {
            model_complete_receive(qp, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR});
        }
    } else if (was_receiving) {
        qp->held_receive = model_next_receive(qp)->id;
        qp->receives->done++;
        qp->looks_until_flushed = LOOKS_UNTIL_FLUSHED;
    } else if (!had_failed) {
        announce_last_receive(qp);
    }
}

/* Time is counted in looks for events, so that no test depends on the clock. */
void model_continue_flushes(void)
{
    for (queue_pair_t *qp = model_process->qps; NULL != qp; qp = qp->next) {
        if (0 != qp->looks_until_flushed && 0 == --qp->looks_until_flushed) {
            const struct ibv_wc wc = {.wr_id = qp->held_receive,
                                      .status = IBV_WC_WR_FLUSH_ERR,
                                      .qp_num = qp->ibqp.qp_num};
            model_complete(qp->ibqp.recv_cq, (completion_t){.wc = wc});
            announce_last_receive(qp);
            model.late_flushes++;
        }
    }
}

/* The attributes that a change of state needs, or 0 if there is no such change. */
static int mask_for(const struct ibv_qp *qp, enum ibv_qp_state next)
{
    enum {
        PLACE = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT
    };
    static const int of_ud[IBV_QPS_UNKNOWN][IBV_QPS_UNKNOWN] = {
        [IBV_QPS_RESET][IBV_QPS_INIT] = PLACE | IBV_QP_QKEY,
        [IBV_QPS_INIT][IBV_QPS_RTR] = IBV_QP_STATE,
        [IBV_QPS_RTR][IBV_QPS_RTS] = IBV_QP_STATE | IBV_QP_SQ_PSN,
        [IBV_QPS_SQE][IBV_QPS_RTS] = IBV_QP_STATE,
    };
    static const int of_rc[IBV_QPS_UNKNOWN][IBV_QPS_UNKNOWN] = {
        [IBV_QPS_RESET][IBV_QPS_INIT] = PLACE | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_INIT][IBV_QPS_RTR] = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN
                                      | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC
                                      | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTR][IBV_QPS_RTS] = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT
                                     | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY
                                     | IBV_QP_MAX_QP_RD_ATOMIC,
    };
    if (IBV_QPS_RESET == next || IBV_QPS_ERR == next) {
        return IBV_QP_STATE;
    }
    return (IBV_QPT_RC == qp->qp_type ? of_rc : of_ud)[qp->state][next];
}

static void initialise(queue_pair_t *qp, const struct ibv_qp_attr *given)
{
    REQUIRE(attribute_range, model_has_port(given->port_num));
    REQUIRE(attribute_range, given->pkey_index < model.port.pkey_tbl_len);
    REQUIRE(privileged_qkey, IBV_QPT_RC == qp->ibqp.qp_type || 0 == given->qkey >> 31);
    qp->attributes = (struct ibv_qp_attr){.pkey_index = given->pkey_index,
                                          .port_num = given->port_num,
                                          .qkey = given->qkey,
                                          .rnr_retry = RNR_FOR_EVER,
                                          .qp_access_flags = given->qp_access_flags};
    model.pkey_index = given->pkey_index;
}

static void aim(struct ibv_qp_attr *kept, const struct ibv_qp_attr *given)
{
    model_check_path(&given->ah_attr);
    REQUIRE(attribute_range, 0 != given->path_mtu && given->path_mtu <= model.port.active_mtu);
    REQUIRE(attribute_range, given->max_dest_rd_atomic <= model.max_reads);
    REQUIRE(attribute_range, 0 == given->rq_psn >> PSN_BITS && given->min_rnr_timer < 32);
    REQUIRE(attribute_range, 0 != given->min_rnr_timer); /* which is the longest, 655 ms */
    kept->ah_attr = given->ah_attr;
    kept->path_mtu = model.last_path_mtu = given->path_mtu;
    kept->dest_qp_num = given->dest_qp_num;
    kept->rq_psn = given->rq_psn;
    kept->max_dest_rd_atomic = given->max_dest_rd_atomic;
}

static void start_sending(struct ibv_qp_attr *kept, const struct ibv_qp_attr *given)
{
    REQUIRE(attribute_range, given->max_rd_atomic <= model.max_reads && given->timeout < 32);
    REQUIRE(attribute_range, given->retry_cnt <= 7 && given->rnr_retry <= 7);
    kept->sq_psn = given->sq_psn;
    kept->max_rd_atomic = given->max_rd_atomic;
    kept->timeout = given->timeout;
    kept->retry_cnt = given->retry_cnt;
    kept->rnr_retry = given->rnr_retry;
}

int ibv_modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *given, int mask)
{
    bool is_rc = IBV_QPT_RC == ibqp->qp_type;
    if (is_rc && (IBV_QPS_RTR == given->qp_state || IBV_QPS_ERR == given->qp_state)) {
        model_before(IBV_QPS_RTR == given->qp_state ? MODEL_CONNECT_QP : MODEL_FAIL_QP);
    }
    EXCLUSIVE;
    queue_pair_t *qp = model_alive(ibqp);
    if (model.modify_fails && IBV_QPS_RESET != given->qp_state && IBV_QPS_ERR != given->qp_state) {
        return EIO;
    }
    if (model.srd_cannot_send && model_is_srd(qp) && IBV_QPS_RTS == given->qp_state) {
        return EINVAL;
    }
    bool may_limit_rnr = model_is_srd(qp) && model.srd.has_rnr_retry && IBV_QPS_RTR == ibqp->state;
    if (may_limit_rnr && 0 != (mask & IBV_QP_RNR_RETRY)) {
        REQUIRE(attribute_range, given->rnr_retry <= RNR_FOR_EVER);
        qp->attributes.rnr_retry = given->rnr_retry;
        mask &= ~IBV_QP_RNR_RETRY;
    }
    REQUIRE(transition, mask_for(ibqp, given->qp_state) == mask);
    REQUIRE(attribute_range, 0 == (mask & IBV_QP_SQ_PSN) || 0 == given->sq_psn >> PSN_BITS);
    if (IBV_QPS_RESET == given->qp_state) {
        discard_requests(qp);
    } else if (IBV_QPS_ERR == given->qp_state) {
        model_fail(qp);
    } else if (IBV_QPS_INIT == given->qp_state) {
        initialise(qp, given);
    } else if (is_rc && IBV_QPS_RTR == given->qp_state) {
        aim(&qp->attributes, given);
    } else if (is_rc) {
        start_sending(&qp->attributes, given);
    }
    ibqp->state = given->qp_state;
    return 0;
}

int ibv_query_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attributes, int mask,
                 struct ibv_qp_init_attr *unused)
{
    (void) mask, (void) unused;
    EXCLUSIVE;
    const queue_pair_t *qp = model_alive(ibqp);
    *attributes = qp->attributes;
    attributes->qp_state = ibqp->state;
    attributes->cap = qp->cap;
    return 0;
}
