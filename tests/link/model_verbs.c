#include "tests/link/model_verbs.h"

#include "tests/link/support.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum {
    RING = 1024, /* more than any queue of the model holds */
    MOST_PAIRS = 8,
    MOST_INLINE = 1024,
    GRH_SIZE = sizeof(struct ibv_grh),
    LKEY = 0x51,
};

typedef struct completion {
    struct ibv_wc wc;
    struct queue_pair *frees; /* polling it frees that pair's send queue, up to `freed` */
    unsigned freed;
} completion_t;

typedef struct completion_queue {
    struct ibv_cq cq;
    unsigned added;
    unsigned polled;
    completion_t entries[RING];
} completion_queue_t;

typedef struct send {
    struct ibv_send_wr request;
    struct ibv_sge segment;
    uint8_t inlined[MOST_INLINE];
} send_t;

typedef struct queue_pair {
    struct ibv_qp qp;
    struct ibv_qp_cap cap;
    uint32_t qkey;
    unsigned sends_posted;
    unsigned sends_done;
    unsigned sends_freed;
    unsigned receives_posted;
    unsigned receives_done;
    send_t sends[RING];
    uint64_t receive_ids[RING];
    struct ibv_sge receives[RING];
} queue_pair_t;

typedef struct handle {
    struct ibv_ah ah;
    struct ibv_ah_attr path;
    int sends_waiting;
} handle_t;

model_t model;
static queue_pair_t *pairs[MOST_PAIRS]; /* by number */
static struct ibv_device the_device = {.name = "model0", .dev_name = "uverbs0"};
static const union ibv_gid port_gid = {.raw = {0xfe, 0x80, [15] = 0x42}};

void model_reset(void)
{
    memset(pairs, 0, sizeof(pairs));
    model = (model_t){
        .transport = IBV_TRANSPORT_IB,
        .port = {.state = IBV_PORT_ACTIVE,
                 .link_layer = IBV_LINK_LAYER_INFINIBAND,
                 .active_mtu = IBV_MTU_2048,
                 .active_width = 2,
                 .active_speed = 32,
                 .lid = 12,
                 .lmc = 2,
                 .gid_tbl_len = 4,
                 .pkey_tbl_len = 4},
        .max_inline = MOST_INLINE,
        .max_requests = 256,
        .max_completions = RING,
        .pinnable_bytes = SIZE_MAX,
        .state_after_failure = IBV_QPS_SQE,
    };
}

static void *make(size_t size)
{
    model.live_objects++;
    return calloc(1, size);
}

static int unmake(void *object)
{
    model.live_objects--;
    free(object);
    return 0;
}

static void *refuse(int error)
{
    errno = error;
    return NULL;
}

/* The data path. */

static void complete(struct ibv_cq *cq, completion_t completion)
{
    completion_queue_t *queue = (completion_queue_t *) cq;
    assert_true(queue->added - queue->polled < (unsigned) cq->cqe);
    queue->entries[queue->added++ % RING] = completion;
}

static void deliver(const queue_pair_t *source, const send_t *send)
{
    const struct ibv_ah_attr *path = &((handle_t *) send->request.wr.ud.ah)->path;
    queue_pair_t *target = pairs[send->request.wr.ud.remote_qpn];
    bool needs_grh = 0 == model.port.lid || 0 != (model.port.flags & IBV_QPF_GRH_REQUIRED);
    bool gid_matches = path->is_global && 0 == memcmp(&path->grh.dgid, &port_gid, sizeof(port_gid));
    if (path->dlid >> model.port.lmc != model.port.lid >> model.port.lmc
        || (needs_grh && !gid_matches) || NULL == target || IBV_QPS_ERR == target->qp.state
        || target->qkey != send->request.wr.ud.remote_qkey
        || target->receives_done == target->receives_posted) {
        return;
    }
    unsigned index = target->receives_done++ % RING;
    uint8_t *buffer = (uint8_t *) (uintptr_t) target->receives[index].addr;
    struct ibv_wc wc = {.wr_id = target->receive_ids[index], .status = IBV_WC_LOC_LEN_ERR};
    if (GRH_SIZE + send->segment.length <= target->receives[index].length) {
        wc.status = IBV_WC_SUCCESS;
        wc.byte_len = GRH_SIZE + send->segment.length;
        wc.src_qp = source->qp.qp_num;
        wc.slid = 0 == model.port.lid ? UINT16_MAX : model.port.lid | path->src_path_bits;
        wc.wc_flags = path->is_global ? IBV_WC_GRH : 0;
        memset(buffer, 0xdd, GRH_SIZE);
        if (path->is_global) {
            memcpy(buffer + offsetof(struct ibv_grh, sgid), &port_gid, sizeof(port_gid));
        }
        memcpy(buffer + GRH_SIZE, (void *) (uintptr_t) send->segment.addr, send->segment.length);
    }
    complete(target->qp.recv_cq, (completion_t){.wc = wc});
}

