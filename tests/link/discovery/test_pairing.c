/* The order of pairs of ports, which of them are rails, and which port is nearest. */
#include <arpa/inet.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "link/discovery/locality.h"
#include "link/discovery/pairing.h"

typedef struct host {
    int count;
    rdmud_port_t ports[RDMUD_MAX_PORTS];
    rdmud_address_t addresses[RDMUD_MAX_PORTS];
    uint8_t marks[RDMUD_MAX_PORTS];
} host_t;

/* A name with a colon is a RoCE port. */
static void add(host_t *host, const char *name, const char *address, uint32_t megabits)
{
    char mapped[INET6_ADDRSTRLEN];
    bool is_verbs = NULL != strchr(name, ':');
    rdmud_port_t *port = &host->ports[host->count];
    *port = (rdmud_port_t){.kind = is_verbs ? RDMUD_PORT_VERBS : RDMUD_PORT_UDP,
                           .selected = true,
                           .megabits = megabits,
                           .address = {.fabric = is_verbs ? RDMUD_FABRIC_ROCE_V2 : RDMUD_FABRIC_UDP,
                                       .pkey = 0xffff,
                                       .prefix_bits = 120}};
    snprintf(port->name, sizeof(port->name), "%s", name);
    snprintf(port->interface, sizeof(port->interface), "%s", name);
    snprintf(mapped, sizeof(mapped), "::ffff:%s", address);
    assert_int_equal(1, inet_pton(AF_INET6, mapped, port->address.host));
    host->marks[host->count] = rdmud_port_mark(port);
    host->addresses[host->count++] = port->address;
}

static rdmud_pairing_t pair(const host_t *ours, const host_t *theirs, bool we_lead)
{
    rdmud_pairing_t pairing = {ours->ports,   ours->count,   theirs->addresses,
                               theirs->count, theirs->marks, .we_lead = we_lead};
    rdmud_pair_ports(&pairing);
    return pairing;
}

/* `expected` has two digits for each pair, and a star after a last resort. */
static void expect_order(const host_t *a, const host_t *b, const char *expected, int rails)
{
    rdmud_pairing_t here = pair(a, b, true);
    rdmud_pairing_t there = pair(b, a, false);
    char text[64] = "";
    assert_int_equal(here.count, there.count);
    for (int i = 0; i < here.count; i++) {
        assert_int_equal(here.pairs[i].ours, there.pairs[i].theirs);
        assert_int_equal(here.pairs[i].theirs, there.pairs[i].ours);
        sprintf(strchr(text, '\0'), "%s%d%d%s", 0 == i ? "" : " ", here.pairs[i].ours,
                here.pairs[i].theirs, here.pairs[i].is_last_resort ? "*" : "");
    }
    assert_string_equal(expected, text);
    assert_int_equal(rails, here.rail_count);
}

static void pair__by_subnet_whatever_the_order(void **state)
{
    (void) state;
    host_t a = {0};
    host_t b = {0};
    add(&a, "e0", "10.0.1.1", 100);
    add(&a, "e1", "10.0.2.1", 100);
    add(&b, "e0", "10.0.2.2", 100);
    add(&b, "e1", "10.0.1.2", 100);
    expect_order(&a, &b, "01 10 00 11", 2);
}

static int count_pairs(const host_t *host, bool same_host, bool same_stack)
{
    rdmud_pairing_t pairing = {host->ports,
                               host->count,
                               host->addresses,
                               host->count,
                               host->marks,
                               .same_host = same_host,
                               .same_stack = same_stack};
    rdmud_pair_ports(&pairing);
    return pairing.count;
}

/* Containers of one host may share an adapter, and yet each have its own interface of one address.
 */
static void pair__equal_addresses_only_where_they_are_shared(void **state)
{
    (void) state;
    host_t udp = {0};
    host_t roce = {0};
    add(&udp, "e0", "10.0.1.1", 100);
    add(&roce, "mlx5_0:1", "10.0.1.1", 100);
    assert_int_equal(1, count_pairs(&udp, false, true));
    assert_int_equal(0, count_pairs(&udp, true, false));
    assert_int_equal(0, count_pairs(&udp, false, false));
    assert_int_equal(1, count_pairs(&roce, false, true));
    assert_int_equal(1, count_pairs(&roce, true, false));
    assert_int_equal(0, count_pairs(&roce, false, false));
}

static void stack__needs_one_kernel_and_one_namespace(void **state)
{
    (void) state;
    const rdmud_stack_t own = rdmud_own_stack();
    rdmud_stack_t other = rdmud_own_stack();
    assert_true(rdmud_is_same_stack(&own, &other, false));
    other.namespace_inode++;
    assert_false(rdmud_is_same_stack(&own, &other, true));
    other = own;
    other.boot_id[5]++;
    assert_false(rdmud_is_same_stack(&own, &other, false));
    assert_true(rdmud_is_same_stack(&own, &other, true));
    other.namespace_inode = 0;
    assert_true(rdmud_is_same_stack(&own, &other, true));
    assert_false(rdmud_is_same_stack(&own, &other, false));
}

