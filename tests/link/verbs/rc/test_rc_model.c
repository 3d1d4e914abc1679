/* Connections on a model of hardware. Every case also checks that nothing is left behind. */
#include "tests/link/verbs/rc/support.h"

#include "tests/link/model/verbs.h"

#include <poll.h>

static pair_t model_ports(rdmud_link_settings_t settings)
{
    return start_pair(RDMUD_PORT_VERBS, settings, settings);
}

static void check_contract(rdmud_link_settings_t near, rdmud_link_settings_t far)
{
    wire_t wire;
    start_wire(&wire, near, far);
    check_datagrams(&wire);
    check_pinned_datagrams(&wire);
    check_transfers(&wire, 5000);
    check_close_amid_traffic(&wire);
    check_owners(&wire.ports);
    check_bad_tokens(&wire.ports);
    check_bad_key(&wire.ports);
    check_forced_error(&wire.ports);
    check_datagrams(&wire);
    close_pair(&wire.ports);
}

/* A link whose first open fails is left as it was, and works once the fault has passed. */
static void assert_open_fails(rdmud_link_t *link, int error)
{
    ep_t ep = {.rc = link->rc};
    int objects = model.live_objects;
    uint32_t window = link->rc->window;
    assert_int_equal(error, ep.rc->ops->open(ep.rc, &ep, &ep.route, &ep.token));
    assert_int_equal(objects, model.live_objects);
    assert_int_equal(window, link->rc->window);
    assert_false(link->rc->has_events);
}

static void assert_connects(const pair_t *ports)
{
    wire_t wire;
    connect_eps(ports, &wire.near, &wire.far);
    check_datagrams(&wire);
    close_ep(&wire.near);
    close_ep(&wire.far);
}

/* Only a sender to an SRQ ever finds no receive; all others are held to credits. */
static void contract__for_every_pair_of_settings(void **state)
{
    (void) state;
    for (int bits = 0; bits < 16; bits++) {
        rdmud_link_settings_t near = rc_settings(NULL);
        near.mtu = 512;
        near.srq_depth = 40;
        rdmud_link_settings_t far = near;
        near.use_srq = 0 != (bits & 1);
        far.use_srq = 0 != (bits & 2);
        near.rc_mode = 0 != (bits & 4) ? RDMUD_RC_MODE_WRITE : RDMUD_RC_MODE_AUTO;
        far.rc_mode = 0 != (bits & 8) ? RDMUD_RC_MODE_WRITE : RDMUD_RC_MODE_SEND;
        far.rc_receive_depth = 9;
        near.srq_depth = 64; /* so that a batch always finds receives */
        model.waits_for_receives = model.writes_with_immediate = 0;
        model.erases_completions = 0 != bits % 3;
        model.max_segments = 0 == bits % 5 ? 1 : 2;
        model.has_extended_qps = model.has_thread_domains = bits % 7 < 4;
        model.extended_posts = 0;
        check_contract(near, far);
        assert_int_equal(model.has_extended_qps && bits < 12, 0 != model.extended_posts);
        assert_int_equal(bits >= 12, 0 != model.writes_with_immediate);
        assert_int_equal(far.use_srq && bits < 8, 0 != model.waits_for_receives);
    }
}

static void contract__at_every_small_depth(void **state)
{
    (void) state;
    for (int depth = 1; depth <= 9; depth++) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.mtu = 300;
        settings.rc_send_depth = depth;
        settings.rc_receive_depth = settings.srq_depth = 10 - depth;
        settings.use_srq = 0 == depth % 2;
        settings.rc_mode = 0 == depth % 3 ? RDMUD_RC_MODE_WRITE : RDMUD_RC_MODE_SEND;
        model.max_segments = 2;
        wire_t wire;
        start_wire(&wire, settings, settings);
        check_datagrams(&wire);
        check_pinned_datagrams(&wire);
        check_overrun(&wire);
        close_pair(&wire.ports);
    }
}

static void contract__by_grh_and_path_bits_with_unequal_mtus(void **state)
{
    (void) state;
    model.port.flags = IBV_QPF_GRH_REQUIRED;
    model.max_inline = 0;
    model.max_reads = 1;
    rdmud_link_settings_t near = rc_settings(NULL);
    near.source_path_bits = 3;
    near.mtu = 1500;
    check_contract(near, rc_settings(NULL));
    assert_int_equal(IBV_MTU_1024, model.last_path_mtu);
    assert_int_equal(1, model.pkey_index);
}