static enum ibv_wc_status execute(queue_pair_t *pair, const send_t *send)
{
    ((handle_t *) send->request.wr.ud.ah)->sends_waiting--;
    if (IBV_QPS_RTS != pair->qp.state) {
        return IBV_WC_WR_FLUSH_ERR;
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
        const send_t *send = &pair->sends[pair->sends_done++ % RING];
        struct ibv_wc wc = {.wr_id = send->request.wr_id, .status = execute(pair, send)};
        if (IBV_WC_SUCCESS != wc.status || 0 != (send->request.send_flags & IBV_SEND_SIGNALED)) {
            made[count++] = (completion_t){wc, pair, pair->sends_done};
        }
    }
    for (int i = 0; i < count; i++) {
        completion_t completion = made[model.signal_every_send ? count - 1 - i : i];
        if (model.signal_every_send) {
            completion.freed = count - 1 == i ? pair->sends_done : first;
        }
        complete(pair->qp.send_cq, completion);
    }
    model.send_completions += count;
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
    for (int i = 0; i < MOST_PAIRS && !model.stalled; i++) {
        if (NULL != pairs[i]) {
            run_sends(pairs[i]);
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
        if (model.signal_every_send && 0 == (request->send_flags & IBV_SEND_SIGNALED)) {
            *refused = request;
            return EINVAL;
        }
        assert_int_not_equal(IBV_QPS_RESET, qp->state);
        assert_true(pair->sends_posted - pair->sends_freed < pair->cap.max_send_wr);
        assert_int_equal(1, request->num_sge);
        send_t *send = &pair->sends[pair->sends_posted++ % RING];
        send->request = *request;
        send->segment = *request->sg_list;
        ((handle_t *) request->wr.ud.ah)->sends_waiting++;
        if (0 != (request->send_flags & IBV_SEND_INLINE)) {
            assert_true(send->segment.length <= pair->cap.max_inline_data);
            memcpy(send->inlined, (void *) (uintptr_t) send->segment.addr, send->segment.length);
            send->segment.addr = (uintptr_t) send->inlined;
        } else {
            assert_int_equal(LKEY, send->segment.lkey);
        }
    }
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    (void) refused;
    queue_pair_t *pair = (queue_pair_t *) qp;
    model.receive_posts++;
    assert_int_not_equal(IBV_QPS_RESET, qp->state);
    for (; NULL != request; request = request->next) {
        assert_true(pair->receives_posted - pair->receives_done < pair->cap.max_recv_wr);
        assert_int_equal(LKEY, request->sg_list->lkey);
        pair->receive_ids[pair->receives_posted % RING] = request->wr_id;
        pair->receives[pair->receives_posted++ % RING] = *request->sg_list;
    }
    return 0;
}

/* Devices and ports. */

struct ibv_device **ibv_get_device_list(int *count)
{
    struct ibv_device **list = make(2 * sizeof(struct ibv_device *));
    the_device.transport_type = model.transport;
    list[0] = &the_device;
    if (NULL != count) {
        *count = 1;
    }
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    unmake(list);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (0 != model.open_error) {
        return refuse(model.open_error);
    }
    struct ibv_context *context = make(sizeof(*context));
    context->device = device;
    context->ops.poll_cq = poll_cq;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    return context;
}

int ibv_close_device(struct ibv_context *context)
{
    return unmake(context);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
    (void) context;
    *limits = (struct ibv_device_attr){
        .phys_port_cnt = 2, .max_qp_wr = model.max_requests, .max_cqe = model.max_completions};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number,
                   struct _compat_ibv_port_attr *result)
{
    (void) context;
    struct ibv_port_attr *port = (struct ibv_port_attr *) result;
    *port = model.port;
    port->state = 1 == number ? IBV_PORT_DOWN : port->state;
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
    (void) context, (void) flags, (void) size;
    *entry = (struct ibv_gid_entry){.gid = port_gid, .port_num = port, .gid_type = IBV_GID_TYPE_IB};
    return 0 == index ? 0 : ENODATA;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
    (void) context, (void) port;
    static const uint16_t pkeys[] = {0x7fff, 0x8012, 0, 0};
    *pkey = htobe16(pkeys[index]);
    return 0;
}

/* Objects. */

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = make(sizeof(*pd));
    pd->context = context;
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return unmake(pd);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *memory, size_t bytes, int access)
{
    assert_int_equal(IBV_ACCESS_LOCAL_WRITE, access);
    if (bytes > model.pinnable_bytes) {
        return refuse(ENOMEM);
    }
    struct ibv_mr *region = make(sizeof(*region));
    *region = (struct ibv_mr){.pd = pd, .addr = memory, .length = bytes, .lkey = LKEY};
    return region;
}

