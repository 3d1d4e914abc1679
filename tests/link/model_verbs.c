#include "tests/link/model_parts.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port

model_t model;
queue_pair_t *model_pairs[MOST_PAIRS];
static struct ibv_device the_device = {.name = "model0", .dev_name = "uverbs0"};
const union ibv_gid model_gid = {.raw = {0xfe, 0x80, [15] = 0x42}};
static struct ibv_async_event events[RING];
static unsigned events_raised;
static unsigned events_read;

void model_reset(void)
{
    events_raised = events_read = 0;
    memset(model_pairs, 0, sizeof(model_pairs));
    model_forget_regions();
    model = (model_t){
        .transport = IBV_TRANSPORT_IB,
        .port = {.state = IBV_PORT_ACTIVE,
                 .link_layer = IBV_LINK_LAYER_INFINIBAND,
                 .active_mtu = IBV_MTU_2048,
                 .active_width = 2,
                 .active_speed = 32,
                 .max_msg_sz = 1 << 20,
                 .lid = 12,
                 .lmc = 2,
                 .gid_tbl_len = 4,
                 .pkey_tbl_len = 4},
        .max_inline = MOST_INLINE,
        .max_requests = 256,
        .max_completions = RING,
        .max_srq_requests = 256,
        .max_reads = 4,
        .pinnable_bytes = SIZE_MAX,
        .memlock = SIZE_MAX,
        .pkeys = {0x7fff, 0x8012},
        .state_after_failure = IBV_QPS_SQE,
    };
}

int model_set_up(void **state)
{
    (void) state;
    model_reset();
    return 0;
}

int model_tear_down(void **state)
{
    (void) state;
    return model.live_objects + model.unacknowledged_events;
}

void *model_make(size_t size)
{
    model.live_objects++;
    return calloc(1, size);
}

int model_unmake(void *object)
{
    model.live_objects--;
    free(object);
    return 0;
}

void *model_refuse(int error)
{
    errno = error;
    return NULL;
}

/* Devices and ports. */

struct ibv_device **ibv_get_device_list(int *count)
{
    struct ibv_device **list = model_make(2 * sizeof(struct ibv_device *));
    the_device.transport_type = model.transport;
    list[0] = &the_device;
    if (NULL != count) {
        *count = 1;
    }
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    model_unmake(list);
}

static int query_abilities(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *abilities, size_t size)
{
    (void) context, (void) input, (void) size;
    abilities->odp_caps.general_caps = 0 == model.odp_operations ? 0 : IBV_ODP_SUPPORT;
    abilities->odp_caps.per_transport_caps.rc_odp_caps = model.odp_operations;
    return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (0 != model.open_error) {
        return model_refuse(model.open_error);
    }
    struct verbs_context *whole = model_make(sizeof(*whole));
    whole->sz = sizeof(*whole);
    whole->query_device_ex = query_abilities;
    whole->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
    whole->context.device = device;
    whole->context.async_fd = eventfd(0, EFD_CLOEXEC);
    model_set_operations(&whole->context.ops);
    return &whole->context;
}

int ibv_close_device(struct ibv_context *context)
{
    close(context->async_fd);
    return model_unmake(verbs_get_ctx(context));
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
    (void) context;
    *limits = (struct ibv_device_attr){.phys_port_cnt = 2,
                                       .max_qp_wr = model.max_requests,
                                       .max_cqe = model.max_completions,
                                       .max_srq = model.max_srq_requests > 0,
                                       .max_srq_wr = model.max_srq_requests,
                                       .max_qp_rd_atom = model.max_reads,
                                       .max_qp_init_rd_atom = model.max_reads};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number,
                   struct _compat_ibv_port_attr *result)
{
    (void) context;
    struct ibv_port_attr *port = (struct ibv_port_attr *) result;
    *port = model.port;
    model.port_queries++;
    port->state = 1 == number ? IBV_PORT_DOWN : port->state;
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
    (void) context, (void) flags, (void) size;
    bool is_roce = IBV_LINK_LAYER_ETHERNET == model.port.link_layer;
    *entry = (struct ibv_gid_entry){.gid = model_gid,
                                    .gid_index = index,
                                    .port_num = port,
                                    .gid_type = is_roce ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB};
    if (is_roce && model.gid_index - 1 == (int) index) { /* as adapters list an address twice */
        entry->gid_type = IBV_GID_TYPE_ROCE_V1;
        return 0;
    }
    return model.gid_index == (int) index ? 0 : ENODATA;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
    (void) context, (void) port;
    *pkey = htobe16(model.pkeys[index]);
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return model.copies_on_fork ? IBV_FORK_UNNEEDED : IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
    model.is_fork_safe |= 1 == model.live_objects; /* none but the list of devices */
    return 0;
}

