/* Connections on this host's own verbs ports, iWARP or not. Run it with tests/rig/guest where there
 * are none. */
#include "tests/link/verbs/rc/support.h"

#include <poll.h>

static rdmud_port_t near_port;
static rdmud_port_t far_port;

static bool is_iwarp(void)
{
    return RDMUD_PORT_IWARP == near_port.kind;
}

static pair_t usual_ports(void)
{
    return start_pair(RDMUD_PORT_VERBS, rc_settings(near_port.name), rc_settings(far_port.name));
}

static void check_contract(rdmud_link_settings_t near, rdmud_link_settings_t far)
{
    wire_t wire;
    start_wire(&wire, near, far);
    check_datagrams(&wire);
    check_pinned_datagrams(&wire);
    check_transfers(&wire, 70001);
    check_close_amid_traffic(&wire);
    check_owners(&wire.ports);
    close_pair(&wire.ports);
}

static void contract__by_default(void **state)
{
    (void) state;
    check_contract(rc_settings(near_port.name), rc_settings(far_port.name));
}

static void contract__within_a_port_with_tiny_queues_and_no_srq(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = rc_settings(near_port.name);
    settings.rc_send_depth = settings.rc_receive_depth = 4;
    settings.use_srq = false;
    settings.inline_size = 0;
    check_contract(settings, settings);
}

static void contract__by_writes(void **state)
{
    (void) state;
    rdmud_link_settings_t near = rc_settings(near_port.name);
    rdmud_link_settings_t far = rc_settings(far_port.name);
    near.rc_mode = far.rc_mode = RDMUD_RC_MODE_WRITE;
    near.use_srq = false;
    near.rc_receive_depth = 7;
    far.srq_depth = 64;
    far.mtu = 1500;
    check_contract(near, far);
}

static void contract__between_unlike_eps(void **state)
{
    (void) state;
    rdmud_link_settings_t near = rc_settings(near_port.name);
    rdmud_link_settings_t far = rc_settings(far_port.name);
    near.rc_mode = RDMUD_RC_MODE_WRITE;
    near.mtu = 600;
    near.use_odp = true;
    far.use_srq = false;
    far.rc_receive_depth = 1000;
    check_contract(near, far);
}

static void datagram_link__works_beside_its_connections(void **state)
{
    (void) state;
    wire_t wire;
    start_wire(&wire, rc_settings(near_port.name), rc_settings(far_port.name));
    assert_int_equal(is_iwarp(), RDMUD_FABRIC_UDP == wire.ports.sender->address.fabric);
    assert_int_equal(is_iwarp() ? 0 : 512, described(wire.ports.sender, "srq_depth"));
    check_route_back(&wire.ports);
    close_pair(&wire.ports);
}

static void transfer__is_in_place_when_done(void **state)
{
    (void) state;
    wire_t wire;
    start_wire(&wire, rc_settings(near_port.name), rc_settings(far_port.name));
    check_transfers(&wire, RDMUD_MIN(wire.near.rc->max_transfer, 2U << 20));
    close_pair(&wire.ports);
}

static void pin__gives_keys_for_every_link_of_the_device(void **state)
{
    (void) state;
    pair_t others = usual_ports();
    wire_t wire;
    start_wire(&wire, rc_settings(near_port.name), rc_settings(far_port.name));
    pinned_t local = pin_memory(others.sender->rc, 5000, RDMUD_ACCESS_LOCAL_WRITE, 1);
    pinned_t remote = pin_memory(others.receiver->rc, 5000, RDMUD_ACCESS_REMOTE_READ, 2);
    assert_true(start_transfer(&wire.near, &local, &remote, 0, 5000, false));
    await_count(&wire.near, &wire.far, &wire.near.dones, 1);
    assert_memory_equal(remote.bytes, local.bytes, 5000);
    unpin_memory(&local);
    unpin_memory(&remote);
    close_pair(&others);
    check_datagrams(&wire);
    close_pair(&wire.ports);
}

static void connect__refuses_bad_tokens(void **state)
{
    (void) state;
    pair_t ports = usual_ports();
    check_bad_tokens(&ports);
    close_pair(&ports);
}

static void connect__may_come_late_at_either_ep(void **state)
{
    (void) state;
    pair_t ports = usual_ports();
    for (int late_leads = 0; late_leads < 2; late_leads++) {
        ep_t early;
        ep_t late;
        open_ep(ports.sender, &early);
        open_ep(ports.receiver, &late);
        assert_int_equal(0, connect_ep(&early, &late, !late_leads));
        await_count(&early, &late, &early.ups, late_leads ? 0 : 1);
        for (int i = 0; i < 20; i++) {
            poll(NULL, 0, 1);
            poll_nothing(&late.rc->link);
        }
        assert_false(late.rc->has_events);
        assert_int_equal(0, connect_ep(&late, &early, late_leads));
        await_count(&early, &late, &early.ups, 1);
        await_count(&early, &late, &late.ups, 1);
        check_datagrams(&(wire_t){.near = early, .far = late});
        close_ep(&early);
        close_ep(&late);
    }
    close_pair(&ports);
}