static void pair__ports_apart_before_shared_ones(void **state)
{
    (void) state;
    host_t a = {0};
    host_t b = {0};
    add(&a, "mlx5_0:1", "10.0.1.1", 100000);
    add(&a, "mlx5_1:1", "10.0.1.3", 100000);
    add(&a, "e0", "10.0.9.1", 1000);
    add(&b, "mlx5_0:1", "10.0.1.2", 100000);
    add(&b, "mlx5_1:1", "10.0.1.4", 100000);
    add(&b, "e0", "10.0.9.2", 1000);
    expect_order(&a, &b, "00 11 01 10 22*", 2);

    a.ports[1].megabits = 25000;
    expect_order(&a, &b, "00 11 01 10 22*", 1);
}

static void pair__udp_is_no_last_resort_when_alone(void **state)
{
    (void) state;
    host_t a = {0};
    host_t b = {0};
    add(&a, "mlx5_0:1", "10.0.1.1", 100000);
    add(&a, "docker0", "172.17.0.1", 1000);
    add(&b, "docker0", "172.17.0.1", 1000);
    expect_order(&a, &b, "", 0);
    add(&a, "e0", "10.0.9.1", 1000);
    add(&b, "e0", "10.0.9.2", 1000);
    expect_order(&a, &b, "21", 1);
}

static void pair__keeps_room_for_the_last_resort(void **state)
{
    (void) state;
    host_t hosts[2] = {0};
    for (int i = 0; i < 2 * 9; i++) {
        char name[16];
        char address[16];
        snprintf(name, sizeof(name), i < 2 * 8 ? "mlx5_%d:1" : "e%d", i / 2);
        snprintf(address, sizeof(address), "10.0.1.%d", i + 1);
        add(&hosts[i % 2], name, address, 100000);
    }
    expect_order(&hosts[0], &hosts[1], "00 11 22 33 44 55 88*", 6);
}

/* Each side lists the ports of its own socket first. */
static void expect_order_across_sockets(int ports, const char *expected, int rails)
{
    host_t hosts[2] = {0};
    for (int i = 0; i < 2 * ports; i++) {
        char name[32];
        char address[32];
        snprintf(name, sizeof(name), "mlx5_%d:1", (i / 2 + i % 2 * ports / 2) % ports);
        snprintf(address, sizeof(address), "10.0.1.%d", i + 1);
        add(&hosts[i % 2], name, address, 100000);
    }
    expect_order(&hosts[0], &hosts[1], expected, rails);
}

static void pair__always_tries_two_ports_of_one_name(void **state)
{
    (void) state;
    expect_order_across_sockets(4, "00 11 22 33 01 02", 4);
    expect_order_across_sockets(8, "00 11 22 33 44 04", 5);
}

static void locality__nearer_wins_only_among_equals(void **state)
{
    (void) state;
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(0, &cores);
    CPU_SET(1, &cores);
    if (0 != sched_setaffinity(0, sizeof(cores), &cores)) {
        skip();
    }
    setenv("HWLOC_XMLFILE", TOPOLOGY, 1);
    host_t host = {0};
    add(&host, "unknown0:1", "10.0.1.5", 100000);
    add(&host, "mlx5_0:1", "10.0.1.1", 100000);
    add(&host, "mlx5_1:1", "10.0.1.3", 100000);
    rdmud_locality_sort(host.ports, host.count);
    assert_string_equal("mlx5_1:1", host.ports[0].name);
    assert_int_equal(0, rdmud_locality_node(&host.ports[0]));
    assert_int_equal(-1, rdmud_locality_node(&host.ports[1]));
    assert_int_equal(1, rdmud_locality_node(&host.ports[2]));

    host.ports[0].megabits = 25000;
    rdmud_locality_sort(host.ports, host.count);
    assert_string_equal("mlx5_1:1", host.ports[2].name);
    rdmud_locality_forget();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pair__by_subnet_whatever_the_order),
        cmocka_unit_test(pair__equal_addresses_only_where_they_are_shared),
        cmocka_unit_test(stack__needs_one_kernel_and_one_namespace),
        cmocka_unit_test(pair__ports_apart_before_shared_ones),
        cmocka_unit_test(pair__udp_is_no_last_resort_when_alone),
        cmocka_unit_test(pair__keeps_room_for_the_last_resort),
        cmocka_unit_test(pair__always_tries_two_ports_of_one_name),
        cmocka_unit_test(locality__nearer_wins_only_among_equals),
    };
    return cmocka_run_group_tests_name("pairing", tests, NULL, NULL);
}
