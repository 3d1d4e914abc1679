#include "tests/link/support.h"

static rdmud_address_t address(rdmud_fabric_t fabric, const char *host, int prefix_bits)
{
    rdmud_address_t result = {.fabric = (uint8_t) fabric, .port = 17, .pkey = 0xffff};
    parse_host(host, result.host);
    result.prefix_bits =
        (uint8_t) (prefix_bits + (rdmud_host_is_ipv4(result.host) ? RDMUD_IPV4_OFFSET_BITS : 0));
    return result;
}

static rdmud_address_t udp(const char *host, int prefix_bits)
{
    return address(RDMUD_FABRIC_UDP, host, prefix_bits);
}

static rdmud_address_t roce(const char *host, int prefix_bits)
{
    return address(RDMUD_FABRIC_ROCE_V2, host, prefix_bits);
}

static rdmud_address_t infiniband(const char *gid, uint16_t lid, uint16_t pkey)
{
    rdmud_address_t result = address(RDMUD_FABRIC_INFINIBAND, gid, RDMUD_INFINIBAND_PREFIX_BITS);
    result.lid = lid;
    result.pkey = pkey;
    return result;
}

/* Every case also checks that both ends reach the same verdict. */
static int affinity(rdmud_address_t a, rdmud_address_t b, bool same_host)
{
    int forth = rdmud_address_affinity(&a, &b, same_host);
    assert_int_equal(forth, rdmud_address_affinity(&b, &a, same_host));
    return forth;
}

static int apart(rdmud_address_t a, rdmud_address_t b)
{
    return affinity(a, b, false);
}

static void affinity__fabrics_and_families_must_agree(void **state)
{
    (void) state;
    assert_int_equal(0, apart(udp("10.0.0.1", 24), roce("10.0.0.2", 24)));
    assert_int_equal(0, apart(address(RDMUD_FABRIC_ROCE_V1, "10.0.0.1", 24), roce("10.0.0.2", 24)));
    assert_int_equal(0, apart(udp("10.0.0.1", 24), udp("fd00::2", 64)));
    assert_int_equal(0, apart(roce("10.0.0.1", 24), roce("fd00::2", 64)));
    assert_int_equal(0, apart(udp("fe80::1", 64), udp("fd00::2", 64)));
}

static void affinity__srd_reaches_only_srd(void **state)
{
    (void) state;
    rdmud_address_t near = roce("fe80::1", 64);
    rdmud_address_t far = roce("fe80::2", 64);
    near.port |= RDMUD_SRD_MARK;
    assert_int_equal(0, apart(near, far));
    far.port |= RDMUD_SRD_MARK;
    assert_true(apart(near, far) > 0);
}

static void affinity__ranks_the_paths(void **state)
{
    (void) state;
    const int best_first[] = {
        apart(roce("10.0.0.1", 24), roce("10.0.0.2", 24)),
        apart(roce("10.0.0.1", 24), roce("10.0.1.2", 24)),
        apart(roce("fe80::1", 64), roce("fe80::2", 64)),
        affinity(udp("10.0.0.1", 24), udp("10.0.0.1", 24), true),
        apart(udp("fd00::1", 64), udp("fd00::2", 64)),
        apart(udp("fd00::1", 64), udp("fd01::2", 64)),
        apart(udp("fe80::1", 64), udp("fe80::2", 64)),
        0,
    };
    for (int i = 1; i < COUNT_OF(best_first); i++) {
        assert_true(best_first[i - 1] > best_first[i]);
    }
}

static void affinity__a_subnet_needs_both_ends_to_agree(void **state)
{
    (void) state;
    assert_int_equal(apart(udp("10.0.0.1", 24), udp("10.7.0.2", 24)),
                     apart(udp("10.0.0.1", 8), udp("10.7.0.2", 24)));
    assert_int_equal(apart(roce("fd00::1", 64), roce("fd01::2", 64)),
                     apart(roce("fd00::1", 0), roce("fd01::2", 0)));
}

