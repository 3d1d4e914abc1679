#include "tests/link/support.h"

#include "link/discovery/port_list.h"

static bool selects(const char *include, const char *exclude, const char *address)
{
    uint8_t host[RDMUD_HOST_SIZE];
    parse_host(address, host);
    rdmud_port_identity_t identity = {"mlx5_1", "mlx5_1:2", "ens1.7", host};
    rdmud_link_settings_t settings = {.include = include, .exclude = exclude};
    return rdmud_port_lists_select(&settings, &identity);
}

static bool includes(const char *list)
{
    return selects(list, NULL, "10.1.130.3");
}

static void select__an_empty_list_means_all(void **state)
{
    (void) state;
    assert_true(includes(NULL));
    assert_true(includes(""));
    assert_true(selects(" ,\r\n", " ,\r\n", "10.1.130.3"));
}

static void select__by_whole_name(void **state)
{
    (void) state;
    assert_true(includes("mlx5_1"));
    assert_true(includes("mlx5_1:2"));
    assert_true(includes("ens1.7"));
    assert_false(includes("mlx5_1:1"));
    assert_false(includes("mlx5_10,mlx5_,ens1,ens1.70"));
}

static void select__as_people_type(void **state)
{
    (void) state;
    assert_true(includes(" eth0 , MLX5_1:2 ,"));
    assert_true(includes("eth0,,ENS1.7\r\n"));
    assert_true(includes("eth0\t10.1.0.0/16\r"));
}

static void select__by_block(void **state)
{
    (void) state;
    assert_true(includes("10.1.128.0/17"));
    assert_false(includes("10.1.0.0/17"));
    assert_true(includes("10.1.200.9/16"));
    assert_true(includes("10.1.130.3"));
    assert_false(includes("10.1.130.2"));
    assert_true(selects("FD00:1::/32", NULL, "fd00:1::5"));
    assert_false(selects("fd00:1::/32", NULL, "fd00:2::5"));
}

static void select__a_block_keeps_to_its_family(void **state)
{
    (void) state;
    assert_true(includes("0.0.0.0/0"));
    assert_false(includes("::/0"));
    assert_true(selects("::/0", NULL, "fd00::1"));
    assert_false(selects("0.0.0.0/0", NULL, "fd00::1"));
}

static void select__exclusion_wins(void **state)
{
    (void) state;
    assert_false(selects(NULL, "ens1.7", "10.1.130.3"));
    assert_false(selects("mlx5_1", "10.0.0.0/8", "10.1.130.3"));
    assert_true(selects("mlx5_1", "mlx5_1:1", "10.1.130.3"));
}

static void valid__accepts_every_form(void **state)
{
    (void) state;
    char bad[RDMUD_TEXT_SIZE];
    assert_true(rdmud_port_list_valid(NULL, bad));
    assert_true(rdmud_port_list_valid("a, b:1,br-0.5,10.0.0.0/32,fe80::/128,::1,\r\n", bad));
}

static void valid__names_the_culprit(void **state)
{
    (void) state;
    static const char *const culprits[] = {
        "10.0.0.0/33", "10.0.0.0/", "10.0.0/8", "10.0.0.256", "fd00::/129",         "10.0.0.0/-1",
        "mlx5_0:",     "mlx5_0:x",  ":1",       "eth0/24",    "1.0.0.0/4294967304", "eth0;eth1",
    };
    for (int i = 0; i < COUNT_OF(culprits); i++) {
        char list[RDMUD_TEXT_SIZE] = "eth0, ";
        char bad[RDMUD_TEXT_SIZE];
        memcpy(list + strlen(list), culprits[i], strlen(culprits[i]));
        assert_false(rdmud_port_list_valid(list, bad));
        assert_string_equal(culprits[i], bad);
    }
}

static void valid__refuses_an_overlong_entry(void **state)
{
    (void) state;
    char list[4 * RDMUD_TEXT_SIZE] = "";
    char bad[RDMUD_TEXT_SIZE];
    memset(list, 'x', sizeof(list) - 1);
    assert_false(rdmud_port_list_valid(list, bad));
    assert_contains(bad, "xxx...");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(select__an_empty_list_means_all),
        cmocka_unit_test(select__by_whole_name),
        cmocka_unit_test(select__as_people_type),
        cmocka_unit_test(select__by_block),
        cmocka_unit_test(select__a_block_keeps_to_its_family),
        cmocka_unit_test(select__exclusion_wins),
        cmocka_unit_test(valid__accepts_every_form),
        cmocka_unit_test(valid__names_the_culprit),
        cmocka_unit_test(valid__refuses_an_overlong_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
