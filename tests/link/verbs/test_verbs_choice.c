#include "tests/link/support.h"

#include "link/verbs/choice.h"

#include <stdio.h>

/* A sparse table, as a port with a VLAN has after addresses came and went. Best entry first. */
static const struct {
    int index;
    rdmud_fabric_t fabric;
    const char *host;
    const char *interface;
} entries[] = {
    {9, RDMUD_FABRIC_ROCE_V2, "10.0.0.1", "ens1"}, {21, RDMUD_FABRIC_ROCE_V2, "10.7.0.1", "ens1.7"},
    {5, RDMUD_FABRIC_ROCE_V2, "fd00::1", "ens1"},  {1, RDMUD_FABRIC_ROCE_V2, "fe80::1", "ens1"},
    {8, RDMUD_FABRIC_ROCE_V1, "10.0.0.1", "ens1"}, {4, RDMUD_FABRIC_ROCE_V1, "fd00::1", "ens1"},
    {0, RDMUD_FABRIC_ROCE_V1, "fe80::1", "ens1"},
};

/* Chooses from the table, in index order, without its `skipped` best entries. */
static rdmud_port_t choose(rdmud_link_settings_t settings, int skipped)
{
    rdmud_gid_t gids[COUNT_OF(entries)];
    int count = 0;
    for (int index = 0; index < 32; index++) {
        for (int i = skipped; i < COUNT_OF(entries); i++) {
            if (index == entries[i].index) {
                rdmud_gid_t *gid = &gids[count++];
                *gid = (rdmud_gid_t){.index = index, .fabric = entries[i].fabric};
                parse_host(entries[i].host, gid->host);
                snprintf(gid->interface, sizeof(gid->interface), "%s", entries[i].interface);
            }
        }
    }
    rdmud_port_t port = {.name = "mlx5_0:1"};
    rdmud_choose_gid(&port, gids, count, &settings);
    return port;
}

/* The index that the lists lead to, or -1 if they leave the port out. */
static int steered(const char *include, const char *exclude)
{
    rdmud_link_settings_t settings = default_settings(include);
    settings.exclude = exclude;
    rdmud_port_t port = choose(settings, 0);
    assert_string_equal("", port.why_not);
    return port.selected ? port.gid_index : -1;
}

static void choose_gid__prefers_the_most_routable(void **state)
{
    (void) state;
    for (int i = 0; i < COUNT_OF(entries); i++) {
        uint8_t host[RDMUD_HOST_SIZE];
        rdmud_port_t port = choose(default_settings(NULL), i);
        parse_host(entries[i].host, host);
        assert_int_equal(entries[i].index, port.gid_index);
        assert_int_equal(entries[i].fabric, port.address.fabric);
        assert_memory_equal(host, port.address.host, sizeof(host));
        assert_string_equal(entries[i].interface, port.interface);
    }
}

static void choose_gid__passes_over_another_containers(void **state)
{
    (void) state;
    rdmud_gid_t gids[] = {{.index = 3, .fabric = RDMUD_FABRIC_ROCE_V2},
                          {.index = 7, .fabric = RDMUD_FABRIC_ROCE_V2, .prefix_bits = 120}};
    parse_host("10.0.0.1", gids[0].host);
    parse_host("10.0.0.2", gids[1].host);
    rdmud_link_settings_t settings = default_settings(NULL);
    rdmud_port_t port = {.name = "mlx5_0:1"};
    rdmud_choose_gid(&port, gids, COUNT_OF(gids), &settings);
    assert_int_equal(7, port.gid_index);
}

static void choose_gid__follows_the_include_list(void **state)
{
    (void) state;
    assert_int_equal(9, steered("mlx5_0", NULL));
    assert_int_equal(21, steered("ens1.7", NULL));
    assert_int_equal(21, steered("10.7.0.0/16", NULL));
    assert_int_equal(5, steered("fd00::/8", NULL));
    assert_int_equal(1, steered("fe80::/10", NULL));
    assert_int_equal(-1, steered("mlx5_0:2,ens2,192.168.0.0/16", NULL));
}