static void affinity__loopback_stays_on_its_host(void **state)
{
    (void) state;
    assert_true(affinity(udp("127.0.0.1", 8), udp("127.0.0.1", 8), true) > 0);
    assert_true(affinity(udp("::1", 128), udp("::1", 128), true) > 0);
    assert_int_equal(0, apart(udp("127.0.0.1", 8), udp("127.0.0.2", 8)));
    assert_int_equal(0, apart(udp("::1", 128), udp("fd00::2", 64)));
}

static void affinity__our_own_address_elsewhere_is_no_path(void **state)
{
    (void) state;
    assert_int_equal(0, apart(udp("172.17.0.1", 16), udp("172.17.0.1", 16)));
    assert_int_equal(0, apart(roce("10.0.0.1", 24), roce("10.0.0.1", 24)));
}

static void affinity__roce_v1_takes_no_hint_from_subnets(void **state)
{
    (void) state;
    rdmud_address_t own = address(RDMUD_FABRIC_ROCE_V1, "10.0.0.1", 24);
    int near = apart(own, address(RDMUD_FABRIC_ROCE_V1, "10.0.0.2", 24));
    assert_true(near > apart(udp("10.0.0.1", 24), udp("10.0.0.2", 24)));
    assert_int_equal(near, apart(own, address(RDMUD_FABRIC_ROCE_V1, "10.5.0.2", 24)));
}

static void affinity__infiniband_needs_one_subnet(void **state)
{
    (void) state;
    rdmud_address_t own = infiniband("fe80::1", 1, 0xffff);
    assert_true(apart(own, infiniband("fe80::2", 2, 0xffff)) > 0);
    assert_int_equal(0, apart(own, infiniband("fe80:0:0:1::2", 2, 0xffff)));
    assert_int_equal(0, apart(own, infiniband("fe80::2", 0, 0xffff)));
    assert_true(apart(infiniband("fe80::1", 0, 0xffff), infiniband("fe80::2", 0, 0xffff)) > 0);
}

static void affinity__needs_one_partition_and_a_full_member(void **state)
{
    (void) state;
    assert_true(apart(infiniband("fe80::1", 1, 0x8005), infiniband("fe80::2", 2, 0x0005)) > 0);
    assert_int_equal(0, apart(infiniband("fe80::1", 1, 0x0005), infiniband("fe80::2", 2, 0x0005)));
    assert_int_equal(0, apart(infiniband("fe80::1", 1, 0x8005), infiniband("fe80::2", 2, 0x8006)));
}

static void assert_prints(const char *wanted, rdmud_address_t given)
{
    char text[RDMUD_TEXT_SIZE];
    rdmud_address_print(&given, text);
    assert_string_equal(wanted, text);
}

static void print__each_fabric(void **state)
{
    (void) state;
    assert_prints("10.0.0.1 UDP port 17", udp("10.0.0.1", 24));
    assert_prints("fd00::1 UDP port 17", udp("fd00::1", 64));
    assert_prints("GID ::ffff:10.0.0.1 QP 17", roce("10.0.0.1", 24));
    assert_prints("LID 3 QP 17", infiniband("fe80::1", 3, 0xffff));
    assert_prints("LID 3 QP 17 P_Key 0x7fff", infiniband("fe80::1", 3, 0x7fff));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(affinity__fabrics_and_families_must_agree),
        cmocka_unit_test(affinity__srd_reaches_only_srd),
        cmocka_unit_test(affinity__ranks_the_paths),
        cmocka_unit_test(affinity__a_subnet_needs_both_ends_to_agree),
        cmocka_unit_test(affinity__loopback_stays_on_its_host),
        cmocka_unit_test(affinity__our_own_address_elsewhere_is_no_path),
        cmocka_unit_test(affinity__roce_v1_takes_no_hint_from_subnets),
        cmocka_unit_test(affinity__infiniband_needs_one_subnet),
        cmocka_unit_test(affinity__needs_one_partition_and_a_full_member),
        cmocka_unit_test(print__each_fabric),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
