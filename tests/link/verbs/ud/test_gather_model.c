/* Pinning through the UD link, and sending from pinned memory, on a model of hardware. */
#include "tests/link/support.h"

#include "link/rc.h"
#include "tests/link/model/verbs.h"

enum {
    LENGTH = 2000,
    TAIL = 1960,
    RC_ODP = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE,
};

static pair_t pair_with(int max_segments, rdmud_link_settings_t settings)
{
    model.max_segments = max_segments;
    return start_pair(RDMUD_PORT_VERBS, settings, settings);
}

/* Sends one datagram, and returns how many of its bytes the device took from pinned memory. */
static unsigned long gathered(pair_t *pair, const source_t *memory, uint32_t length, uint32_t tail)
{
    unsigned long before = model.gathered_bytes;
    assert_int_equal(1, offer_pinned(pair, memory, 1, length, tail, 3));
    expect(pair->receiver, 0, &length, 1);
    return model.gathered_bytes - before;
}

static void check_and_close(pair_t pair, bool gathers)
{
    source_t memory = pin_for_gathers(pair.sender);
    assert_int_equal(gathers ? TAIL : 0, gathered(&pair, &memory, LENGTH, TAIL));
    unpin_and_free(&memory);
    check_gathers(&pair);
    close_pair(&pair);
}

static void send__gathers_without_connections(void **state)
{
    (void) state;
    pair_t pair = pair_with(2, default_settings(NULL));
    assert_null(pair.sender->rc);
    check_and_close(pair, true);
    assert_int_equal(0, model.last_rights);
}

static void send__gathers_on_an_efa_like_device(void **state)
{
    (void) state;
    model_be_like_efa();
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.rc_max = 4;
    pair_t pair = pair_with(2, settings);
    source_t memory = pin_for_gathers(pair.sender);
    assert_int_equal(TAIL, gathered(&pair, &memory, LENGTH, TAIL));
    unpin_and_free(&memory);
    check_route_back(&pair);
    check_and_close(pair, true);
}

static void send__copies_where_the_device_has_one_sge(void **state)
{
    (void) state;
    check_and_close(pair_with(1, default_settings(NULL)), false);
}

static void send__copies_what_is_short_or_fits_inline(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.inline_size = 768;
    pair_t pair = pair_with(2, settings);
    source_t memory = pin_for_gathers(pair.sender);
    assert_int_equal(0, gathered(&pair, &memory, LENGTH, 511));
    assert_int_equal(512, gathered(&pair, &memory, LENGTH, 512));
    assert_int_equal(0, gathered(&pair, &memory, 768, 700));
    assert_int_equal(1, model.inlined);
    assert_int_equal(700, gathered(&pair, &memory, 769, 700));
    unpin_and_free(&memory);
    close_pair(&pair);
}

static void lose_only_datagrams(enum ibv_qp_state state_after_failure)
{
    model.state_after_failure = state_after_failure;
    model.stale_gathers = 0;
    pair_t pair = pair_with(2, default_settings(NULL));
    check_route_back(&pair); /* the first send finds out whether all must be signalled */
    source_t memory = pin_for_gathers(pair.sender);
    assert_int_equal(5, offer_pinned(&pair, &memory, 5, LENGTH, TAIL, 2));
    unpin_and_free(&memory);
    poll_nothing(pair.sender);
    poll_nothing(pair.receiver);
    assert_int_equal(1, model.stale_gathers);
    assert_int_equal(128, pair.sender->send_room);
    pair.sender->errors = 0;
    check_route_back(&pair);
    check_and_close(pair, true);
}

static void send__loses_only_datagrams_if_the_memory_is_unpinned_early(void **state)
{
    (void) state;
    lose_only_datagrams(IBV_QPS_SQE);
    lose_only_datagrams(IBV_QPS_ERR);
    model_be_like_efa();
    lose_only_datagrams(IBV_QPS_SQE);
}

static void pin__gives_keys_for_both_links(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.rc_max = 4;
    pair_t pair = pair_with(2, settings);
    rdmud_link_t *links[] = {pair.sender, &pair.sender->rc->link};
    for (int i = 0; i < COUNT_OF(links); i++) {
        source_t memory = pin_for_gathers(links[i]);
        assert_int_equal(IBV_ACCESS_REMOTE_READ, model.last_rights);
        assert_int_equal(TAIL, gathered(&pair, &memory, LENGTH, TAIL));
        unpin_and_free(&memory);
    }
    close_pair(&pair);
}

static void pin__pages_on_demand_only_for_what_is_offered(void **state)
{
    (void) state;
    static const struct {
        int rc_max;
        uint32_t of_rc, of_ud;
        bool pages, gathers;
    } cases[] = {
        {4, RC_ODP, IBV_ODP_SUPPORT_SEND, true, true},
        {4, RC_ODP, IBV_ODP_SUPPORT_RECV, true, false},
        {4, RC_ODP & ~IBV_ODP_SUPPORT_SEND, IBV_ODP_SUPPORT_SEND, false, true},
        {0, RC_ODP, 0, false, true},
        {0, 0, IBV_ODP_SUPPORT_SEND, true, true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        rdmud_link_settings_t settings = default_settings(NULL);
        settings.use_odp = true;
        settings.rc_max = cases[i].rc_max;
        model.odp_operations = cases[i].of_rc;
        model.ud_odp_operations = cases[i].of_ud;
        check_and_close(pair_with(2, settings), cases[i].gathers);
        assert_int_equal(cases[i].pages, 0 != (model.last_rights & IBV_ACCESS_ON_DEMAND));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(send__gathers_without_connections),
        MODEL_TEST(send__gathers_on_an_efa_like_device),
        MODEL_TEST(send__copies_where_the_device_has_one_sge),
        MODEL_TEST(send__copies_what_is_short_or_fits_inline),
        MODEL_TEST(send__loses_only_datagrams_if_the_memory_is_unpinned_early),
        MODEL_TEST(pin__gives_keys_for_both_links),
        MODEL_TEST(pin__pages_on_demand_only_for_what_is_offered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