/* What the header calls in a build without optimisation. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *memory, size_t bytes, uint64_t iova,
                                unsigned access)
{
    (void) iova;
    return ibv_reg_mr(pd, memory, bytes, (int) access);
}

int ibv_dereg_mr(struct ibv_mr *region)
{
    return unmake(region);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    (void) context;
    return refuse(EOPNOTSUPP);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user,
                             struct ibv_comp_channel *channel, int vector)
{
    (void) user, (void) channel, (void) vector;
    if (entries > model.max_completions) {
        return refuse(EINVAL);
    }
    completion_queue_t *queue = make(sizeof(*queue));
    queue->cq.context = context;
    queue->cq.cqe = entries;
    return &queue->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    return unmake(cq);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *request)
{
    if (request->cap.max_inline_data > model.max_inline
        || (int) RDMUD_MAX(request->cap.max_send_wr, request->cap.max_recv_wr)
               > model.max_requests) {
        return refuse(EINVAL);
    }
    uint32_t number = 2;
    while (NULL != pairs[number]) {
        number++;
    }
    queue_pair_t *pair = pairs[number] = make(sizeof(*pair));
    pair->cap = request->cap;
    pair->qp.context = pd->context;
    pair->qp.send_cq = request->send_cq;
    pair->qp.recv_cq = request->recv_cq;
    pair->qp.qp_num = number;
    return &pair->qp;
}

static void discard_requests(queue_pair_t *pair)
{
    while (pair->sends_done != pair->sends_posted) {
        ((handle_t *) pair->sends[pair->sends_done++ % RING].request.wr.ud.ah)->sends_waiting--;
    }
    pair->sends_freed = pair->sends_posted;
    pair->receives_done = pair->receives_posted;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    discard_requests((queue_pair_t *) qp);
    pairs[qp->qp_num] = NULL;
    return unmake(qp);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    static const int needed[IBV_QPS_UNKNOWN][IBV_QPS_UNKNOWN] = {
        [IBV_QPS_RESET][IBV_QPS_INIT] =
            IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
        [IBV_QPS_INIT][IBV_QPS_RTR] = IBV_QP_STATE,
        [IBV_QPS_RTR][IBV_QPS_RTS] = IBV_QP_STATE | IBV_QP_SQ_PSN,
        [IBV_QPS_SQE][IBV_QPS_RTS] = IBV_QP_STATE,
    };
    queue_pair_t *pair = (queue_pair_t *) qp;
    if (IBV_QPS_RESET == attributes->qp_state) {
        discard_requests(pair);
    } else if (model.modify_fails) {
        return EIO;
    } else {
        assert_int_equal(needed[qp->state][attributes->qp_state], mask);
    }
    if (IBV_QPS_INIT == attributes->qp_state) {
        assert_int_equal(2, attributes->port_num);
        assert_int_equal(0, attributes->qkey >> 31);
        pair->qkey = attributes->qkey;
        model.pkey_index = attributes->pkey_index;
    }
    qp->state = attributes->qp_state;
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask,
                 struct ibv_qp_init_attr *unused)
{
    (void) mask, (void) unused;
    attributes->qp_state = qp->state;
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path)
{
    (void) pd;
    if (model.handle_failures > 0) {
        model.handle_failures--;
        return refuse(ETIMEDOUT);
    }
    handle_t *handle = make(sizeof(*handle));
    handle->path = model.last_path = *path;
    model.handles_made++;
    return &handle->ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    assert_int_equal(0, ((handle_t *) ah)->sends_waiting);
    return unmake(ah);
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
                        struct ibv_grh *grh, struct ibv_ah_attr *path)
{
    (void) context;
    *path = (struct ibv_ah_attr){
        .grh.dgid = grh->sgid, .dlid = wc->slid, .is_global = 1, .port_num = port};
    return 0;
}
