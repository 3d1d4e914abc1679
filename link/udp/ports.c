/* Finds the UDP ports: the best address of each family on each network interface. */
#include "link/udp/udp.h"

#include "link/address.h"
#include "link/discovery/port_list.h"
#include "link/text.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    IPV4_UDP_HEADERS = 28,
    IPV6_UDP_HEADERS = 48,
};

typedef struct survey {
    const struct ifaddrs *addresses;
    rdmud_interface_probe_t *probe;
    const rdmud_link_settings_t *settings;
    rdmud_port_table_t *table;
} survey_t;

/* One address of an interface. `entry` is NULL if there is none. */
typedef struct candidate {
    const struct ifaddrs *entry;
    uint8_t host[RDMUD_HOST_SIZE];
    bool selected;
} candidate_t;

static rdmud_interface_facts_t probe_interface(const char *interface)
{
    rdmud_interface_facts_t facts = {.index = (int) if_nametoindex(interface)};
    int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0) {
        facts.error = errno;
        return facts;
    }
    struct ifreq request = {0};
    memcpy(request.ifr_name, interface, strnlen(interface, IFNAMSIZ - 1));
    if (0 == ioctl(descriptor, SIOCGIFMTU, &request)) {
        facts.mtu = request.ifr_mtu;
    } else {
        facts.error = errno;
    }
    struct ethtool_cmd command = {.cmd = ETHTOOL_GSET};
    request.ifr_data = (void *) &command;
    if (0 == ioctl(descriptor, SIOCETHTOOL, &request)) {
        uint32_t speed = (uint32_t) command.speed_hi << 16 | command.speed;
        facts.megabits = (uint32_t) SPEED_UNKNOWN == speed ? 0 : speed;
    }
    close(descriptor);
    return facts;
}

/* An address may carry a label, "eth0:1", in place of the name of its interface. */
static bool belongs_to(const struct ifaddrs *entry, const char *interface)
{
    size_t length = strcspn(entry->ifa_name, ":");
    return length == strlen(interface) && 0 == memcmp(entry->ifa_name, interface, length);
}

static int merit(const candidate_t *candidate)
{
    if (NULL == candidate->entry) {
        return 0;
    }
    return 1 + 2 * candidate->selected + !rdmud_host_is_link_local(candidate->host);
}

static candidate_t best_address(const survey_t *survey, const char *interface, int family)
{
    candidate_t best = {0};
    for (const struct ifaddrs *entry = survey->addresses; NULL != entry; entry = entry->ifa_next) {
        candidate_t next = {.entry = entry};
        if (!belongs_to(entry, interface) || !rdmud_host_from_socket(next.host, entry->ifa_addr)
            || family != entry->ifa_addr->sa_family) {
            continue;
        }
        rdmud_port_identity_t identity = {
            .port = entry->ifa_name, .interface = interface, .host = next.host};
        next.selected = rdmud_port_lists_select(survey->settings, &identity);
        if (merit(&next) > merit(&best)) {
            best = next;
        }
    }
    return best;
}

/* `candidate->host` is zero for an interface that has no address. The second port of an
 * interface is named by its address too. */
static void add_port(const survey_t *survey, const char *interface, const candidate_t *candidate,
                     bool is_second)
{
    rdmud_interface_facts_t facts = survey->probe(interface);
    int payload =
        facts.mtu - (rdmud_host_is_ipv4(candidate->host) ? IPV4_UDP_HEADERS : IPV6_UDP_HEADERS);
    rdmud_port_t port = {
        .kind = RDMUD_PORT_UDP,
        .selected = candidate->selected,
        .number = facts.index,
        .megabits = facts.megabits,
        .address = {.fabric = RDMUD_FABRIC_UDP,
                    .mtu = rdmud_port_limit_mtu(payload, survey->settings),
                    .prefix_bits = rdmud_netmask_bits(candidate->entry->ifa_netmask)},
    };
    char host[RDMUD_HOST_TEXT_SIZE];
    snprintf(port.name, sizeof(port.name), is_second ? "%s[%s]" : "%s", interface,
             rdmud_host_print(candidate->host, host));
    snprintf(port.interface, sizeof(port.interface), "%s", interface);
    memcpy(port.address.host, candidate->host, RDMUD_HOST_SIZE);

    if (0 == (candidate->entry->ifa_flags & IFF_UP)) {
        rdmud_text_set(port.why_not, "the interface is down");
    } else if (0 == (candidate->entry->ifa_flags & IFF_RUNNING)) {
        rdmud_text_set(port.why_not, "the interface has no carrier; check the cable and switch");
    } else if (rdmud_host_is_zero(candidate->host)) {
        rdmud_text_set(port.why_not, "the interface has no IP address");
    } else if (0 != facts.error) {
        rdmud_text_set(port.why_not, "cannot ask for its MTU: %s", strerror(facts.error));
    } else if (payload < RDMUD_MIN_MTU) {
        rdmud_text_set(port.why_not, "an MTU of %d leaves no room for datagrams of %d bytes",
                       facts.mtu, RDMUD_MIN_MTU);
    }
    rdmud_port_table_add(survey->table, &port);
}

