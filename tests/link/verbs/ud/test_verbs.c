/* The UD link on this host's own verbs ports. Run it with tests/rig/guest where there are none. */
#include "tests/link/support.h"

#include "link/verbs/ud/state.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static rdmud_port_t near_port;
static rdmud_port_t far_port;

static pair_t verbs_pair(rdmud_link_settings_t settings)
{
    rdmud_link_settings_t far_settings = settings;
    settings.include = near_port.name;
    far_settings.include = far_port.name;
    return start_pair(RDMUD_PORT_VERBS, settings, far_settings);
}

static void check_contract(pair_t pair, int loans)
{
    check_route_back(&pair);
    check_every_size(&pair);
    check_mixed_batches(&pair);
    check_gathers(&pair);
    check_loans(&pair, loans);
    check_arm(&pair);
    close_pair(&pair);
}

static void contract__between_ports(void **state)
{
    (void) state;
    check_contract(verbs_pair(default_settings(NULL)), 100);
}

static void contract__within_a_port_with_tiny_queues_and_no_inline(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(near_port.name);
    settings.send_depth = 3;
    settings.receive_depth = 2;
    settings.inline_size = 0;
    settings.qkey = 0x1234;
    check_contract(start_pair(RDMUD_PORT_VERBS, settings, settings), 1);
}

static pair_t pair_by_gid_zero(rdmud_link_settings_t near)
{
    rdmud_link_settings_t far = near;
    far.exclude = 0 == strcmp(near_port.name, far_port.name) ? NULL : near_port.name;
    return start_pair(RDMUD_PORT_VERBS, near, far);
}

/* The best GID of a RoCE port is usually IPv4's, and GID 0 is link-local IPv6. */
static void is_marked__reads_the_ip_header_on_roce_v2(void **state)
{
    (void) state;
    if (RDMUD_FABRIC_ROCE_V2 != near_port.address.fabric) {
        skip();
    }
    rdmud_link_settings_t settings = default_settings(NULL);
    check_marks(verbs_pair, settings);
    settings = default_settings("fe80::/10");
    settings.gid_index = 0;
    if (RDMUD_FABRIC_ROCE_V2 == first_port(RDMUD_PORT_VERBS, &settings).address.fabric) {
        check_marks(pair_by_gid_zero, settings);
    }
}

static void route_back__from_gid_zero(void **state)
{
    (void) state;
    bool is_roce = RDMUD_FABRIC_INFINIBAND != near_port.address.fabric;
    rdmud_link_settings_t near = default_settings(is_roce ? "fe80::/10" : NULL);
    near.gid_index = 0;
    pair_t pair = pair_by_gid_zero(near);
    check_route_back(&pair);
    close_pair(&pair);
}

static void find__selects_by_interface_and_address(void **state)
{
    (void) state;
    if (RDMUD_FABRIC_INFINIBAND == far_port.address.fabric) {
        print_message("InfiniBand ports have no interface\n");
        skip();
    }
    char host[RDMUD_HOST_TEXT_SIZE];
    const char *lists[] = {far_port.interface, rdmud_host_print(far_port.address.host, host)};
    for (int i = 0; i < COUNT_OF(lists); i++) {
        rdmud_link_settings_t settings = default_settings(lists[i]);
        rdmud_port_t port = first_port(RDMUD_PORT_VERBS, &settings);
        assert_true(port.selected);
        assert_string_equal(far_port.name, port.name);
        assert_int_not_equal(0, port.address.prefix_bits);
    }
}

static void open__clamps_to_the_device(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.cq_size = INT32_MAX;
    settings.inline_size = 4000;
    pair_t pair = verbs_pair(settings);
    assert_true(described(pair.sender, "inline") < 4000);
    check_mixed_batches(&pair);
    close_pair(&pair);
}

/* The two kinds of send may use different verbs, and share the send queue. */
static void send_one__takes_turns_with_send(void **state)
{
    (void) state;
    pair_t pair = verbs_pair(default_settings(NULL));
    const uint32_t length = pair.sender->address.mtu;
    for (uint64_t i = 0; i < 1000; i++) {
        while (!pair.sender->ops->send_one(pair.sender, &pair.route, &i, sizeof(i))) {
            poll_nothing(pair.sender);
        }
        rdmud_arrival_t *arrival = borrow(pair.receiver);
        assert_int_equal(sizeof(i), arrival->length);
        assert_memory_equal(&i, arrival->data, sizeof(i));
        pair.receiver->ops->release(pair.receiver, arrival);
        transfer(&pair, &length, 0 == i % 3, 2);
    }
    assert_int_equal(0, pair.sender->errors);
    close_pair(&pair);
}

static void await_error(rdmud_link_t *link)
{
    uint64_t before = link->errors;
    for (time_t deadline = time(NULL) + 20; before == link->errors && time(NULL) < deadline;) {
        poll_nothing(link);
    }
    assert_true(link->errors > before);
}

static void send__recovers_from_a_failure(void **state)
{
    (void) state;
    pair_t pair = verbs_pair(default_settings(NULL));
    struct ibv_sge *segment = rdmud_ud_of(pair.sender)->chain_segments[0];
    uint32_t qp_number = pair.sender->address.port;
    for (int round = 0; round < 3; round++) {
        segment->lkey = ~segment->lkey;
        assert_int_equal(1, offer_one(&pair, 0, pair.sender->address.mtu));
        segment->lkey = ~segment->lkey;
        await_error(pair.sender);
        transfer(&pair, equal_lengths(RDMUD_MIN_MTU), RDMUD_MAX_BATCH, 2);
        check_route_back(&pair);
    }
    assert_int_equal(qp_number, rdmud_ud_of(pair.sender)->qp->qp_num);
    close_pair(&pair);
}

