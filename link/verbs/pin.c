#include "link/verbs/pin.h"

/* The access for which the adapter is used, apart from gathering, which needs no rights. EFA would
 * refuse a remote right for an operation that it lacks. */
static unsigned served_access(const rdmud_device_t *device)
{
    bool reads = device->may_connect || 0 != device->srd.max_read;
    bool writes = device->may_connect || 0 != device->srd.max_write;
    return (reads ? RDMUD_ACCESS_LOCAL_WRITE | RDMUD_ACCESS_REMOTE_READ : 0)
           | (writes ? RDMUD_ACCESS_REMOTE_WRITE : 0);
}

static unsigned rights_for(const rdmud_device_t *device, unsigned access)
{
    access &= served_access(device);
    unsigned rights = 0 != (access & RDMUD_ACCESS_REMOTE_READ) ? IBV_ACCESS_REMOTE_READ : 0;
    if (0 != (access & RDMUD_ACCESS_LOCAL_WRITE)) {
        /* On iWARP the response to an RDMA read arrives as a remote write. */
        bool is_iwarp = IBV_TRANSPORT_IWARP == device->context->device->transport_type;
        rights |= IBV_ACCESS_LOCAL_WRITE | (is_iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
    }
    if (0 != (access & RDMUD_ACCESS_REMOTE_WRITE)) {
        rights |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    }
    return rights;
}

int rdmud_verbs_pin(const rdmud_device_t *device, void *base, size_t length, unsigned access,
                    rdmud_pin_t *pin)
{
    unsigned rights = rights_for(device, access) | (device->uses_odp ? IBV_ACCESS_ON_DEMAND : 0);
    struct ibv_mr *region = rdmud_device_register(device, base, length, rights);
    if (NULL == region) {
        return errno;
    }
    *pin = (rdmud_pin_t){region, region->lkey, region->rkey};
    return 0;
}

void rdmud_verbs_unpin(rdmud_link_t *link, const rdmud_pin_t *pin)
{
    (void) link;
    ibv_dereg_mr(pin->region);
}