/* Another endpoint takes the place of the one that the token names. */
static void connect__to_a_closed_ep_breaks(void **state)
{
    (void) state;
    pair_t ports = usual_ports();
    ep_t keeper;
    ep_t gone;
    ep_t successor;
    ep_t near;
    open_ep(ports.receiver, &keeper);
    open_ep(ports.receiver, &gone);
    close_ep(&gone);
    open_ep(ports.receiver, &successor);
    open_ep(ports.sender, &near);
    assert_int_equal(0, connect_ep(&near, &gone, true));
    pair_t pair = one_way(&near, &successor);
    (void) offer_one(&pair, 0, 8);
    await_count(&near, &successor, &near.breaks, 1);
    assert_int_equal(0, successor.ups + successor.breaks);
    close_pair(&ports);
}

static void transfer__without_the_right_breaks(void **state)
{
    (void) state;
    pair_t ports = usual_ports();
    check_bad_key(&ports);
    close_pair(&ports);
}

static void send__finds_a_failed_ep(void **state)
{
    (void) state;
    pair_t ports = usual_ports();
    check_forced_error(&ports);
    close_pair(&ports);
}

/* Each port is served only when its descriptor shows something. */
static void sleep_until(wire_t *wire, struct pollfd *sleepers, const int *count)
{
    rdmud_rc_t *ports[] = {wire->near.rc, wire->far.rc};
    for (take_events(ports[0]), take_events(ports[1]); 0 == *count;) {
        assert_true(poll(sleepers, 2, LINK_WAIT_SECONDS * 1000) > 0);
        for (int i = 0; i < 2; i++) {
            if (0 != sleepers[i].revents) {
                assert_int_equal(sleepers[i].fd, ports[i]->link.ops->arm(&ports[i]->link));
                poll_nothing(&ports[i]->link);
                take_events(ports[i]);
            }
        }
    }
}

static void arm__holds_from_before_the_first_open(void **state)
{
    (void) state;
    wire_t wire = {.ports = usual_ports()};
    rdmud_link_t *near = &wire.ports.sender->rc->link;
    rdmud_link_t *far = &wire.ports.receiver->rc->link;
    struct pollfd sleepers[] = {{near->ops->arm(near), POLLIN, 0}, {far->ops->arm(far), POLLIN, 0}};
    for (int round = 0; round < 2; round++) {
        assert_int_equal(0, poll(sleepers, 2, 0));
        open_ep(wire.ports.sender, &wire.near);
        open_ep(wire.ports.receiver, &wire.far);
        assert_int_equal(0, connect_ep(&wire.near, &wire.far, true));
        assert_int_equal(0, connect_ep(&wire.far, &wire.near, false));
        sleep_until(&wire, sleepers, &wire.near.ups);
        sleep_until(&wire, sleepers, &wire.far.ups);
        pinned_t local = pin_memory(wire.near.rc, 8, RDMUD_ACCESS_LOCAL_WRITE, 1);
        pinned_t remote = pin_memory(wire.far.rc, 8, RDMUD_ACCESS_REMOTE_READ, 2);
        assert_true(start_transfer(&wire.near, &local, &remote, 0, 8, false));
        sleep_until(&wire, sleepers, &wire.near.dones);
        unpin_memory(&local);
        unpin_memory(&remote);
        pair_t pair = one_way(&wire.near, &wire.far);
        check_arm(&pair);
        close_ep(&wire.near);
        close_ep(&wire.far);
    }
    close_pair(&wire.ports);
}

static void open__fits_a_low_memlock_limit(void **state)
{
    (void) state;
    limit_memlock(1 << 20, 1 << 20);
    wire_t wire;
    start_wire(&wire, rc_settings(near_port.name), rc_settings(far_port.name));
    assert_in_range(wire.near.rc->window, 1, 16);
    assert_int_equal(wire.ports.sender->address.mtu, wire.near.rc->max_message);
    check_datagrams(&wire);
    static uint8_t too_much[2 << 20];
    rdmud_pin_t pin;
    assert_int_equal(ENOMEM, wire.near.rc->link.ops->pin(&wire.near.rc->link, too_much,
                                                         sizeof(too_much), 0, &pin));
    close_pair(&wire.ports);
}

int main(void)
{
    if (!find_verbs_ports(&near_port, &far_port)) {
        return EXIT_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contract__by_default),
        cmocka_unit_test(contract__within_a_port_with_tiny_queues_and_no_srq),
        cmocka_unit_test(contract__by_writes),
        cmocka_unit_test(contract__between_unlike_eps),
        cmocka_unit_test(datagram_link__works_beside_its_connections),
        cmocka_unit_test(transfer__is_in_place_when_done),
        cmocka_unit_test(pin__gives_keys_for_every_link_of_the_device),
        cmocka_unit_test(connect__refuses_bad_tokens),
        cmocka_unit_test(connect__may_come_late_at_either_ep),
        cmocka_unit_test(connect__to_a_closed_ep_breaks),
        cmocka_unit_test(transfer__without_the_right_breaks),
        cmocka_unit_test(send__finds_a_failed_ep),
        cmocka_unit_test(arm__holds_from_before_the_first_open),
        cmocka_unit_test(open__fits_a_low_memlock_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