static void write__aside_is_confirmed_by_a_read(void **state)
{
    (void) state;
    wire_t wire;
    start_wire(&wire, rc_settings(NULL), rc_settings(NULL));
    pinned_t local = pin_memory(wire.near.rc, 5000, 0, 1);
    pinned_t remote = pin_memory(wire.far.rc, 5000, RDMUD_ACCESS_REMOTE_WRITE, 2);
    for (int is_aside = 0; is_aside < 2; is_aside++) {
        wire.near.writes_aside = is_aside;
        assert_true(start_transfer(&wire.near, &local, &remote, 0, 5000, true));
        await_count(&wire.near, &wire.far, &wire.near.dones, 1 + is_aside);
        assert_int_equal(is_aside, model.read_bytes);
    }
    unpin_memory(&local);
    unpin_memory(&remote);
    close_pair(&wire.ports);
}

/* The model ends the test if a QP is destroyed while it holds a buffer of the SRQ. */
static void close__waits_for_a_receive_that_is_under_way(void **state)
{
    (void) state;
    model.flushes_late = model.erases_completions = true;
    check_contract(rc_settings(NULL), rc_settings(NULL));
    assert_true(model.late_flushes > 0);
}

static void close__does_without_the_event_that_ends_a_flush(void **state)
{
    (void) state;
    model.omits_last_receive = true;
    wire_t wire;
    start_wire(&wire, rc_settings(NULL), rc_settings(NULL));
    check_close_amid_traffic(&wire);
    assert_true(rdmud_rc_port_of(&wire.far.rc->link)->device.adapter->omitted_flushes > 0);
    close_pair(&wire.ports);
}

static void start__gives_no_rc_where_there_can_be_none(void **state)
{
    (void) state;
    for (int reason = 0; reason < 4; reason++) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.rc_max = 0 == reason ? 0 : 3;
        model.transport = 1 == reason ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB;
        model.max_reads = 2 == reason ? 0 : 4;
        model.max_completions = 3 == reason ? 16 : 1024;
        rdmud_link_t *link = start_link(RDMUD_PORT_VERBS, &settings);
        assert_null(link->rc);
        link->ops->close(link);
    }
}

static void open__alone_costs_anything_until_the_last_close(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = rc_settings(NULL);
    settings.rc_max = 0;
    pair_t ports = model_ports(settings);
    int objects = model.live_objects;
    size_t pinned = model.pinned;
    close_pair(&ports);
    ports = model_ports(rc_settings(NULL));
    rdmud_link_t *link = &ports.sender->rc->link;
    for (int round = 0; round < 2; round++) {
        struct pollfd sleeper = {.fd = link->ops->arm(link), .events = POLLIN};
        assert_int_equal(0, poll(&sleeper, 1, 5));
        poll_nothing(link);
        assert_int_equal(objects, model.live_objects);
        assert_int_equal(pinned, model.pinned);
        assert_connects(&ports);
    }
    close_pair(&ports);
}

static void open__does_without_an_srq(void **state)
{
    (void) state;
    for (int is_listed = 0; is_listed < 2; is_listed++) {
        model.max_srq_requests = is_listed ? 256 : 0;
        model.srq_error = EOPNOTSUPP;
        pair_t ports = model_ports(rc_settings(NULL));
        assert_connects(&ports);
        assert_int_equal(0, described(ports.sender, "srq_depth"));
        assert_int_equal(0, model.waits_for_receives);
        close_pair(&ports);
    }
}

static void open__reports_each_failure_and_recovers(void **state)
{
    (void) state;
    for (int use_srq = 0; use_srq < 2; use_srq++) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.use_srq = use_srq;
        pair_t ports = model_ports(settings);
        model.rc_error = EPERM;
        assert_open_fails(ports.sender, EPERM);
        model.rc_error = 0;
        model.modify_fails = true;
        assert_open_fails(ports.sender, EIO);
        model.modify_fails = false;
        model.receive_posts_fail = true;
        assert_open_fails(ports.sender, EIO);
        model.receive_posts_fail = false;
        model.memlock = model.pinned;
        assert_open_fails(ports.sender, ENOMEM);
        model.memlock = SIZE_MAX;
        assert_connects(&ports);
        ep_t eps[3];
        for (int i = 0; i < COUNT_OF(eps); i++) {
            open_ep(ports.sender, &eps[i]);
        }
        assert_open_fails(ports.sender, ENOSPC);
        close_pair(&ports);
    }
}