static void add_interface(const survey_t *survey, const struct ifaddrs *entry,
                          const char *interface)
{
    candidate_t ipv4 = best_address(survey, interface, AF_INET);
    candidate_t ipv6 = best_address(survey, interface, AF_INET6);
    rdmud_port_identity_t by_address = {.host = ipv6.host};
    bool ipv6_is_spare = NULL != ipv4.entry && rdmud_host_is_link_local(ipv6.host)
                         && !rdmud_port_list_names(survey->settings->include, &by_address);
    if (NULL != ipv4.entry) {
        add_port(survey, interface, &ipv4, false);
    }
    if (NULL != ipv6.entry && !ipv6_is_spare) {
        add_port(survey, interface, &ipv6, NULL != ipv4.entry);
    }
    if (NULL == ipv4.entry && NULL == ipv6.entry) {
        rdmud_port_identity_t by_name = {.interface = interface};
        candidate_t none = {.entry = entry,
                            .selected = rdmud_port_lists_select(survey->settings, &by_name)};
        add_port(survey, interface, &none, false);
    }
}

static bool is_listed(const rdmud_port_table_t *table, const char *interface)
{
    for (int i = 0; i < table->count; i++) {
        if (0 == strcmp(table->ports[i].interface, interface)) {
            return true;
        }
    }
    return false;
}

static bool reaches_other_hosts(const rdmud_port_table_t *table)
{
    for (int i = 0; i < table->count; i++) {
        const rdmud_port_t *port = &table->ports[i];
        if (port->selected && rdmud_port_is_usable(port)
            && !rdmud_host_is_loopback(port->address.host)) {
            return true;
        }
    }
    return false;
}

static void set_unnamed_loopback_aside(rdmud_port_table_t *table, const char *include)
{
    for (int i = 0; i < table->count; i++) {
        rdmud_port_t *port = &table->ports[i];
        rdmud_port_identity_t identity = {.interface = port->interface, .host = port->address.host};
        if (rdmud_port_is_usable(port) && rdmud_host_is_loopback(port->address.host)
            && !rdmud_port_list_names(include, &identity)) {
            rdmud_text_set(port->why_not, "loopback is used only when nothing else can be, or "
                                          "when if_include names it");
        }
    }
}

void rdmud_udp_list_ports(const struct ifaddrs *addresses, rdmud_interface_probe_t *probe,
                          const rdmud_link_settings_t *settings, rdmud_port_table_t *table)
{
    survey_t survey = {addresses, probe, settings, table};
    for (const struct ifaddrs *entry = addresses; NULL != entry; entry = entry->ifa_next) {
        char interface[IFNAMSIZ];
        snprintf(interface, sizeof(interface), "%.*s", (int) strcspn(entry->ifa_name, ":"),
                 entry->ifa_name);
        if (!is_listed(table, interface)) {
            add_interface(&survey, entry, interface);
        }
    }
    if (reaches_other_hosts(table)) {
        set_unnamed_loopback_aside(table, settings->include);
    }
}

void rdmud_udp_find(const rdmud_link_settings_t *settings, rdmud_port_table_t *table,
                    char *why_none)
{
    struct ifaddrs *addresses = NULL;
    if (0 != getifaddrs(&addresses)) {
        rdmud_text_set(why_none, "cannot list the network interfaces: %s", strerror(errno));
        return;
    }
    rdmud_udp_list_ports(addresses, probe_interface, settings, table);
    freeifaddrs(addresses);
    if (0 == table->count) {
        rdmud_text_set(why_none, "this host has no network interface");
    }
}