/* Events. */

void model_raise(enum ibv_event_type type, int port)
{
    events[events_raised++ % RING] =
        (struct ibv_async_event){.event_type = type, .element.port_num = port};
}

void model_fail_silently(uint32_t qp_number)
{
    model_pairs[qp_number]->qp.state = IBV_QPS_ERR;
    events[events_raised++ % RING] = (struct ibv_async_event){
        .event_type = IBV_EVENT_QP_FATAL, .element.qp = &model_pairs[qp_number]->qp};
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (events_read == events_raised) {
        assert_int_not_equal(0, fcntl(context->async_fd, F_GETFL) & O_NONBLOCK);
        errno = EAGAIN;
        return -1;
    }
    *event = events[events_read++ % RING];
    model.unacknowledged_events++;
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    (void) event;
    model.unacknowledged_events--;
}

/* Objects. */

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = model_make(sizeof(*pd));
    pd->context = context;
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    return model_unmake(pd);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    (void) context;
    return model_refuse(EOPNOTSUPP);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user,
                             struct ibv_comp_channel *channel, int vector)
{
    (void) user, (void) channel, (void) vector;
    if (entries > model.max_completions) {
        return model_refuse(EINVAL);
    }
    completion_queue_t *queue = model_make(sizeof(*queue));
    queue->cq.context = context;
    queue->cq.cqe = entries;
    return &queue->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    return model_unmake(cq);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *request)
{
    if (request->cap.max_inline_data > model.max_inline
        || (int) RDMUD_MAX(request->cap.max_send_wr, request->cap.max_recv_wr)
               > model.max_requests) {
        return model_refuse(EINVAL);
    }
    if (IBV_QPT_RC == request->qp_type && 0 != model.rc_error) {
        return model_refuse(model.rc_error);
    }
    uint32_t number = 2;
    while (NULL != model_pairs[number]) {
        number++;
    }
    queue_pair_t *pair = model_pairs[number] = model_make(sizeof(*pair));
    pair->cap = request->cap;
    pair->receives.depth = request->cap.max_recv_wr;
    pair->qp.qp_type = request->qp_type;
    pair->qp.srq = request->srq;
    pair->qp.context = pd->context;
    pair->qp.send_cq = request->send_cq;
    pair->qp.recv_cq = request->recv_cq;
    pair->qp.qp_num = number;
    return &pair->qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    model_discard_requests((queue_pair_t *) qp);
    model_forget_completions((queue_pair_t *) qp);
    model_pairs[qp->qp_num] = NULL;
    return model_unmake(qp);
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
    if (IBV_QPT_RC == qp->qp_type) {
        return model_rc_modify(pair, attributes, mask);
    }
    if (IBV_QPS_RESET == attributes->qp_state) {
        model_discard_requests(pair);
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
        usleep(model.handle_failure_microseconds);
        return model_refuse(ETIMEDOUT);
    }
    if (path->is_global && model.gid_index != path->grh.sgid_index) {
        return model_refuse(EINVAL);
    }
    handle_t *handle = model_make(sizeof(*handle));
    handle->path = model.last_path = *path;
    model.handles_made++;
    return &handle->ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    assert_int_equal(0, ((handle_t *) ah)->sends_waiting);
    model.handles_destroyed++;
    return model_unmake(ah);
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
                        struct ibv_grh *grh, struct ibv_ah_attr *path)
{
    (void) context;
    *path = (struct ibv_ah_attr){
        .grh.dgid = grh->sgid, .dlid = wc->slid, .is_global = 1, .port_num = port};
    return 0;
}
