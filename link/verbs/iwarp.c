#include "rdmud_config.h"

#include "link/verbs/iwarp.h"

#include "link/discovery/port_list.h"
#include "link/discovery/port_table.h"
#include "link/text.h"
#include "link/udp/udp.h"
#include "link/verbs/rc/cm_iwarp.h"
#include "link/verbs/rc/port.h"

#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* True if the device serves the network interface `index`. Not every kernel names the interface in
 * the GID entry, but the GID begins with the interface's hardware address, which its VLANs
 * share. */
static bool is_served(const struct ibv_gid_entry *gid, const struct ifaddrs *addresses, int index)
{
    for (const struct ifaddrs *entry = addresses; NULL != entry; entry = entry->ifa_next) {
        const struct sockaddr_ll *hardware = (const struct sockaddr_ll *) entry->ifa_addr;
        if (NULL != hardware && AF_PACKET == hardware->sll_family && index == hardware->sll_ifindex
            && 0 == memcmp(hardware->sll_addr, gid->gid.raw, ETHER_ADDR_LEN)) {
            return true;
        }
    }
    return (uint32_t) index == gid->ndev_ifindex;
}

/* Keeps the UDP ports that the device serves, as ports of the device. */
static void keep_served(rdmud_port_table_t *table, const rdmud_port_t *port,
                        struct ibv_context *context, const struct ifaddrs *addresses,
                        const rdmud_link_settings_t *settings)
{
    struct ibv_gid_entry gid = {0};
    bool has_gid = 0 == ibv_query_gid_ex(context, (uint32_t) port->number, 0, &gid, 0);
    int kept = 0;
    for (int i = 0; has_gid && i < table->count; i++) {
        rdmud_port_t candidate = table->ports[i];
        if (is_served(&gid, addresses, candidate.number)) {
            rdmud_port_identity_t identity = {ibv_get_device_name(context->device), port->name,
                                              candidate.interface, candidate.address.host};
            candidate.selected = rdmud_port_lists_select(settings, &identity);
            candidate.kind = RDMUD_PORT_IWARP;
            candidate.number = port->number;
            memcpy(candidate.name, port->name, sizeof(candidate.name));
            table->ports[kept++] = candidate;
        }
    }
    table->count = kept;
}

void rdmud_iwarp_locate(rdmud_port_t *port, struct ibv_context *context,
                        const struct ifaddrs *addresses, const rdmud_link_settings_t *settings)
{
    rdmud_port_table_t table = {0};
    char why_none[RDMUD_TEXT_SIZE] =
        "the iWARP device's network interface is not in this network namespace";
    rdmud_udp_find(settings, &table, why_none);
    keep_served(&table, port, context, addresses, settings);
    rdmud_port_table_sort(&table);
    if (0 != table.count) {
        *port = table.ports[0];
    } else {
        port->kind = RDMUD_PORT_IWARP;
        rdmud_text_set(port->why_not, "%s", table.out_of_memory ? "out of memory" : why_none);
    }
    free(table.ports);
#if !RDMUD_HAVE_RDMACM
    rdmud_text_set(port->why_not, "iWARP needs librdmacm, and rdmud was built without it; install "
                                  "librdmacm-dev or rdma-core-devel and build it again");
#endif
}

#if RDMUD_HAVE_RDMACM
static bool has_hardware(const struct ibv_device *device)
{
    char path[sizeof(device->ibdev_path) + sizeof("/device")];
    (void) snprintf(path, sizeof(path), "%s/device", device->ibdev_path);
    return 0 == access(path, F_OK);
}

rdmud_link_t *rdmud_iwarp_open(const rdmud_port_t *port, const rdmud_link_settings_t *settings,
                               char *why_not)
{
    rdmud_port_t interface = *port;
    interface.number = (int) if_nametoindex(port->interface);
    rdmud_device_t device;
    rdmud_link_t *link = rdmud_device_open(&device, port, settings, why_not)
                             ? rdmud_udp_open(&interface, settings, why_not)
                             : NULL;
    if (NULL != link) {
        rdmud_rc_attach(link, &device, settings, &rdmud_rc_cm_iwarp);
    }
    if (NULL != link && NULL != link->rc) {
        rdmud_rc_port_t *connections = rdmud_rc_port_of(&link->rc->link);
        connections->interface = interface.number;
        connections->raises_sigpipe = !has_hardware(device.context->device);
    } else {
        rdmud_device_close(&device);
    }
    return link;
}

void rdmud_iwarp_describe(const rdmud_link_t *link, char *text)
{
    rdmud_udp_describe(link, text);
    rdmud_device_describe(&rdmud_rc_port_of(&link->rc->link)->device, text);
}
#endif