/* Whatever memory is left, an endpoint that can be had at the least depths is had. */
static void open__shrinks_to_the_memory_that_is_left(void **state)
{
    (void) state;
    for (size_t left = 128 << 10; left < 4 << 20; left += 104 << 10) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.use_srq = 0 != left % (16 << 10);
        wire_t wire = {.ports = model_ports(settings)};
        model.memlock = model.pinned + left;
        open_ep(wire.ports.sender, &wire.near);
        model.memlock = SIZE_MAX;
        open_ep(wire.ports.receiver, &wire.far);
        assert_int_equal(0, connect_ep(&wire.near, &wire.far, true));
        assert_int_equal(0, connect_ep(&wire.far, &wire.near, false));
        check_transfers(&wire, 100);
        check_overrun(&wire);
        close_pair(&wire.ports);
    }
}

static void connect__reports_a_refusal(void **state)
{
    (void) state;
    wire_t wire = {.ports = model_ports(rc_settings(NULL))};
    open_ep(wire.ports.sender, &wire.near);
    open_ep(wire.ports.receiver, &wire.far);
    model.modify_fails = true;
    assert_int_equal(EIO, connect_ep(&wire.near, &wire.far, true));
    assert_false(wire.near.rc->has_events);
    close_pair(&wire.ports);
}

/* The model fails the case if the CQ overruns. */
static void poll__has_room_for_every_request_to_fail_at_once(void **state)
{
    (void) state;
    for (model.max_completions = 80; model.max_completions < 600; model.max_completions += 47) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.use_srq = false;
        pair_t ports = model_ports(settings);
        ep_t near[3];
        ep_t far[3];
        int count = (int) described(ports.sender, "rc_max");
        pinned_t memory = pin_memory(ports.sender->rc, 8, 0, 1);
        for (int i = 0; i < count; i++) {
            connect_eps(&ports, &near[i], &far[i]);
        }
        for (int i = 0; i < count; i++) {
            pair_t pair = one_way(&near[i], &far[i]);
            while (1 == offer_one(&pair, 0, 8)
                   || start_transfer(&near[i], &memory, &memory, 0, 8, true)) {
            }
            fail_ep(&near[i]);
        }
        for (int i = 0; i < count; i++) {
            await_count(&near[i], &far[i], &near[i].breaks, 1);
            assert_int_equal(0, near[i].dones);
        }
        unpin_memory(&memory);
        close_pair(&ports);
    }
}

static void poll__a_bad_receive_breaks_only_its_own_ep(void **state)
{
    (void) state;
    for (int fault = 0; fault < 4; fault++) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.use_srq = 0 != fault;
        settings.rc_mode = fault < 2 ? RDMUD_RC_MODE_SEND : RDMUD_RC_MODE_WRITE;
        wire_t wire;
        ep_t near;
        ep_t far;
        start_wire(&wire, settings, settings);
        connect_eps(&wire.ports, &near, &far);
        pair_t pair = one_way(&near, &far);
        model.receive_failures = fault < 2;
        model.immediate_noise = htobe32(2 == fault ? 1 : 1 << 20); /* another buffer, or none */
        assert_int_equal(1, offer_one(&pair, 0, 8));
        await_count(&near, &far, &far.breaks, 1);
        model.immediate_noise = 0;
        check_datagrams(&wire);
        check_overrun(&wire);
        close_pair(&wire.ports);
    }
}

static void post__a_refusal_breaks_the_ep(void **state)
{
    (void) state;
    for (int use_srq = 0; use_srq < 2; use_srq++) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.use_srq = use_srq;
        settings.srq_depth = settings.rc_receive_depth = 1;
        wire_t wire;
        start_wire(&wire, settings, settings);
        pair_t pair = one_way(&wire.near, &wire.far);
        assert_int_equal(1, offer_one(&pair, 0, 8));
        model.receive_posts_fail = true;
        expect(pair.receiver, 0, equal_lengths(8), 1);
        await_count(&wire.near, &wire.far, &wire.far.breaks, 1);
        pinned_t memory = pin_memory(wire.near.rc, 8, 0, 1);
        model.posts_fail = true;
        assert_false(start_transfer(&wire.near, &memory, &memory, 0, 8, true));
        await_count(&wire.near, &wire.far, &wire.near.breaks, 1);
        model.posts_fail = model.receive_posts_fail = false;
        unpin_memory(&memory);
        close_pair(&wire.ports);
    }
}