static void send__recovers_from_a_gather_whose_key_is_gone(void **state)
{
    (void) state;
    pair_t pair = verbs_pair(default_settings(NULL));
    const uint32_t mtu = pair.sender->address.mtu;
    source_t memory = pin_for_gathers(pair.sender);
    pair.sender->ops->unpin(pair.sender, &memory.pin);
    assert_int_equal(3, offer_pinned(&pair, &memory, 3, mtu, mtu - 32, 2));
    await_error(pair.sender);
    free(memory.bytes);
    transfer(&pair, equal_lengths(mtu), RDMUD_MAX_BATCH, 2);
    check_route_back(&pair);
    close_pair(&pair);
}

static void close__lets_sends_leave(void **state)
{
    (void) state;
    pair_t pair = verbs_pair(default_settings(NULL));
    const uint32_t *lengths = equal_lengths(pair.sender->address.mtu);
    assert_int_equal(101, offer(pair.sender, &pair.route, 0, lengths, 101, 1));
    pair.sender->ops->close(pair.sender);
    expect(pair.receiver, 0, lengths, 101);
    pair.receiver->ops->close(pair.receiver);
}

static void *take_and_drop(void *faults)
{
    char why_not[RDMUD_TEXT_SIZE];
    for (int round = 0; round < 50; round++) {
        rdmud_adapter_t *first = rdmud_adapter_take(near_port.name, why_not);
        rdmud_adapter_t *second = rdmud_adapter_take(near_port.name, why_not);
        if (NULL == first || first != second) {
            ++*(atomic_int *) faults;
            break;
        }
        rdmud_adapter_count_events(first);
        rdmud_adapter_drop(first);
        rdmud_adapter_drop(second);
    }
    return NULL;
}

static void adapter__is_one_among_threads(void **state)
{
    (void) state;
    pthread_t threads[4];
    atomic_int faults = 0;
    for (int i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(0, pthread_create(&threads[i], NULL, take_and_drop, &faults));
    }
    for (int i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(0, faults);
}

/* As in a job, all are open before any starts. */
static void start__leaves_memlock_for_later_links_and_the_user(void **state)
{
    (void) state;
    limit_memlock(65536, 8 << 20);
    char why_not[RDMUD_TEXT_SIZE];
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.receive_depth = 1024;
    rdmud_link_t *links[8];
    for (int i = 0; i < COUNT_OF(links); i++) {
        links[i] = rdmud_link_open(&near_port, &settings, why_not);
        assert_non_null(links[i]);
    }
    for (int i = 0; i < COUNT_OF(links); i++) {
        assert_true(rdmud_link_start(links[i], why_not));
        assert_in_range(described(links[i], "receive_depth"), 64, 512);
    }
    struct ibv_mr *users = rdmud_device_pin_buffers(&rdmud_ud_of(links[0])->device, 3 << 20, 0);
    assert_non_null(users);
    rdmud_device_free_buffers(users);
    for (int i = 0; i < COUNT_OF(links); i++) {
        links[i]->ops->close(links[i]);
    }
}

static void start__shrinks_to_the_hard_memlock_limit(void **state)
{
    (void) state;
    limit_memlock(4096, 512 << 10);
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.receive_depth = 1024;
    pair_t pair = verbs_pair(settings);
    assert_in_range(described(pair.sender, "receive_depth"), 32, 512);
    assert_in_range(described(pair.receiver, "receive_depth"), 4, 512);
    check_mixed_batches(&pair);
    close_pair(&pair);
}

static void start__explains_too_little_memlock(void **state)
{
    (void) state;
    limit_memlock(4096, 4096);
    char why_not[RDMUD_TEXT_SIZE];
    rdmud_link_settings_t settings = default_settings(NULL);
    rdmud_link_t *link = rdmud_link_open(&near_port, &settings, why_not);
    if (NULL != link) {
        assert_false(rdmud_link_start(link, why_not));
        link->ops->close(link);
    }
    assert_contains(why_not, "bytes must be pinned and the memlock limit is 4096");
    assert_contains(why_not, "slurmd or sshd");
}

int main(void)
{
    if (!find_verbs_ports(&near_port, &far_port)) {
        return EXIT_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contract__between_ports),
        cmocka_unit_test(contract__within_a_port_with_tiny_queues_and_no_inline),
        cmocka_unit_test(is_marked__reads_the_ip_header_on_roce_v2),
        cmocka_unit_test(route_back__from_gid_zero),
        cmocka_unit_test(find__selects_by_interface_and_address),
        cmocka_unit_test(open__clamps_to_the_device),
        cmocka_unit_test(send_one__takes_turns_with_send),
        cmocka_unit_test(send__recovers_from_a_failure),
        cmocka_unit_test(send__recovers_from_a_gather_whose_key_is_gone),
        cmocka_unit_test(close__lets_sends_leave),
        cmocka_unit_test(adapter__is_one_among_threads),
        cmocka_unit_test(start__leaves_memlock_for_later_links_and_the_user),
        cmocka_unit_test(start__shrinks_to_the_hard_memlock_limit),
        cmocka_unit_test(start__explains_too_little_memlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
