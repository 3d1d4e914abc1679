/* Asynchronous events on a model of hardware. Both links of a pair are on its one device, so
 * whichever is tended first reads the events for both. */
#include "tests/link/verbs/rc/support.h"

#include "link/verbs/device.h"
#include "tests/link/model/verbs.h"

#include <unistd.h>

enum {
    OUR_PORT = 2,
    OTHER_PORT = 1,
};

static void tend(const pair_t *pair)
{
    pair->sender->ops->tend(pair->sender);
    pair->receiver->ops->tend(pair->receiver);
}

static pair_t roce_pair(void)
{
    model.port.link_layer = IBV_LINK_LAYER_ETHERNET;
    model.port.lid = 0;
    model.port.lmc = 0;
    model.gid_index = 1;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.rc_max = 3;
    pair_t pair = start_pair(RDMUD_PORT_VERBS, settings, settings);
    tend(&pair);
    return pair;
}

static void move_gid(int index)
{
    model.gid_index = index;
    model_raise(IBV_EVENT_GID_CHANGE, OUR_PORT);
}

static void assert_loses(pair_t *pair)
{
    assert_int_equal(1, offer_one(pair, 0, 8));
    poll_nothing(pair->sender);
    poll_nothing(pair->receiver);
}

static void tend__follows_the_gid_to_another_index(void **state)
{
    (void) state;
    pair_t pair = roce_pair();
    check_route_back(&pair);
    move_gid(-1);
    tend(&pair);
    assert_int_equal(EADDRNOTAVAIL, pair.sender->last_error);
    assert_int_equal(EADDRNOTAVAIL, pair.receiver->last_error);
    move_gid(3);
    assert_loses(&pair);
    tend(&pair);
    assert_int_equal(3, described(pair.sender, "gid_index"));
    assert_int_equal(3, described(pair.receiver, "gid_index"));
    assert_int_equal(0, pair.sender->last_error);
    check_route_back(&pair);
    check_mixed_batches(&pair);
    close_pair(&pair);
}

/* The model fails the case if a handle goes before a send that names it. */
static void tend__keeps_an_old_handle_until_its_sends_are_done(void **state)
{
    (void) state;
    pair_t pair = roce_pair();
    model.stalled = true;
    for (int index = 2; index <= 3; index++) {
        assert_int_equal(1, offer_one(&pair, 0, 8));
        move_gid(index);
        tend(&pair);
    }
    assert_int_equal(0, model.ahs_destroyed);
    model.stalled = false;
    transfer(&pair, equal_lengths(8), RDMUD_MAX_BATCH, 1);
    poll_nothing(pair.sender);
    tend(&pair);
    assert_int_equal(2, model.ahs_destroyed);
    close_pair(&pair);
}

static void send__renews_the_handle_that_it_needs_despite_failures(void **state)
{
    (void) state;
    pair_t pair = roce_pair();
    rdmud_address_t address = pair.receiver->address;
    for (int i = 1; i < 100; i++) {
        rdmud_route_t route;
        address.host[8] = (uint8_t) i;
        assert_int_equal(0, pair.sender->ops->route_to(pair.sender, &address, &route));
    }
    move_gid(3);
    tend(&pair);
    assert_int_equal(100, model.ahs_destroyed);
    model.ah_failures = 4;
    assert_loses(&pair);
    assert_int_equal(ETIMEDOUT, pair.sender->last_error);
    assert_int_equal(1, pair.sender->errors);
    pair.sender->errors = 0;
    check_mixed_batches(&pair);
    assert_int_equal(101, model.ahs_made);
    close_pair(&pair);
}

static void tend__ignores_other_ports_and_other_addresses(void **state)
{
    (void) state;
    pair_t pair = roce_pair();
    model.port_queries = model.ahs_made = 0;
    model_raise(IBV_EVENT_PORT_ERR, OTHER_PORT);
    model_raise(IBV_EVENT_GID_CHANGE, OTHER_PORT);
    model_raise(IBV_EVENT_CLIENT_REREGISTER, OUR_PORT);
    tend(&pair);
    assert_int_equal(0, model.port_queries);
    model_raise(IBV_EVENT_GID_CHANGE, OUR_PORT);
    tend(&pair);
    assert_int_equal(2, model.port_queries);
    assert_int_equal(0, model.ahs_made);
    assert_int_equal(0, pair.sender->last_error);
    check_mixed_batches(&pair);
    close_pair(&pair);
}

