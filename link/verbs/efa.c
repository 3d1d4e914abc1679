#include "rdmud_config.h"

#include "link/verbs/efa.h"

#if RDMUD_HAVE_EFADV

#    include <dlfcn.h>
#    include <infiniband/efadv.h>

enum {
    AMAZON = 0x1d0f,         /* its PCI vendor id */
    CAN_RDMA_WRITE = 1 << 3, /* EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE, which older headers lack */
};

/* libefa is also the device's provider, so libibverbs has loaded it, but privately. Once it is
 * global, its functions are found as if we had linked with it. */
static void *function_named(const char *name)
{
    void *library = dlopen("libefa.so.1", RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    void *function = dlsym(RTLD_DEFAULT, name);
    if (NULL != library) {
        dlclose(library);
    }
    return function;
}

#    define EFADV(name) (__extension__(__typeof__(&(name))) function_named(#    name))

rdmud_srd_abilities_t rdmud_efa_query(const rdmud_adapter_t *adapter)
{
    __auto_type query = AMAZON == adapter->limits.vendor_id ? EFADV(efadv_query_device) : NULL;
    struct efadv_device_attr device = {0};
    if (NULL == query || 0 != query(adapter->context, &device, sizeof(device))
        || 0 == (device.device_caps & EFADV_DEVICE_ATTR_CAPS_RNR_RETRY)) {
        return (rdmud_srd_abilities_t){0};
    }
    uint32_t caps = device.device_caps;
    return (rdmud_srd_abilities_t){
        .is_present = true,
        .max_read = 0 != (caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ) ? device.max_rdma_size : 0,
        .max_write = 0 != (caps & CAN_RDMA_WRITE) ? device.max_rdma_size : 0};
}

/* It came in the same version of libefa as efadv_query_device. */
struct ibv_qp *rdmud_efa_create_srd(struct ibv_context *context,
                                    struct ibv_qp_init_attr_ex *request)
{
    struct efadv_qp_init_attr kind = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    return EFADV(efadv_create_qp_ex)(context, request, &kind, sizeof(kind));
}

#else

rdmud_srd_abilities_t rdmud_efa_query(const rdmud_adapter_t *adapter)
{
    (void) adapter;
    return (rdmud_srd_abilities_t){0};
}

struct ibv_qp *rdmud_efa_create_srd(struct ibv_context *context,
                                    struct ibv_qp_init_attr_ex *request)
{
    (void) context, (void) request;
    errno = EOPNOTSUPP;
    return NULL;
}

#endif
