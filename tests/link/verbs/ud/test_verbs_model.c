/* The verbs link on a model of hardware. Every case also checks that nothing is left behind. */
#include "tests/link/support.h"

#include "tests/link/model/verbs.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static pair_t model_pair(rdmud_link_settings_t settings)
{
    return start_pair(RDMUD_PORT_VERBS, settings, settings);
}

static void check_contract(pair_t *pair)
{
    check_route_back(pair);
    check_every_size(pair);
    check_mixed_batches(pair);
    check_loans(pair, (int) described(pair->receiver, "receive_depth") / 4);
}

static void assert_unusable(rdmud_link_settings_t settings, const char *reason)
{
    char why_not[RDMUD_TEXT_SIZE];
    rdmud_port_t *ports = NULL;
    int count = rdmud_ports_find(RDMUD_PORT_VERBS, &settings, &ports, why_not);
    assert_true(ports[count - 1].selected);
    assert_null(rdmud_link_open(&ports[count - 1], &settings, why_not));
    assert_contains(why_not, reason);
    free(ports);
}

static void find__puts_the_live_port_first(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    rdmud_port_t port = first_port(RDMUD_PORT_VERBS, &settings);
    assert_string_equal("model0:2", port.name);
    assert_int_equal(RDMUD_FABRIC_INFINIBAND, port.address.fabric);
    assert_int_equal(12, port.address.lid);
    assert_int_equal(0x8012, port.address.pkey);
    assert_int_equal(2048, port.address.mtu);
    assert_int_equal(100000, port.megabits);
    assert_unusable(settings, "state is down");
}

static void find__reads_no_pkey_beyond_the_chosen_one(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    assert_int_equal(1, first_port(RDMUD_PORT_VERBS, &settings).pkey_index);
    assert_int_equal(2 * 2, model.pkey_queries); /* on each of the two ports */
}

static void find__explains_the_unusable(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.source_path_bits = 4;
    assert_unusable(settings, "valid: 0 to 3");
    model.port.state = IBV_PORT_INIT;
    assert_unusable(settings, "subnet manager");
    model.port.state = IBV_PORT_ACTIVE;
    settings.source_path_bits = 0;
    model.transport = IBV_TRANSPORT_IWARP;
    assert_unusable(settings, "iWARP");
    model.transport = IBV_TRANSPORT_USNIC;
    assert_unusable(settings, "usNIC");
    model.open_error = EACCES;
    assert_unusable(settings, "/dev/infiniband/model0");
}

static void find__protects_from_fork_only_where_the_kernel_does_not(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.rc_max = 0; /* the provider's own queues are at risk too */
    model.copies_on_fork = true;
    (void) first_port(RDMUD_PORT_VERBS, &settings);
    assert_false(model.is_fork_safe);
    model.copies_on_fork = false;
    (void) first_port(RDMUD_PORT_VERBS, &settings);
    assert_true(model.is_fork_safe);
}

static void contract__by_lid(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    check_contract(&pair);
    assert_int_equal(1, model.pkey_index);
    assert_false(model.last_path.is_global);
    close_pair(&pair);
}

static void contract__where_a_grh_is_required(void **state)
{
    (void) state;
    model.port.flags = IBV_QPF_GRH_REQUIRED;
    pair_t pair = model_pair(default_settings(NULL));
    check_contract(&pair);
    close_pair(&pair);
}

static void contract__on_an_efa_like_device(void **state)
{
    (void) state;
    model_be_like_efa();
    pair_t pair = model_pair(default_settings(NULL));
    check_contract(&pair);
    assert_int_equal(1, described(pair.sender, "signal_every"));
    /* Nothing is sent inline, because the source GID comes from the send buffer. */
    assert_int_equal(0, described(pair.sender, "inline"));
    assert_int_equal(2048 - 16, pair.sender->address.mtu);
    close_pair(&pair);
}

static void contract__at_every_small_depth(void **state)
{
    (void) state;
    for (int depth = 1; depth <= 17; depth++) {
        rdmud_link_settings_t settings = default_settings(NULL);
        settings.mtu = 300;
        settings.send_depth = depth;
        settings.receive_depth = 18 - depth;
        pair_t pair = model_pair(settings);
        check_mixed_batches(&pair);
        check_loans(&pair, settings.receive_depth - 1);
        close_pair(&pair);
    }
}

