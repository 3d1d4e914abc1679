#include "link/verbs/device.h"

#include "link/address.h"
#include "link/text.h"
#include "link/verbs/defaults.h"

#include <string.h>
#include <sys/mman.h>

enum {
    HOP_LIMIT = 255
};

/* One registration serves both links. If there are connections, on-demand paging must cover all
 * that they do with it, whereas UD can fall back to copying. */
static void plan_pinning(rdmud_device_t *device, const rdmud_link_settings_t *settings)
{
    enum ibv_transport_type transport = device->context->device->transport_type;
    device->may_connect =
        settings->rc_max > 0 && (IBV_TRANSPORT_IB == transport || IBV_TRANSPORT_IWARP == transport);
    if (0 == settings->rc_max) {
        device->srd.max_read = device->srd.max_write = 0;
    }

    struct ibv_device_attr_ex abilities = {0};
    const struct ibv_odp_caps *odp = &abilities.odp_caps;
    bool has_odp = settings->use_odp && 0 == ibv_query_device_ex(device->context, NULL, &abilities)
                   && 0 != (odp->general_caps & IBV_ODP_SUPPORT);
    const uint32_t rc_needs = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
    bool serves_rc = rc_needs == (odp->per_transport_caps.rc_odp_caps & rc_needs);
    bool serves_ud = 0 != (odp->per_transport_caps.ud_odp_caps & IBV_ODP_SUPPORT_SEND);
    device->uses_odp = has_odp && (device->may_connect ? serves_rc : serves_ud);
    device->ud_gathers = device->limits->max_sge > 1 && (serves_ud || !device->uses_odp);
}

static void create_thread_domain(rdmud_device_t *device)
{
    struct ibv_parent_domain_init_attr request = {
        .pd = device->pd, .td = ibv_alloc_td(device->context, &(struct ibv_td_init_attr){0})};
    if (NULL == request.td) {
        return;
    }
    device->unlocked_pd = ibv_alloc_parent_domain(device->context, &request);
    if (NULL == device->unlocked_pd) {
        ibv_dealloc_td(request.td);
    } else {
        device->td = request.td;
    }
}

bool rdmud_device_open(rdmud_device_t *device, const rdmud_port_t *port,
                       const rdmud_link_settings_t *settings, char *why_not)
{
    *device = (rdmud_device_t){
        .pkey_index = (uint16_t) port->pkey_index,
        .has_lids = 0 != port->address.lid,
        .path = {.port_num = (uint8_t) port->number,
                 .sl = (uint8_t) settings->service_level,
                 .src_path_bits = 0 == port->address.lid ? 0 : (uint8_t) settings->source_path_bits,
                 .is_global = rdmud_address_needs_gid(&port->address),
                 .grh = {.sgid_index = (uint8_t) port->gid_index, .hop_limit = HOP_LIMIT}},
        .address = port->address,
        .must_look = true, /* the tables were read before anyone listened for events */
    };
    memcpy(device->interface, port->interface, sizeof(device->interface));
    if (port->gid_index > UINT8_MAX) {
        rdmud_text_set(why_not, "verbs cannot send from GID index %d; choose one below 256",
                       port->gid_index);
        return false;
    }
    device->adapter = rdmud_adapter_take(port->name, why_not);
    if (NULL == device->adapter) {
        return false;
    }
    device->context = device->adapter->context;
    device->pd = device->adapter->pd;
    device->limits = &device->adapter->limits;
    device->path.grh.traffic_class =
        RDMUD_AUTO == settings->traffic_class
            ? rdmud_default_traffic_class(device->context->device, port)
            : (uint8_t) settings->traffic_class;
    device->relaxes_order = RDMUD_AUTO == settings->relaxed_ordering
                                ? rdmud_default_relaxed_ordering()
                                : 0 != settings->relaxed_ordering;
    device->comp_vector = rdmud_default_comp_vector(device->context);
    if (settings->use_srd) {
        device->srd = rdmud_efa_query(device->adapter);
    }
    plan_pinning(device, settings);
    create_thread_domain(device);
    return true;
}

void rdmud_device_close(rdmud_device_t *device)
{
    if (NULL != device->td) {
        ibv_dealloc_pd(device->unlocked_pd);
        ibv_dealloc_td(device->td);
    }
    if (NULL != device->adapter) {
        rdmud_adapter_drop(device->adapter);
    }
}

void rdmud_device_describe(const rdmud_device_t *device, char *text)
{
    rdmud_text_append(text, " traffic_class=%u relaxed_ordering=%d comp_vector=%d thread_domain=%d",
                      device->path.grh.traffic_class, device->relaxes_order, device->comp_vector,
                      NULL != device->td);
}

/* With relaxed ordering, a completion still follows the data, but one RDMA write may overtake
 * another. That would break a mailbox, and a window in which a flag is put after its data or a word
 * is put twice. Nor does verbs promise that a read confirms a relaxed write. So memory that peers
 * may write keeps strict order. Most drivers without the flag ignore it, but some refuse it. */
struct ibv_mr *rdmud_device_register(const rdmud_device_t *device, void *memory, size_t bytes,
                                     unsigned rights)
{
    if (device->relaxes_order && 0 == (rights & IBV_ACCESS_REMOTE_WRITE)) {
        rights |= IBV_ACCESS_RELAXED_ORDERING;
    }
    errno = 0;
    struct ibv_mr *region = ibv_reg_mr(device->pd, memory, bytes, rights);
    if (NULL == region && (EINVAL == errno || EOPNOTSUPP == errno)
        && 0 != (rights & IBV_ACCESS_RELAXED_ORDERING)) {
        region =
            ibv_reg_mr(device->pd, memory, bytes, rights & ~(unsigned) IBV_ACCESS_RELAXED_ORDERING);
    }
    if (NULL == region) {
        errno = rdmud_verb_error();
    }
    return region;
}

struct ibv_mr *rdmud_device_pin_buffers(const rdmud_device_t *device, size_t bytes, unsigned rights)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (MAP_FAILED == memory) {
        return NULL;
    }
    /* After a fork, older kernels would give us copies of the pages while the device kept the
     * originals. */
    madvise(memory, bytes, MADV_DONTFORK);
    struct ibv_mr *region =
        rdmud_device_register(device, memory, bytes, IBV_ACCESS_LOCAL_WRITE | rights);
    if (NULL == region) {
        int error = errno;
        munmap(memory, bytes);
        errno = error;
    }
    return region;
}

void rdmud_device_free_buffers(struct ibv_mr *region)
{
    if (NULL == region) {
        return;
    }
    void *memory = region->addr;
    size_t bytes = region->length;
    ibv_dereg_mr(region);
    munmap(memory, bytes);
}
