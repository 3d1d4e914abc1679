/* The datagram link on EFA's SRD, on a model of hardware. */
#include "rdmud_config.h"

#include "tests/link/support.h"

#include "link/rdma.h"
#include "tests/link/model/verbs.h"

#include <errno.h>

enum {
    DEPTH = 8,
    LENGTH = 100,
    LINK_INDEX = 5,
    ALL_ACCESS = RDMUD_ACCESS_LOCAL_WRITE | RDMUD_ACCESS_REMOTE_READ | RDMUD_ACCESS_REMOTE_WRITE,
};

static rdmud_link_settings_t settings;

static int set_up(void **state)
{
    model_set_up(state);
    model_be_like_efa();
    model.vendor_id = MODEL_AMAZON;
    model.srd.is_present = model.srd.reads = model.srd.writes = model.srd.has_rnr_retry = true;
    model.srd.max_rdma_size = 1 << 20;
    settings = default_settings(NULL);
    settings.use_srd = true;
    settings.rc_max = 1;
    settings.send_depth = settings.receive_depth = DEPTH;
    return 0;
}

static pair_t start(void)
{
    return start_pair(RDMUD_PORT_VERBS, settings, settings);
}

/* Returns whether the transfer succeeded. */
static bool move(pair_t *pair, rdmud_transfer_t transfer)
{
    rdmud_link_t *link = pair->sender;
    transfer.cookie = pair;
    assert_true(link->rdma->transfer(link, &pair->route, &transfer));
    rdmud_arrival_t *end = borrow(link);
    assert_ptr_equal(pair, end->owner);
    assert_int_equal(0, end->length);
    bool has_failed = end->has_failed;
    link->ops->release(link, end);
    assert_int_equal(DEPTH / 2, link->rdma->room);
    return !has_failed;
}

static void send__carries_every_size_and_names_its_source(void **state)
{
    (void) state;
    pair_t pair = start();
    assert_true(pair.sender->is_reliable);
    check_every_size(&pair);
    check_route_back(&pair);
    close_pair(&pair);
}

static void send__counts_what_a_receiver_was_not_ready_for(void **state)
{
    (void) state;
    pair_t pair = start();
    for (int i = 0; i <= DEPTH; i++) {
        assert_int_equal(1, offer_one(&pair, i, LENGTH));
        poll_nothing(pair.sender);
    }
    assert_int_equal(0, pair.sender->errors);
    for (int retry = 0; retry < 10; retry++) {
        poll_nothing(pair.sender);
    }
    assert_int_equal(1, pair.sender->errors);
    assert_int_equal(ENOBUFS, pair.sender->last_error);
    expect(pair.receiver, 0, equal_lengths(LENGTH), DEPTH);
    transfer(&pair, equal_lengths(LENGTH), 1, 1);
    close_pair(&pair);
}

/* Pruning must spare the handle of the requests that are under way, or the model ends the test. */
static void send__goes_past_a_host_that_does_not_answer(void **state)
{
    (void) state;
    pair_t pair = start();
    rdmud_link_t *link = pair.sender;
    rdmud_address_t elsewhere = link->address;
    elsewhere.host[RDMUD_HOST_SIZE - 1]++;
    rdmud_route_t silent;
    assert_int_equal(0, link->ops->route_to(link, &elsewhere, &silent));
    model.silent_qp = rdmud_srd_qp_number(elsewhere.port);
    assert_int_equal(DEPTH * 3 / 4, offer(link, &silent, 0, equal_lengths(LENGTH), DEPTH, 1));
    assert_int_equal(0, offer(link, &silent, 0, equal_lengths(LENGTH), 1, 1));
    for (int i = 0; i < 3 * DEPTH; i++) {
        transfer(&pair, equal_lengths(LENGTH), 1, 1);
    }
    link->ops->prune(link);
    link->ops->prune(link);
    model.silent_qp = 0;
    close_pair(&pair);
}