static void choose_gid__follows_the_exclude_list(void **state)
{
    (void) state;
    assert_int_equal(21, steered(NULL, "10.0.0.0/24"));
    assert_int_equal(5, steered(NULL, "10.0.0.0/8"));
    assert_int_equal(-1, steered(NULL, "10.0.0.0/8,fd00::/8"));
    assert_int_equal(-1, steered(NULL, "mlx5_0:1"));
}

static void choose_gid__takes_the_index_given(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.gid_index = 4;
    rdmud_port_t port = choose(settings, 0);
    assert_int_equal(4, port.gid_index);
    assert_int_equal(RDMUD_FABRIC_ROCE_V1, port.address.fabric);
}

static void choose_gid__a_bad_index_lists_the_valid_ones(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings("ens1");
    settings.gid_index = 3;
    rdmud_port_t port = choose(settings, 3);
    assert_true(port.selected);
    assert_string_equal("GID index 3 is not in use; valid: 1 (v2 fe80::1), 4 (v1 fd00::1), "
                        "8 (v1 10.0.0.1)",
                        port.why_not);
    settings.gid_index = 100000;
    port = choose(settings, 3);
    assert_contains(port.why_not, "100000 is not in use; valid: 1 (v2");
}

static void choose_gid__a_link_local_index_must_be_meant(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.gid_index = 1;
    rdmud_port_t port = choose(settings, 0);
    assert_contains(port.why_not, "GID index 1 is link-local");
    assert_contains(port.why_not, "valid: 4 (v1 fd00::1), 5 (v2 fd00::1), 8 (v1 10.0.0.1), "
                                  "9 (v2 10.0.0.1), 21 (v2 10.7.0.1)");
    port = choose(settings, 3); /* the only one of its version */
    assert_string_equal("", port.why_not);
    settings.include = "fe80::/10";
    port = choose(settings, 0);
    assert_string_equal("", port.why_not);
    assert_int_equal(1, port.gid_index);
}

static void choose_gid__explains_an_empty_table(void **state)
{
    (void) state;
    rdmud_port_t port = choose(default_settings("mlx5_0"), COUNT_OF(entries));
    assert_true(port.selected);
    assert_contains(port.why_not, "no GID");
}

static rdmud_port_t choose_pkey(int count, int wanted)
{
    static const uint16_t pkeys[] = {0x8000, 0x7fff, 0x0005, 0x8006, 0, 0x8005};
    rdmud_port_t port = {0};
    rdmud_choose_pkey(&port, pkeys, count, wanted);
    return port;
}

static void choose_pkey__prefers_full_membership(void **state)
{
    (void) state;
    assert_int_equal(3, choose_pkey(6, RDMUD_AUTO).pkey_index);
    assert_int_equal(1, choose_pkey(3, RDMUD_AUTO).pkey_index);
    assert_int_equal(5, choose_pkey(6, 0x0005).pkey_index);
    assert_int_equal(0x7fff, choose_pkey(6, 0xffff).address.pkey);
}

static void choose_pkey__a_bad_value_lists_the_valid_ones(void **state)
{
    (void) state;
    rdmud_port_t port = choose_pkey(6, 0x8007);
    assert_contains(port.why_not, "0x8007");
    assert_contains(port.why_not, "valid: 0x7fff 0x0005 0x8006 0x8005");
    port = choose_pkey(1, RDMUD_AUTO);
    assert_contains(port.why_not, "no partition");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(choose_gid__prefers_the_most_routable),
        cmocka_unit_test(choose_gid__passes_over_another_containers),
        cmocka_unit_test(choose_gid__follows_the_include_list),
        cmocka_unit_test(choose_gid__follows_the_exclude_list),
        cmocka_unit_test(choose_gid__takes_the_index_given),
        cmocka_unit_test(choose_gid__a_bad_index_lists_the_valid_ones),
        cmocka_unit_test(choose_gid__a_link_local_index_must_be_meant),
        cmocka_unit_test(choose_gid__explains_an_empty_table),
        cmocka_unit_test(choose_pkey__prefers_full_membership),
        cmocka_unit_test(choose_pkey__a_bad_value_lists_the_valid_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