static void open__probes_the_inline_size(void **state)
{
    (void) state;
    static const int cases[][3] = {
        /* device, setting, result */
        {0, RDMUD_AUTO, 0}, {96, RDMUD_AUTO, 96}, {1024, RDMUD_AUTO, 256},
        {1024, 60, 60},     {600, 1000, 512},     {1024, 0, 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        rdmud_link_settings_t settings = default_settings(NULL);
        model.max_inline = (uint32_t) cases[i][0];
        settings.inline_size = cases[i][1];
        pair_t pair = model_pair(settings);
        assert_int_equal(cases[i][2], described(pair.sender, "inline"));
        check_every_size(&pair);
        close_pair(&pair);
    }
}

static void open__fits_the_depths_to_the_device_and_the_cq(void **state)
{
    (void) state;
    model.max_requests = 64;
    model.max_completions = 100;
    rdmud_link_settings_t settings = default_settings(NULL);
    for (settings.cq_size = 0; settings.cq_size <= 10; settings.cq_size += 10) {
        pair_t pair = model_pair(settings);
        assert_int_equal(0 == settings.cq_size ? 100 : 10,
                         described(pair.sender, "send_depth")
                             + described(pair.sender, "receive_depth"));
        check_mixed_batches(&pair);
        close_pair(&pair);
    }
}

static void start__shrinks_the_buffers_or_explains(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    model.pinnable_bytes = 65536;
    pair_t pair = model_pair(settings);
    assert_int_equal(16, described(pair.receiver, "receive_depth"));
    check_mixed_batches(&pair);
    close_pair(&pair);

    char why_not[RDMUD_TEXT_SIZE];
    model.pinnable_bytes = 4096;
    rdmud_port_t port = first_port(RDMUD_PORT_VERBS, &settings);
    rdmud_link_t *link = rdmud_link_open(&port, &settings, why_not);
    assert_false(rdmud_link_start(link, why_not));
    assert_contains(why_not, "bytes must be pinned");
    link->ops->close(link);
}

static void send__pays_once_per_batch(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    model.receive_posts = 0;
    transfer(&pair, equal_lengths(2048), 128, 2);
    assert_int_equal(1, pair.sender->posts);
    assert_int_equal(4, model.send_completions);
    assert_int_equal(128 / 16, model.receive_posts);
    close_pair(&pair);
}

static void send__a_full_queue_takes_nothing_until_it_drains(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    const uint32_t *lengths = equal_lengths(1000);
    model.stalled = true;
    assert_int_equal(100, offer(pair.sender, &pair.route, 0, lengths, 100, 1));
    assert_int_equal(28, offer(pair.sender, &pair.route, 100, lengths, 100, 1));
    poll_nothing(pair.sender);
    assert_int_equal(0, offer_one(&pair, 128, 8));
    model.stalled = false;
    expect(pair.receiver, 0, lengths, 128);
    poll_nothing(pair.sender);
    assert_int_equal(128, pair.sender->send_room);
    close_pair(&pair);
}

static void send__an_oversized_datagram_is_lost(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    assert_int_equal(1, offer_one(&pair, 0, 2049));
    assert_int_equal(EMSGSIZE, pair.sender->last_error);
    poll_nothing(pair.receiver);
    close_pair(&pair);
}

static void fail_a_send(pair_t *pair)
{
    model.send_failures = 1;
    assert_int_equal(5, offer(pair->sender, &pair->route, 0, equal_lengths(8), 5, 1));
    poll_nothing(pair->sender);
    assert_int_equal(5, pair->sender->errors);
    assert_int_equal(EIO, pair->sender->last_error);
    pair->sender->errors = 0;
}

static void send__recovers_from_sqe_without_a_reset(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    model.receive_posts = 0;
    fail_a_send(&pair);
    assert_int_equal(0, model.receive_posts);
    check_contract(&pair);
    close_pair(&pair);
}

static void send__recovers_from_err_and_keeps_its_loans(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    pair_t reverse = {.sender = pair.receiver, .receiver = pair.sender};
    assert_int_equal(
        0, reverse.sender->ops->route_to(reverse.sender, &pair.sender->address, &reverse.route));
    assert_int_equal(1, offer_one(&reverse, 0, 99));
    rdmud_arrival_t *loan = borrow(pair.sender);

    model.state_after_failure = IBV_QPS_ERR;
    model.modify_fails = true;
    fail_a_send(&pair);
    assert_int_equal(0, offer_one(&pair, 0, 8));
    model.modify_fails = false;
    usleep(20000); /* it does not try again at every poll */
    poll_nothing(pair.sender);
    check_contract(&pair);
    check_mixed_batches(&reverse);
    assert_int_equal(99, loan->length);
    pair.sender->ops->release(pair.sender, loan);
    close_pair(&pair);
}

static void send__never_resets_an_efa_like_device(void **state)
{
    (void) state;
    model_be_like_efa();
    pair_t pair = model_pair(default_settings(NULL));
    model.state_after_failure = IBV_QPS_ERR;
    model.send_failures = 1;
    assert_int_equal(1, offer_one(&pair, 0, 8));
    poll_nothing(pair.sender);
    pair.sender->ops->tend(pair.sender);
    assert_int_equal(0, offer_one(&pair, 0, 8));
    assert_int_equal(EOPNOTSUPP, pair.sender->last_error);
    close_pair(&pair);
}

static void poll__survives_datagrams_too_large_for_its_buffers(void **state)
{
    (void) state;
    rdmud_link_settings_t small = default_settings(NULL);
    small.mtu = 256;
    small.receive_depth = 2;
    pair_t pair = start_pair(RDMUD_PORT_VERBS, default_settings(NULL), small);
    for (int i = 0; i < 5; i++) {
        assert_int_equal(1, offer_one(&pair, 0, 257));
        poll_nothing(pair.receiver);
    }
    assert_int_equal(5, pair.receiver->errors);
    transfer(&pair, equal_lengths(256), 10, 1);
    close_pair(&pair);
}

static void route_to__makes_one_handle_per_port(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.service_level = 5;
    settings.source_path_bits = 3;
    rdmud_link_t *link = start_link(RDMUD_PORT_VERBS, &settings);
    rdmud_address_t address = link->address;
    rdmud_route_t route;
    for (address.port = 10; address.port < 13; address.port++) {
        for (address.lid = 1; address.lid <= 1000; address.lid++) {
            assert_int_equal(0, link->ops->route_to(link, &address, &route));
        }
    }
    assert_int_equal(1000, model.ahs_made);
    assert_int_equal(5, model.last_path.sl);
    assert_int_equal(3, model.last_path.src_path_bits);

    address.prefix_bits = RDMUD_INFINIBAND_BY_GID;
    assert_int_equal(0, link->ops->route_to(link, &address, &route));
    assert_true(model.last_path.is_global);
    link->ops->close(link);
}

/* A link on which so many address handles will time out, each after so long. */
static rdmud_link_t *link_with_failing_ahs(int failures, unsigned microseconds)
{
    rdmud_link_settings_t settings = default_settings(NULL);
    rdmud_link_t *link = start_link(RDMUD_PORT_VERBS, &settings);
    model.ah_failures = failures;
    model.ah_failure_microseconds = microseconds;
    return link;
}

static int route_to_self(rdmud_link_t *link)
{
    rdmud_route_t route;
    return link->ops->route_to(link, &link->address, &route);
}

static void route_to__retries_a_few_times(void **state)
{
    (void) state;
    rdmud_link_t *link = link_with_failing_ahs(100, 0);
    assert_int_equal(ETIMEDOUT, route_to_self(link));
    model.ah_failures = 2;
    assert_int_equal(0, route_to_self(link));
    link->ops->close(link);
}

static void route_to__outlasts_a_lost_neighbour_request(void **state)
{
    (void) state;
    rdmud_link_t *link = link_with_failing_ahs(2, 150000);
    assert_int_equal(0, route_to_self(link));
    link->ops->close(link);
}

static void route_to__remembers_a_slow_failure(void **state)
{
    (void) state;
    rdmud_link_t *link = link_with_failing_ahs(100, 300000);
    for (int rank = 0; rank < 10; rank++) {
        assert_int_equal(ETIMEDOUT, route_to_self(link));
    }
    assert_int_equal(96, model.ah_failures); /* one round of attempts */
    link->ops->close(link);
}

static void route_back__finds_a_source_whose_number_is_garbled(void **state)
{
    (void) state;
    model.garbles_source = true;
    static const uint32_t firsts[] = {0, UINT16_MAX - 2, 0x180000, 0xff0000};
    for (int i = 0; i < COUNT_OF(firsts); i++) {
        model.qp_numbers = firsts[i];
        pair_t pair = model_pair(default_settings(NULL));
        check_contract(&pair);
        close_pair(&pair);
    }
}

static void prune__frees_the_handles_that_no_route_needs(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    rdmud_link_t *link = pair.sender;
    rdmud_address_t address = pair.receiver->address;
    for (int round = 1; round <= 3; round++) {
        rdmud_route_t route;
        for (int i = 0; i < 100; i++) {
            address.lid = (uint16_t) (1000 * round + i);
            assert_int_equal(0, link->ops->route_to(link, &address, &route));
        }
        link->ops->keep(link, &pair.route);
        link->ops->keep(link, &route); /* which the next round does not keep */
        link->ops->prune(link);
        assert_int_equal(2, described(link, "handles"));
        check_mixed_batches(&pair);
        link->ops->tend(link);
        assert_int_equal(2, model.ahs_made - model.ahs_destroyed);
    }
    close_pair(&pair);
}

/* The model fails the case if a handle goes before a send that names it. */
static void prune__keeps_a_handle_until_its_sends_are_done(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    rdmud_link_t *link = pair.sender;
    model.stalled = true;
    assert_int_equal(1, offer_one(&pair, 0, 8));
    link->ops->prune(link);
    assert_int_equal(0, described(link, "handles"));
    assert_int_equal(0, model.ahs_destroyed);
    model.stalled = false;
    expect(pair.receiver, 0, equal_lengths(8), 1);
    assert_int_equal(0, link->ops->route_to(link, &pair.receiver->address, &pair.route));
    transfer(&pair, equal_lengths(8), RDMUD_MAX_BATCH, 1);
    poll_nothing(link);
    link->ops->keep(link, &pair.route);
    link->ops->prune(link);
    assert_int_equal(1, model.ahs_destroyed);
    close_pair(&pair);
}

static void qkey__keeps_other_jobs_out(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    rdmud_address_t stale = pair.receiver->address;
    stale.qkey = pair.sender->address.qkey;
    assert_int_equal(0, pair.sender->ops->route_to(pair.sender, &stale, &pair.route));
    assert_int_equal(1, offer_one(&pair, 0, 8));
    poll_nothing(pair.receiver);
    close_pair(&pair);
}

static void arm__wakes_by_timer_without_completion_events(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    struct pollfd sleeper = {.fd = pair.receiver->ops->arm(pair.receiver), .events = POLLIN};
    assert_int_equal(1, offer_one(&pair, 0, 8));
    assert_int_equal(1, poll(&sleeper, 1, 20000));
    close_pair(&pair);
}

static void arm__gives_no_descriptor_while_the_device_refuses(void **state)
{
    (void) state;
    model.has_channels = true;
    pair_t pair = model_pair(default_settings(NULL));
    model.arming_fails = true;
    assert_int_equal(-1, pair.receiver->ops->arm(pair.receiver));
    model.arming_fails = false;
    assert_true(pair.receiver->ops->arm(pair.receiver) >= 0);
    close_pair(&pair);
}

static void close__lets_unsignalled_sends_leave(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    assert_int_equal(3, offer(pair.sender, &pair.route, 0, equal_lengths(1000), 3, 1));
    pair.sender->ops->close(pair.sender);
    assert_int_equal(1, model.send_completions);
    expect(pair.receiver, 0, equal_lengths(1000), 3);
    pair.receiver->ops->close(pair.receiver);
}

static void close__gives_up_on_a_stalled_device(void **state)
{
    (void) state;
    pair_t pair = model_pair(default_settings(NULL));
    model.stalled = true;
    assert_int_equal(1, offer_one(&pair, 0, 8));
    close_pair(&pair);
    assert_int_equal(0, model.send_completions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(find__puts_the_live_port_first),
        MODEL_TEST(find__reads_no_pkey_beyond_the_chosen_one),
        MODEL_TEST(find__explains_the_unusable),
        MODEL_TEST(find__protects_from_fork_only_where_the_kernel_does_not),
        MODEL_TEST(contract__by_lid),
        MODEL_TEST(contract__where_a_grh_is_required),
        MODEL_TEST(contract__on_an_efa_like_device),
        MODEL_TEST(contract__at_every_small_depth),
        MODEL_TEST(open__probes_the_inline_size),
        MODEL_TEST(open__fits_the_depths_to_the_device_and_the_cq),
        MODEL_TEST(start__shrinks_the_buffers_or_explains),
        MODEL_TEST(send__pays_once_per_batch),
        MODEL_TEST(send__a_full_queue_takes_nothing_until_it_drains),
        MODEL_TEST(send__an_oversized_datagram_is_lost),
        MODEL_TEST(send__recovers_from_sqe_without_a_reset),
        MODEL_TEST(send__recovers_from_err_and_keeps_its_loans),
        MODEL_TEST(send__never_resets_an_efa_like_device),
        MODEL_TEST(poll__survives_datagrams_too_large_for_its_buffers),
        MODEL_TEST(route_to__makes_one_handle_per_port),
        MODEL_TEST(route_to__retries_a_few_times),
        MODEL_TEST(route_to__outlasts_a_lost_neighbour_request),
        MODEL_TEST(route_to__remembers_a_slow_failure),
        MODEL_TEST(route_back__finds_a_source_whose_number_is_garbled),
        MODEL_TEST(prune__frees_the_handles_that_no_route_needs),
        MODEL_TEST(prune__keeps_a_handle_until_its_sends_are_done),
        MODEL_TEST(qkey__keeps_other_jobs_out),
        MODEL_TEST(arm__wakes_by_timer_without_completion_events),
        MODEL_TEST(arm__gives_no_descriptor_while_the_device_refuses),
        MODEL_TEST(close__lets_unsignalled_sends_leave),
        MODEL_TEST(close__gives_up_on_a_stalled_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
