#include "link/verbs/follow.h"

#include "link/address.h"

#include <endian.h>
#include <net/if.h>
#include <string.h>

enum {
    LOOK_PAUSE_MILLISECONDS = 250 /* querying a port can take several firmware commands */
};

/* VLANs share a link-local address, so only the interface tells those entries apart. */
static bool holds_our_gid(const rdmud_device_t *device, int index)
{
    struct ibv_gid_entry entry = {0};
    char interface[IF_NAMESIZE];
    const rdmud_address_t *own = &device->address;
    if (0 != ibv_query_gid_ex(device->context, device->path.port_num, (uint32_t) index, &entry, 0)
        || 0 != memcmp(entry.gid.raw, own->host, RDMUD_HOST_SIZE)
        || (IBV_GID_TYPE_ROCE_V2 == entry.gid_type) != (RDMUD_FABRIC_ROCE_V2 == own->fabric)) {
        return false;
    }
    return !rdmud_host_is_link_local(own->host) || '\0' == device->interface[0]
           || (NULL != if_indextoname(entry.ndev_ifindex, interface)
               && 0 == strcmp(interface, device->interface));
}

static bool holds_our_pkey(const rdmud_device_t *device, int index)
{
    __be16 pkey = 0;
    return 0 == ibv_query_pkey(device->context, device->path.port_num, index, &pkey)
           && device->address.pkey == be16toh(pkey);
}

/* Returns the index of a table entry for which `holds` is true, preferring the present one, or -1
 * if there is none. */
static int search(const rdmud_device_t *device, bool (*holds)(const rdmud_device_t *, int),
                  int present, int count)
{
    if (holds(device, present)) {
        return present;
    }
    for (int index = 0; index < count; index++) {
        if (holds(device, index)) {
            return index;
        }
    }
    return -1;
}

static unsigned follow_tables(rdmud_device_t *device, const struct ibv_port_attr *attributes)
{
    unsigned changed = 0;
    uint8_t *gid_index = &device->path.grh.sgid_index;
    int gid = search(device, holds_our_gid, *gid_index,
                     RDMUD_MIN(attributes->gid_tbl_len, UINT8_MAX + 1));
    if (gid >= 0 && (gid != *gid_index || device->lacks_gid)) {
        *gid_index = (uint8_t) gid;
        changed |= RDMUD_NEW_GID_ENTRY;
    }
    device->lacks_gid = gid < 0;

    int pkey = search(device, holds_our_pkey, device->pkey_index, attributes->pkey_tbl_len);
    if (pkey >= 0 && pkey != device->pkey_index) {
        device->pkey_index = (uint16_t) pkey;
        changed |= RDMUD_NEW_PKEY_INDEX;
    }
    bool has_other_lid = device->has_lids && attributes->lid != device->address.lid;
    device->outage = gid < 0 || pkey < 0 || has_other_lid ? EADDRNOTAVAIL : 0;
    return changed;
}

unsigned rdmud_device_follow(rdmud_device_t *device)
{
    rdmud_adapter_t *adapter = device->adapter;
    rdmud_adapter_count_events(adapter);
    if (adapter->has_failed) {
        device->outage = ENODEV;
        return 0;
    }
    atomic_uint *changes = &adapter->port_changes[device->path.port_num];
    bool has_changed = rdmud_count_has_moved(changes, &device->changes_seen);
    if (!has_changed && (!device->must_look || rdmud_milliseconds_now() < device->look_after)) {
        return 0;
    }
    struct ibv_port_attr attributes;
    if (0 != ibv_query_port(device->context, device->path.port_num, &attributes)) {
        device->must_look = true;
        return 0;
    }
    bool is_active =
        IBV_PORT_ACTIVE == attributes.state || IBV_PORT_ACTIVE_DEFER == attributes.state;
    unsigned changed = is_active || has_changed ? follow_tables(device, &attributes) : 0;
    device->must_look = !is_active; /* not every driver announces the return of a port */
    if (!is_active) {
        device->outage = ENETDOWN;
        device->look_after = rdmud_milliseconds_now() + LOOK_PAUSE_MILLISECONDS;
    }
    return changed;
}
