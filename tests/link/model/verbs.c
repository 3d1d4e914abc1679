/* The model's device, its ports and its protection domains. */
#include "tests/link/model/parts.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#undef ibv_query_port

typedef struct context {
    struct verbs_context verbs;
    int async_pipe;
} context_t;

model_t model;
static struct ibv_device the_device = {.name = "model0", .dev_name = "model0"};

void model_reset(void)
{
    model_reset_fabric();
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
        .gid = {.raw = {0xfe, 0x80, [15] = 0x42}},
        .max_inline = MOST_INLINE,
        .max_segments = 1,
        .max_requests = 256,
        .max_completions = 1024,
        .max_srq_requests = 256,
        .max_reads = 4,
        .comp_vectors = 1,
        .sysfs = "/sys/class/infiniband/model0",
        .pinnable_bytes = SIZE_MAX,
        .memlock = SIZE_MAX,
        .pkeys = {0x7fff, 0x8012},
        .state_after_failure = IBV_QPS_SQE,
    };
}

uint16_t model_lid_of(int host)
{
    return 0 == model.port.lid ? 0 : (uint16_t) (model.port.lid + (host << model.port.lmc));
}

bool model_has_port(unsigned port)
{
    return ACTIVE_PORT == port || (model.has_both_ports && 1 == port);
}

union ibv_gid model_gid_of(int host, unsigned port)
{
    union ibv_gid gid = model.gid;
    gid.raw[sizeof(gid) - 1] += host + (model.has_both_ports && 1 == port ? 128 : 0);
    return gid;
}

uint32_t model_mtu(void)
{
    return 128U << model.port.active_mtu;
}

struct ibv_device **ibv_get_device_list(int *count)
{
    EXCLUSIVE;
    struct ibv_device **list = model_make(2 * sizeof(struct ibv_device *));
    the_device.transport_type = model.transport;
    snprintf(the_device.ibdev_path, sizeof(the_device.ibdev_path), "%s", model.sysfs);
    list[0] = &the_device;
    if (NULL != count) {
        *count = 1;
    }
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    EXCLUSIVE;
    model_unmake(list);
}

static int query_abilities(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *abilities, size_t size)
{
    (void) context, (void) input, (void) size;
    abilities->odp_caps.general_caps =
        0 == (model.odp_operations | model.ud_odp_operations) ? 0 : IBV_ODP_SUPPORT;
    abilities->odp_caps.per_transport_caps.ud_odp_caps = model.ud_odp_operations;
    abilities->odp_caps.per_transport_caps.rc_odp_caps = model.odp_operations;
    return 0;
}

/* Events go to the context that was opened last. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    int ends[2];
    if (0 != model.open_error || 0 != pipe2(ends, O_CLOEXEC)) {
        return model_refuse(0 != model.open_error ? model.open_error : errno);
    }
    EXCLUSIVE;
    context_t *whole = model_make(sizeof(*whole));
    struct ibv_context *context = &whole->verbs.context;
    whole->async_pipe = model_process->async_pipe = ends[1];
    whole->verbs.sz = sizeof(whole->verbs);
    whole->verbs.query_device_ex = query_abilities;
    context->abi_compat = __VERBS_ABI_IS_EXTENDED;
    context->device = device;
    context->num_comp_vectors = model.comp_vectors;
    context->async_fd = ends[0];
    model_set_operations(&context->ops);
    model_set_extended_operations(&whole->verbs);
    return context;
}

int ibv_close_device(struct ibv_context *context)
{
    EXCLUSIVE;
    context_t *whole = (context_t *) verbs_get_ctx(context);
    model_unmake(whole);
    if (whole->async_pipe == model_process->async_pipe) {
        model_process->async_pipe = -1;
    }
    close(whole->async_pipe);
    return close(context->async_fd);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
    (void) context;
    *limits = (struct ibv_device_attr){.phys_port_cnt = 2,
                                       .vendor_id = model.vendor_id,
                                       .max_qp_wr = model.max_requests,
                                       .max_sge = model.max_segments,
                                       .max_srq_sge = model.max_segments,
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
    port->lid = model_lid_of(model_process->host);
    model.port_queries++;
    port->state = model_has_port(number) ? port->state : IBV_PORT_DOWN;
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
    (void) context, (void) flags, (void) size;
    bool is_roce = IBV_LINK_LAYER_ETHERNET == model.port.link_layer;
    *entry = (struct ibv_gid_entry){.gid = model_gid_of(model_process->host, port),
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
    model.pkey_queries++;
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
    return model.is_fork_safe ? 0 : EINVAL;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    EXCLUSIVE;
    domain_t *domain = model_make(sizeof(*domain));
    model_depend(domain, verbs_get_ctx(context));
    *domain = (domain_t){{.context = context}, &domain->pd, false};
    return &domain->pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    EXCLUSIVE;
    return model_unmake(pd);
}
