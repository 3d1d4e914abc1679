/* Thread domains and ibv_wr_send, and the fall-backs where a device refuses them. */
#include "tests/link/support.h"

#include "link/rc.h"
#include "tests/link/model/verbs.h"

#include <errno.h>

static pair_t modern_pair(void)
{
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.rc_max = 2;
    return start_pair(RDMUD_PORT_VERBS, settings, settings);
}

static void be_modern(void)
{
    model.has_thread_domains = model.has_extended_qps = true;
}

static bool send_one(pair_t *pair, uint32_t number)
{
    return pair->sender->ops->send_one(pair->sender, &pair->route, &number, sizeof(number));
}

static void expect_one(pair_t *pair, uint32_t number)
{
    rdmud_arrival_t *arrival = borrow(pair->receiver);
    assert_int_equal(sizeof(number), arrival->length);
    assert_memory_equal(&number, arrival->data, sizeof(number));
    pair->receiver->ops->release(pair->receiver, arrival);
    poll_nothing(pair->sender);
}

/* Sends several queues' worth by both calls in turn, and opens a connection beside them. */
static void check_device(bool is_unlocked, bool is_extended)
{
    pair_t pair = modern_pair();
    const uint32_t length = 1000;
    for (uint32_t i = 0; i < 400; i++) {
        assert_true(send_one(&pair, i));
        expect_one(&pair, i);
        if (i > 200) {
            transfer(&pair, &length, 1, 2);
        }
    }
    assert_int_equal(is_extended ? 400 : 0, model.extended_posts);
    assert_int_equal(is_extended, described(pair.sender, "wr_send"));
    assert_int_equal(is_unlocked ? 2 : 0, model.unlocked_qps);
    rdmud_route_t route;
    rdmud_rc_token_t token;
    assert_int_equal(0, pair.sender->rc->ops->open(pair.sender->rc, NULL, &route, &token));
    check_route_back(&pair);
    close_pair(&pair);
}

/* The model ends the case if the CQ or the SRQ of connections is in the domain. */
static void open__uses_what_the_device_has(void **state)
{
    (void) state;
    be_modern();
    check_device(true, true);
    assert_int_equal(3, model.unlocked_qps);
    assert_int_equal(2, model.unlocked_cqs);
}

static void open__does_without_the_extended_calls_of_bnxt_re(void **state)
{
    (void) state;
    be_modern();
    model.vendor_id = 0x14e4;
    check_device(true, false);
}

static void open__does_without_either(void **state)
{
    (void) state;
    check_device(false, false);
}

static void open__does_without_a_parent_domain(void **state)
{
    (void) state;
    be_modern();
    model.refuses_parent_domains = true;
    check_device(false, true);
}

static void open__falls_back_if_extended_queues_are_refused(void **state)
{
    (void) state;
    be_modern();
    model.refuses_extended = true;
    check_device(false, false);
    assert_int_equal(0, model.unlocked_cqs);
}

static void send_one__keeps_the_immediate_of_a_large_qp_number(void **state)
{
    (void) state;
    be_modern();
    model.qp_numbers = 0x230000;
    check_device(true, false);
}

static void send_one__finds_out_that_all_must_be_signalled(void **state)
{
    (void) state;
    be_modern();
    model.signal_every_send = true;
    pair_t pair = modern_pair();
    for (uint32_t i = 0; i < 3; i++) {
        assert_true(send_one(&pair, i));
        expect_one(&pair, i);
    }
    assert_int_equal(2, model.extended_posts);
    close_pair(&pair);
}

static void send_one__counts_a_refusal_as_a_loss(void **state)
{
    (void) state;
    be_modern();
    pair_t pair = modern_pair();
    model.posts_fail = true;
    assert_true(send_one(&pair, 1));
    assert_int_equal(1, pair.sender->errors);
    assert_int_equal(EINVAL, pair.sender->last_error);
    assert_int_equal(128, pair.sender->send_room);
    model.posts_fail = false;
    assert_true(send_one(&pair, 2));
    expect_one(&pair, 2);
    close_pair(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(open__uses_what_the_device_has),
        MODEL_TEST(open__does_without_the_extended_calls_of_bnxt_re),
        MODEL_TEST(open__does_without_either),
        MODEL_TEST(open__does_without_a_parent_domain),
        MODEL_TEST(open__falls_back_if_extended_queues_are_refused),
        MODEL_TEST(send_one__keeps_the_immediate_of_a_large_qp_number),
        MODEL_TEST(send_one__finds_out_that_all_must_be_signalled),
        MODEL_TEST(send_one__counts_a_refusal_as_a_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