static void send__pays_once_per_batch_and_takes_a_whole_window(void **state)
{
    (void) state;
    for (int use_srq = 0; use_srq < 2; use_srq++) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.use_srq = use_srq;
        wire_t wire;
        start_wire(&wire, settings, settings);
        pair_t pair = one_way(&wire.near, &wire.far);
        int batch = (int) pair.sender->batch;
        int window = (int) wire.near.rc->window;
        assert_int_equal(batch, offer(pair.sender, &pair.route, 0, equal_lengths(200), batch, 2));
        assert_int_equal(1, pair.sender->posts);
        for (int i = batch; i < window; i++) {
            assert_int_equal(1, offer_one(&pair, i, 200));
        }
        model.send_completions = model.receive_posts = 0;
        expect(pair.receiver, 0, equal_lengths(200), window);
        assert_in_range(model.send_completions + model.receive_posts, 1, window / 4);
        for (int i = 0; i < 300; i++) {
            poll_nothing(pair.receiver);
            poll_nothing(pair.sender);
            assert_int_equal(1, offer_one(&pair, 0, 8));
            expect(pair.receiver, 0, equal_lengths(8), 1);
        }
        close_pair(&wire.ports);
    }
}

static void send__gathers_a_pinned_piece_if_the_device_can(void **state)
{
    (void) state;
    for (int way = 0; way < 3; way++) {
        model.max_segments = 0 == way ? 1 : 2;
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.rc_mode = 2 == way ? RDMUD_RC_MODE_WRITE : RDMUD_RC_MODE_SEND;
        wire_t wire;
        start_wire(&wire, settings, settings);
        pair_t pair = one_way(&wire.near, &wire.far);
        source_t memory = pin_for_gathers(pair.sender);
        model.gathered_bytes = model.send_completions = 0;
        assert_int_equal(10, offer_pinned(&pair, &memory, 10, 16128, 16000, 2));
        assert_int_equal(1, pair.sender->posts);
        poll_nothing(pair.sender);
        assert_int_equal(0 == way ? 10 : 0, model.send_completions);
        assert_int_equal(0 == way ? 0 : 10 * 16000, model.gathered_bytes);
        expect(pair.receiver, 0, equal_lengths(16128), 10);
        unpin_and_free(&memory);
        close_pair(&wire.ports);
    }
}

static int fill_with_copies(const wire_t *wire)
{
    pair_t pair = one_way(&wire->near, &wire->far);
    return offer(pair.sender, &pair.route, 0, equal_lengths(1000), RDMUD_BEST_CHAIN, 1);
}

/* Each connection has one long buffer, and the port has 16. */
static void send__shares_long_buffers_and_leaves_one_to_each(void **state)
{
    (void) state;
    static const int shares[] = {9, 5, 3, 2, 2, 1};
    rdmud_link_settings_t settings = rc_settings(NULL);
    settings.rc_max = COUNT_OF(shares);
    settings.rc_send_depth = 32;
    model.erases_completions = true;
    pair_t ports = model_ports(settings);
    wire_t wires[COUNT_OF(shares)];
    for (int i = 0; i < COUNT_OF(wires); i++) {
        connect_eps(&ports, &wires[i].near, &wires[i].far);
    }
    rdmud_link_t *sender = &ports.sender->rc->link;
    for (int i = 0; i < COUNT_OF(wires); i++) {
        assert_int_equal(shares[0], fill_with_copies(&wires[i]));
        expect(&ports.receiver->rc->link, 0, equal_lengths(1000), shares[0]);
        poll_nothing(sender);
    }
    model.stalled = true;
    for (int i = 0; i < COUNT_OF(wires); i++) {
        assert_int_equal(shares[i], fill_with_copies(&wires[i]));
        assert_int_equal(0, fill_with_copies(&wires[i]));
    }
    assert_int_equal(0, sender->errors);
    for (int i = 0; i < COUNT_OF(wires); i++) {
        close_ep(&wires[i].near);
        open_ep(ports.sender, &wires[i].near);
    }
    close_ep(&wires[0].far);
    close_ep(&wires[0].near);
    connect_eps(&ports, &wires[0].near, &wires[0].far);
    assert_int_equal(shares[0], fill_with_copies(&wires[0]));
    model.stalled = false;
    close_pair(&ports);
}