static void transfer__reads_and_writes_and_survives_a_failure(void **state)
{
    (void) state;
    pair_t pair = start();
    char ours[] = "ours";
    char theirs[] = "THEM";
    rdmud_pin_t local;
    rdmud_pin_t remote;
    const rdmud_link_ops_t *ops = pair.sender->ops;
    assert_int_equal(0, ops->pin(pair.sender, ours, 4, RDMUD_ACCESS_LOCAL_WRITE, &local));
    assert_int_equal(0, ops->pin(pair.receiver, theirs, 4, ALL_ACCESS, &remote));
    rdmud_transfer_t read = {.local = ours,
                             .remote = (uintptr_t) theirs + 2,
                             .length = 3,
                             .local_key = local.local_key,
                             .remote_key = remote.remote_key};
    assert_false(move(&pair, read));
    read.length = 2;
    assert_true(move(&pair, read));
    rdmud_transfer_t write = read;
    write.is_write = true;
    write.remote = (uintptr_t) theirs;
    assert_true(move(&pair, write));
    assert_string_equal("EMrs", ours);
    assert_string_equal("EMEM", theirs);
    assert_int_equal(0, pair.sender->errors);
    ops->unpin(pair.sender, &local);
    ops->unpin(pair.receiver, &remote);
    close_pair(&pair);
}

static void route__names_the_peers_link(void **state)
{
    (void) state;
    char why_not[RDMUD_TEXT_SIZE];
    rdmud_port_t port = first_port(RDMUD_PORT_VERBS, &settings);
    port.link_index = LINK_INDEX;
    pair_t pair = {.sender = rdmud_link_open(&port, &settings, why_not)};
    assert_true(rdmud_link_start(pair.sender, why_not));
    settings.self = RECEIVER_NAME;
    rdmud_link_t *link = pair.receiver = start_link(RDMUD_PORT_VERBS, &settings);
    assert_int_equal(0, link->ops->route_to(link, &pair.sender->address, &pair.route));
    assert_int_equal(LINK_INDEX, link->rdma->remote_link(&pair.route));
    assert_int_equal(0, link->ops->route_to(pair.sender, &link->address, &pair.route));
    check_route_back(&pair);
    close_pair(&pair);
}

static void open__has_only_the_rdma_that_the_device_reports(void **state)
{
    (void) state;
    model.srd.writes = false;
    pair_t pair = start();
    assert_int_equal(model.srd.max_rdma_size, pair.sender->rdma->max_read);
    assert_int_equal(0, pair.sender->rdma->max_write);
    close_pair(&pair);

    model.srd.reads = false;
    pair = start();
    assert_true(pair.sender->is_reliable);
    assert_null(pair.sender->rdma);
    close_pair(&pair);

    model.srd.has_rnr_retry = false;
    pair = start();
    assert_false(pair.sender->is_reliable);
    close_pair(&pair);
}

static void open__falls_back_to_ud_which_does_not_reach_srd(void **state)
{
    (void) state;
    rdmud_link_t *srd = start_link(RDMUD_PORT_VERBS, &settings);
    model.refuses_extended = true;
    pair_t pair = start();
    assert_false(pair.sender->is_reliable);
    assert_null(pair.sender->rdma);
    check_route_back(&pair);
    assert_int_equal(EAFNOSUPPORT, srd->ops->route_to(srd, &pair.sender->address, &pair.route));
    close_pair(&pair);
    srd->ops->close(srd);
}

static void open__falls_back_to_ud_if_srd_cannot_be_activated(void **state)
{
    (void) state;
    model.srd_cannot_send = true;
    pair_t pair = start();
    assert_false(pair.sender->is_reliable);
    assert_null(pair.sender->rdma);
    char description[RDMUD_TEXT_SIZE];
    rdmud_link_describe(pair.sender, description);
    assert_contains(description, strerror(EINVAL));
    check_every_size(&pair);
    close_pair(&pair);
}

#define SRD_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, model_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SRD_TEST(send__carries_every_size_and_names_its_source),
        SRD_TEST(send__counts_what_a_receiver_was_not_ready_for),
        SRD_TEST(send__goes_past_a_host_that_does_not_answer),
        SRD_TEST(transfer__reads_and_writes_and_survives_a_failure),
        SRD_TEST(route__names_the_peers_link),
        SRD_TEST(open__has_only_the_rdma_that_the_device_reports),
        SRD_TEST(open__falls_back_to_ud_which_does_not_reach_srd),
        SRD_TEST(open__falls_back_to_ud_if_srd_cannot_be_activated),
    };
    return RDMUD_HAVE_EFADV ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_SKIPPED;
}