static void tend__tells_of_a_port_while_it_is_down(void **state)
{
    (void) state;
    pair_t pair = roce_pair();
    ep_t ep = {.rc = pair.sender->rc};
    model.port.state = IBV_PORT_DOWN;
    model_raise(IBV_EVENT_PORT_ERR, OUR_PORT);
    assert_loses(&pair);
    tend(&pair);
    assert_int_equal(ENETDOWN, pair.sender->last_error);
    assert_int_equal(ENETDOWN, pair.receiver->last_error);
    assert_int_equal(ENETDOWN, ep.rc->ops->open(ep.rc, &ep, &ep.route, &ep.token));
    model.port_queries = model.pkey_queries = 0;
    const int64_t began = rdmud_milliseconds_now();
    for (int i = 0; i < 30; i++) {
        usleep(10000);
        tend(&pair);
    }
    assert_in_range(model.port_queries, 2, 2 * (1 + (rdmud_milliseconds_now() - began) / 250));
    assert_int_equal(0, model.pkey_queries);
    model.port.state = IBV_PORT_ACTIVE; /* with no event */
    usleep(260000);
    tend(&pair);
    assert_int_equal(0, pair.sender->last_error);
    open_ep(pair.sender, &ep);
    check_mixed_batches(&pair);
    close_pair(&pair);
}

static void tend__follows_the_pkey_and_tells_of_a_new_lid(void **state)
{
    (void) state;
    pair_t pair = start_pair(RDMUD_PORT_VERBS, default_settings(NULL), default_settings(NULL));
    model.pkeys[3] = model.pkeys[1];
    model.pkeys[1] = 0x8099;
    model_raise(IBV_EVENT_PKEY_CHANGE, OUR_PORT);
    tend(&pair);
    assert_int_equal(3, model.pkey_index);
    check_mixed_batches(&pair);
    model.port.lid = 40;
    model_raise(IBV_EVENT_LID_CHANGE, OUR_PORT);
    tend(&pair);
    assert_int_equal(EADDRNOTAVAIL, pair.sender->last_error);
    close_pair(&pair);
}

static void tend__revives_the_queue_pair_that_failed(void **state)
{
    (void) state;
    pair_t pair = roce_pair();
    model_fail_silently(pair.receiver->address.port);
    assert_loses(&pair);
    model.receive_posts = 0;
    tend(&pair);
    assert_int_equal(1, model.receive_posts);
    check_route_back(&pair);
    close_pair(&pair);
}

static void tend__breaks_only_the_ep_that_failed(void **state)
{
    (void) state;
    wire_t wire = {.ports = roce_pair()};
    ep_t near;
    ep_t far;
    connect_eps(&wire.ports, &wire.near, &wire.far);
    connect_eps(&wire.ports, &near, &far);
    model_fail_silently(inside(&far)->qp->qp_num);
    tend(&wire.ports);
    take_events(near.rc);
    take_events(far.rc);
    assert_int_equal(1, far.breaks);
    assert_int_equal(0, near.breaks + wire.near.breaks + wire.far.breaks);
    check_datagrams(&wire);
    close_pair(&wire.ports);
}

static void tend__breaks_every_ep_when_what_they_share_fails(void **state)
{
    (void) state;
    static const enum ibv_event_type faults[] = {IBV_EVENT_CQ_ERR, IBV_EVENT_SRQ_ERR,
                                                 IBV_EVENT_DEVICE_FATAL};
    wire_t wire = {.ports = roce_pair()};
    for (int i = 0; i < COUNT_OF(faults); i++) {
        connect_eps(&wire.ports, &wire.near, &wire.far);
        tend(&wire.ports);
        check_datagrams(&wire);
        model_raise(faults[i], 0);
        tend(&wire.ports);
        await_count(&wire.near, &wire.far, &wire.near.breaks, 1);
        await_count(&wire.near, &wire.far, &wire.far.breaks, 1);
        close_ep(&wire.near);
        close_ep(&wire.far);
    }
    assert_int_equal(ENODEV, wire.ports.sender->last_error);
    close_pair(&wire.ports);
}

static void routes_and_connections__find_a_gid_that_moved_while_idle(void **state)
{
    (void) state;
    wire_t wire = {.ports = roce_pair()};
    rdmud_link_t *idle = wire.ports.receiver;
    pair_t reverse = {.sender = idle, .receiver = wire.ports.sender};
    move_gid(3);
    assert_int_equal(0, idle->ops->route_to(idle, &reverse.receiver->address, &reverse.route));
    check_mixed_batches(&reverse);
    connect_eps(&wire.ports, &wire.near, &wire.far);
    check_datagrams(&wire);
    close_pair(&wire.ports);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(tend__follows_the_gid_to_another_index),
        MODEL_TEST(tend__keeps_an_old_handle_until_its_sends_are_done),
        MODEL_TEST(send__renews_the_handle_that_it_needs_despite_failures),
        MODEL_TEST(tend__ignores_other_ports_and_other_addresses),
        MODEL_TEST(tend__tells_of_a_port_while_it_is_down),
        MODEL_TEST(tend__follows_the_pkey_and_tells_of_a_new_lid),
        MODEL_TEST(tend__revives_the_queue_pair_that_failed),
        MODEL_TEST(tend__breaks_only_the_ep_that_failed),
        MODEL_TEST(tend__breaks_every_ep_when_what_they_share_fails),
        MODEL_TEST(routes_and_connections__find_a_gid_that_moved_while_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