/* The settings are the parameters' defaults. So many QP numbers also collide in their table. */
static void open__sixty_four_pin_under_nine_mebibytes(void **state)
{
    (void) state;
    static wire_t wires[64];
    model.max_completions = 32767;
    model.max_requests = model.max_srq_requests = 1024;
    model.port.active_mtu = IBV_MTU_4096;
    for (int way = 0; way < 4; way++) {
        rdmud_link_settings_t settings = rc_settings(NULL);
        settings.rc_max = COUNT_OF(wires);
        settings.rc_send_depth = 64;
        settings.rc_receive_depth = 24;
        settings.srq_depth = 256;
        settings.use_srq = 1 != way;
        settings.rc_mode = 2 == way ? RDMUD_RC_MODE_WRITE : RDMUD_RC_MODE_AUTO;
        model.srq_error = 3 == way ? EOPNOTSUPP : 0;
        pair_t ports = model_ports(settings);
        size_t before = model.pinned;
        for (int i = 0; i < COUNT_OF(wires); i++) {
            connect_eps(&ports, &wires[i].near, &wires[i].far);
        }
        rdmud_rc_t *rc = ports.receiver->rc;
        print_message("each port pins %zu bytes\n", (model.pinned - before) / 2);
        assert_in_range((model.pinned - before) / 2, 1 << 20, 9 << 20);
        assert_int_equal(0 == way % 3 ? 16128 : 4096, rc->max_message);
        assert_int_equal(64, rc->transfer_depth);
        /* 200 Gb/s fills this many bytes in a round trip of 2 us. */
        assert_true(rc->link.receive_room * rc->max_message >= 50000);
        for (int i = 0; i < COUNT_OF(wires); i++) {
            pair_t pair = one_way(&wires[i].near, &wires[i].far);
            assert_int_equal(1, offer_one(&pair, i, 8));
            rdmud_arrival_t *arrival = borrow(&rc->link);
            assert_ptr_equal(&wires[i].far, arrival->owner);
            rc->link.ops->release(&rc->link, arrival);
        }
        close_pair(&ports);
    }
}

/* The last credit is not one of those that are signalled in turn. */
static void arm__wakes_a_sender_that_is_out_of_credits(void **state)
{
    (void) state;
    model.has_channels = true;
    rdmud_link_settings_t settings = rc_settings(NULL);
    settings.use_srq = false;
    settings.rc_receive_depth = 5;
    wire_t wire;
    start_wire(&wire, settings, settings);
    pair_t pair = one_way(&wire.near, &wire.far);
    rdmud_link_t *link = pair.sender;
    struct pollfd sleeper = {.fd = link->ops->arm(link), .events = POLLIN};
    int sent = 0;
    while (link->ops->send_one(link, &pair.route, &(uint8_t){(uint8_t) (sent * 37)}, 1)) {
        sent++;
    }
    assert_int_equal(5, sent);
    poll_nothing(link);
    assert_int_equal(1, poll(&sleeper, 1, 0));
    assert_int_equal(sleeper.fd, link->ops->arm(link));
    expect(pair.receiver, 0, equal_lengths(1), sent);
    poll_nothing(pair.receiver);
    assert_int_equal(1, poll(&sleeper, 1, LINK_WAIT_SECONDS * 1000));
    assert_int_equal(sleeper.fd, link->ops->arm(link));
    assert_int_equal(0, poll(&sleeper, 1, 5));
    assert_int_equal(1, offer_one(&pair, 0, 8));
    close_pair(&wire.ports);
}

static void send__an_oversized_datagram_is_lost(void **state)
{
    (void) state;
    rdmud_link_settings_t far = rc_settings(NULL);
    far.use_srq = false;
    far.rc_max = 20;
    wire_t wire;
    start_wire(&wire, rc_settings(NULL), far);
    pair_t pair = one_way(&wire.near, &wire.far);
    uint32_t longest = wire.far.rc->max_message;
    assert_in_range(longest, pair.sender->address.mtu + 1, wire.near.rc->max_message - 1);
    assert_int_equal(1, offer_one(&pair, 0, longest + 1));
    assert_int_equal(EMSGSIZE, pair.sender->last_error);
    transfer(&pair, equal_lengths(longest), 5, 1);
    close_pair(&wire.ports);
}

