/* The choice and order of UDP ports, on made-up hosts. */
#include "tests/link/support.h"

#include "link/text.h"
#include "link/udp/udp.h"

#include <net/if.h>
#include <stdlib.h>

enum {
    LIVE = IFF_UP | IFF_RUNNING,
    MOST_ROWS = 16,
};

typedef struct row {
    const char *name; /* NULL ends the host */
    const char *address;
    unsigned flags;
} row_t;

static rdmud_interface_facts_t probe(const char *interface)
{
    bool fast = 0 == strcmp(interface, "fast");
    int mtu = 0 == strcmp(interface, "tiny") ? 280 : 1500;
    return (rdmud_interface_facts_t){2, fast ? 65520 : mtu, fast ? 100000 : 1000, 0};
}

static struct sockaddr *socket_address(const char *text, struct sockaddr_storage *storage)
{
    uint8_t host[RDMUD_HOST_SIZE];
    parse_host(text, host);
    storage->ss_family = rdmud_host_is_ipv4(host) ? AF_INET : AF_INET6;
    if (AF_INET == storage->ss_family) {
        memcpy(&((struct sockaddr_in *) storage)->sin_addr, host + RDMUD_IPV4_OFFSET, 4);
    } else {
        memcpy(&((struct sockaddr_in6 *) storage)->sin6_addr, host, sizeof(host));
    }
    return (struct sockaddr *) storage;
}

static rdmud_port_table_t list(const row_t *rows, rdmud_link_settings_t settings)
{
    struct ifaddrs entries[MOST_ROWS] = {0};
    struct sockaddr_storage addresses[MOST_ROWS];
    struct sockaddr_storage masks[MOST_ROWS];
    for (int i = 0; NULL != rows[i].name; i++) {
        entries[i].ifa_next = NULL == rows[i + 1].name ? NULL : &entries[i + 1];
        entries[i].ifa_name = (char *) rows[i].name;
        entries[i].ifa_flags = rows[i].flags;
        if (NULL != rows[i].address) {
            bool ipv6 = NULL != strchr(rows[i].address, ':');
            entries[i].ifa_addr = socket_address(rows[i].address, &addresses[i]);
            entries[i].ifa_netmask =
                socket_address(ipv6 ? "ffff:ff::" : "255.255.240.0", &masks[i]);
        }
    }
    rdmud_port_table_t table = {0};
    rdmud_udp_list_ports(entries, probe, &settings, &table);
    rdmud_port_table_sort(&table);
    return table;
}

/* Compares the ports that would be used, in order. */
static void assert_chosen(const char *wanted, const row_t *rows, const char *include,
                          const char *exclude)
{
    rdmud_link_settings_t settings = {.include = include, .exclude = exclude};
    rdmud_port_table_t table = list(rows, settings);
    char text[RDMUD_TEXT_SIZE] = "";
    for (int i = 0; i < table.count; i++) {
        const rdmud_port_t *port = &table.ports[i];
        char host[RDMUD_HOST_TEXT_SIZE];
        if (port->selected && rdmud_port_is_usable(port)) {
            rdmud_text_append(text, "%s%s=%s", 0 == i ? "" : " ", port->name,
                              rdmud_host_print(port->address.host, host));
        }
    }
    free(table.ports);
    assert_string_equal(wanted, text);
}

static const row_t busy_host[] = {
    {"lo", "127.0.0.1", LIVE},
    {"docker0", "172.17.0.1", LIVE},
    {"eth0", "fe80::1", LIVE},
    {"eth0", "fd00::1", LIVE},
    {"eth0", "10.0.0.1", LIVE},
    {"eth0:1", "10.1.0.1", LIVE},
    {"bare", "fe80::2", LIVE},
    {"fast", "fe80::3", LIVE},
    {"fast", "10.2.0.1", LIVE},
    {"dead", "10.3.0.1", IFF_UP},
    {NULL, NULL, 0},
};

static void list_ports__best_first(void **state)
{
    (void) state;
    assert_chosen(
        "fast=10.2.0.1 eth0=10.0.0.1 eth0[fd00::1]=fd00::1 bare=fe80::2 docker0=172.17.0.1",
        busy_host, NULL, NULL);
}

static void list_ports__the_lists_steer_the_address(void **state)
{
    (void) state;
    assert_chosen("eth0=10.1.0.1", busy_host, "10.1.0.0/16", NULL);
    assert_chosen("eth0=10.1.0.1", busy_host, "eth0:1", NULL);
    assert_chosen("eth0=10.1.0.1 eth0[fd00::1]=fd00::1", busy_host, "eth0", "10.0.0.0/16");
    assert_chosen("fast[fe80::3]=fe80::3", busy_host, "fe80::3", NULL);
    assert_chosen("", busy_host, "fast", "10.2.0.0/16");
}

static void list_ports__loopback_is_named_or_the_last_resort(void **state)
{
    (void) state;
    assert_chosen("fast=10.2.0.1 lo=127.0.0.1", busy_host, "lo,fast", NULL);
    assert_chosen("lo=127.0.0.1", busy_host, NULL, "docker0,eth0,bare,fast");
    assert_chosen("", busy_host, "dead", NULL);
}

static void list_ports__explains_the_unusable(void **state)
{
    (void) state;
    static const row_t rows[] = {{"down", "10.0.0.1", 0},
                                 {"cut", "10.0.1.1", IFF_UP},
                                 {"blank", NULL, LIVE},
                                 {"tiny", "10.0.2.1", LIVE},
                                 {NULL, NULL, 0}};
    static const char *const reasons[] = {"down", "no carrier", "no IP address", "MTU of 280"};
    for (int i = 0; i < COUNT_OF(reasons); i++) {
        const row_t alone[] = {rows[i], {NULL, NULL, 0}};
        rdmud_port_table_t table = list(alone, default_settings(NULL));
        assert_int_equal(1, table.count);
        assert_contains(table.ports[0].why_not, reasons[i]);
        free(table.ports);
    }
}

static void list_ports__publishes_mtu_and_prefix(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    rdmud_port_table_t table = list(busy_host, settings);
    assert_int_equal(RDMUD_MAX_MTU, table.ports[0].address.mtu);
    assert_int_equal(1472, table.ports[1].address.mtu);
    assert_int_equal(RDMUD_IPV4_OFFSET_BITS + 20, table.ports[1].address.prefix_bits);
    assert_int_equal(1452, table.ports[2].address.mtu);
    assert_int_equal(24, table.ports[2].address.prefix_bits);
    free(table.ports);

    settings.mtu = 2000;
    table = list(busy_host, settings);
    assert_int_equal(2000, table.ports[0].address.mtu);
    assert_int_equal(1472, table.ports[1].address.mtu);
    free(table.ports);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(list_ports__best_first),
        cmocka_unit_test(list_ports__the_lists_steer_the_address),
        cmocka_unit_test(list_ports__loopback_is_named_or_the_last_resort),
        cmocka_unit_test(list_ports__explains_the_unusable),
        cmocka_unit_test(list_ports__publishes_mtu_and_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
