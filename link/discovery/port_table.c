#include "link/discovery/port_table.h"

#include "link/address.h"

#include <stdlib.h>
#include <string.h>

void rdmud_port_table_add(rdmud_port_table_t *table, const rdmud_port_t *port)
{
    rdmud_port_t *ports = realloc(table->ports, ((size_t) table->count + 1) * sizeof(*ports));
    if (NULL == ports) {
        table->out_of_memory = true;
        return;
    }
    ports[table->count++] = *port;
    table->ports = ports;
}

/* Container and virtual machine managers create these bridges, often with the same address on every
 * host. */
static bool is_virtual_bridge(const char *interface)
{
    static const char *const prefixes[] = {"docker", "virbr", "br-",   "podman",
                                           "cni",    "lxcbr", "lxdbr", "vboxnet"};
    for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++) {
        if (0 == strncmp(interface, prefixes[i], strlen(prefixes[i]))) {
            return true;
        }
    }
    return false;
}

/* One bit for each drawback; a higher bit outweighs all those below it. */
static unsigned drawbacks(const rdmud_port_t *port)
{
    const uint8_t *host = port->address.host;
    bool has_ip = RDMUD_FABRIC_INFINIBAND != port->address.fabric;
    const bool worst_first[] = {
        !rdmud_port_is_usable(port),
        !port->selected,
        is_virtual_bridge(port->interface),
        has_ip && rdmud_host_is_loopback(host),
        RDMUD_FABRIC_ROCE_V1 == port->address.fabric,
        has_ip && rdmud_host_is_link_local(host),
        has_ip && !rdmud_host_is_ipv4(host),
    };
    unsigned bits = 0;
    for (size_t i = 0; i < sizeof(worst_first) / sizeof(*worst_first); i++) {
        bits = bits << 1 | worst_first[i];
    }
    return bits;
}

static bool is_better(const rdmud_port_t *a, const rdmud_port_t *b)
{
    if (drawbacks(a) != drawbacks(b)) {
        return drawbacks(a) < drawbacks(b);
    }
    return a->megabits > b->megabits;
}

void rdmud_port_table_sort(rdmud_port_table_t *table)
{
    for (int sorted = 1; sorted < table->count; sorted++) {
        rdmud_port_t port = table->ports[sorted];
        int place = sorted;
        for (; place > 0 && is_better(&port, &table->ports[place - 1]); place--) {
            table->ports[place] = table->ports[place - 1];
        }
        table->ports[place] = port;
    }
}

uint16_t rdmud_port_limit_mtu(int own, const rdmud_link_settings_t *settings)
{
    int mtu = RDMUD_MIN(own, RDMUD_MAX_MTU);
    if (settings->mtu > 0) {
        mtu = RDMUD_MIN(mtu, settings->mtu);
    }
    return (uint16_t) RDMUD_MAX(mtu, RDMUD_MIN_MTU);
}