static unsigned rights_given(rdmud_link_settings_t settings, unsigned access)
{
    rdmud_link_t *link = start_link(RDMUD_PORT_VERBS, &settings);
    assert_int_equal(model.port.max_msg_sz, link->rc->max_transfer);
    pinned_t memory = pin_memory(link->rc, 100, access, 1);
    unpin_memory(&memory);
    link->ops->close(link);
    return model.last_rights;
}

static void pin__asks_for_no_more_than_is_needed(void **state)
{
    (void) state;
    static const unsigned cases[][2] = {
        {0, 0},
        {RDMUD_ACCESS_LOCAL_WRITE, IBV_ACCESS_LOCAL_WRITE},
        {RDMUD_ACCESS_REMOTE_READ, IBV_ACCESS_REMOTE_READ},
        {RDMUD_ACCESS_REMOTE_WRITE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE},
        {RDMUD_ACCESS_REMOTE_ATOMIC, 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(cases[i][1], rights_given(rc_settings(NULL), cases[i][0]));
    }
}

static void pin__pages_on_demand_only_if_asked_and_offered(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = rc_settings(NULL);
    settings.use_odp = true;
    assert_int_equal(0, rights_given(settings, 0));
    model.odp_operations = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE;
    assert_int_equal(0, rights_given(settings, 0));
    model.odp_operations |= IBV_ODP_SUPPORT_READ;
    assert_int_equal(IBV_ACCESS_ON_DEMAND, rights_given(settings, 0));
    assert_int_equal(0, rights_given(rc_settings(NULL), 0));
}

static void arm__wakes_by_timer_without_completion_events(void **state)
{
    (void) state;
    pair_t ports = model_ports(rc_settings(NULL));
    rdmud_link_t *link = &ports.sender->rc->link;
    struct pollfd sleeper = {.fd = link->ops->arm(link), .events = POLLIN};
    ep_t ep;
    open_ep(ports.sender, &ep);
    assert_int_equal(1, poll(&sleeper, 1, LINK_WAIT_SECONDS * 1000));
    close_pair(&ports);
}

static void arm__refused_by_the_device_leaves_no_sleeper_waiting(void **state)
{
    (void) state;
    model.has_channels = true;
    pair_t ports = model_ports(rc_settings(NULL));
    rdmud_link_t *link = &ports.sender->rc->link;
    model.arming_fails = true;
    assert_open_fails(ports.sender, EIO);
    model.arming_fails = false;
    ep_t ep;
    open_ep(ports.sender, &ep);
    assert_true(link->ops->arm(link) >= 0);
    model.arming_fails = true;
    assert_int_equal(-1, link->ops->arm(link));
    close_pair(&ports);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(contract__for_every_pair_of_settings),
        MODEL_TEST(contract__at_every_small_depth),
        MODEL_TEST(contract__by_grh_and_path_bits_with_unequal_mtus),
        MODEL_TEST(write__aside_is_confirmed_by_a_read),
        MODEL_TEST(close__waits_for_a_receive_that_is_under_way),
        MODEL_TEST(close__does_without_the_event_that_ends_a_flush),
        MODEL_TEST(start__gives_no_rc_where_there_can_be_none),
        MODEL_TEST(open__alone_costs_anything_until_the_last_close),
        MODEL_TEST(open__does_without_an_srq),
        MODEL_TEST(open__reports_each_failure_and_recovers),
        MODEL_TEST(open__shrinks_to_the_memory_that_is_left),
        MODEL_TEST(connect__reports_a_refusal),
        MODEL_TEST(poll__has_room_for_every_request_to_fail_at_once),
        MODEL_TEST(poll__a_bad_receive_breaks_only_its_own_ep),
        MODEL_TEST(post__a_refusal_breaks_the_ep),
        MODEL_TEST(send__pays_once_per_batch_and_takes_a_whole_window),
        MODEL_TEST(send__gathers_a_pinned_piece_if_the_device_can),
        MODEL_TEST(send__shares_long_buffers_and_leaves_one_to_each),
        MODEL_TEST(open__sixty_four_pin_under_nine_mebibytes),
        MODEL_TEST(arm__wakes_a_sender_that_is_out_of_credits),
        MODEL_TEST(send__an_oversized_datagram_is_lost),
        MODEL_TEST(pin__asks_for_no_more_than_is_needed),
        MODEL_TEST(pin__pages_on_demand_only_if_asked_and_offered),
        MODEL_TEST(arm__wakes_by_timer_without_completion_events),
        MODEL_TEST(arm__refused_by_the_device_leaves_no_sleeper_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
