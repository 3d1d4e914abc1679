/* The UDP link, between sockets of this process on loopback. */
#include "tests/link/support.h"

#include "link/udp/udp.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ETHERNET = 1472,
    JUMBO = 8972,
    TRAIN = 65507 / ETHERNET,
};

/* Loopback never refuses a datagram, so a wrapper stands in front of the system calls. */
static struct {
    int error; /* 0: refuse nothing */
    unsigned messages_before;
} fault;

/* How many of `count` messages may pass. If none, sets errno. */
static unsigned admit(unsigned count)
{
    if (0 != fault.error) {
        count = RDMUD_MIN(count, fault.messages_before);
        fault.messages_before -= count;
        errno = fault.error;
    }
    return count;
}

long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (SYS_sendmmsg == number) {
        c = admit((unsigned) c);
    }
    if (SYS_sendmmsg == number ? 0 == c : SYS_sendto == number && 0 == admit(1)) {
        return -1;
    }
    return __real_syscall(number, a, b, c, d, e, f);
}

static rdmud_link_settings_t loopback(int mtu)
{
    rdmud_link_settings_t settings = default_settings("127.0.0.1");
    settings.mtu = mtu;
    return settings;
}

static pair_t udp_pair(rdmud_link_settings_t settings)
{
    fault.error = 0;
    return start_pair(RDMUD_PORT_UDP, settings, settings);
}

static void check_contract(rdmud_link_settings_t settings)
{
    pair_t pair = udp_pair(settings);
    check_every_size(&pair);
    check_mixed_batches(&pair);
    check_route_back(&pair);
    check_loans(&pair, 20);
    check_arm(&pair);
    close_pair(&pair);
    check_marks(udp_pair, settings);
}

static void contract__at_each_mtu(void **state)
{
    (void) state;
    check_contract(loopback(RDMUD_MIN_MTU));
    check_contract(loopback(ETHERNET));
    check_contract(loopback(JUMBO));
    check_contract(loopback(0));
}

static void contract__without_offload(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = loopback(JUMBO);
    settings.udp_offload = false;
    check_contract(settings);
}

static void contract__over_ipv6(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings("::1");
    settings.mtu = ETHERNET;
    if (!first_port(RDMUD_PORT_UDP, &settings).selected) {
        print_message("loopback has no IPv6 address here\n");
        skip();
    }
    check_contract(settings);
}

static void send__a_batch_is_full_trains_in_one_call(void **state)
{
    (void) state;
    pair_t pair = udp_pair(loopback(ETHERNET));
    int batch = (int) pair.sender->batch;
    assert_int_equal(0, batch % TRAIN);
    assert_int_equal(batch, offer(pair.sender, &pair.route, 0, equal_lengths(ETHERNET), batch, 2));
    assert_int_equal(1, pair.sender->posts);
    assert_int_equal(batch / TRAIN, expect(pair.receiver, 0, equal_lengths(ETHERNET), batch));
    close_pair(&pair);
}

static void send__a_train_ends_at_a_shorter_datagram(void **state)
{
    (void) state;
    static const uint32_t lengths[] = {900, 900, 20, 20, 20, 900};
    pair_t pair = udp_pair(loopback(ETHERNET));
    assert_int_equal(6, offer(pair.sender, &pair.route, 0, lengths, 6, 1));
    assert_int_equal(3, expect(pair.receiver, 0, lengths, 6));
    close_pair(&pair);
}

static void send__falls_back_when_trains_are_refused(void **state)
{
    (void) state;
    static const uint32_t lengths[] = {10, 900, 900, 900, 20};
    pair_t pair = udp_pair(loopback(ETHERNET));
    const int on = 1; /* Linux refuses GSO on a socket that sends no checksums. */
    int socket = pair.sender->ops->arm(pair.sender);
    assert_int_equal(0, setsockopt(socket, SOL_SOCKET, SO_NO_CHECK, &on, sizeof(on)));
    assert_int_equal(1, described(pair.sender, "gso"));
    transfer(&pair, lengths, COUNT_OF(lengths), 2);
    assert_int_equal(0, described(pair.sender, "gso"));
    assert_int_equal(0, pair.sender->errors);
    close_pair(&pair);
}

static void send__a_full_socket_takes_nothing_more(void **state)
{
    (void) state;
    pair_t pair = udp_pair(loopback(ETHERNET));
    const uint32_t *lengths = equal_lengths(ETHERNET);
    fault.error = EAGAIN;
    fault.messages_before = 1;
    assert_int_equal(TRAIN, offer(pair.sender, &pair.route, 0, lengths, TRAIN + 5, 1));
    assert_int_equal(0, offer_one(&pair, 0, 8));
    assert_int_equal(0, pair.sender->send_room);
    assert_int_equal(0, pair.sender->errors);
    expect(pair.receiver, 0, lengths, TRAIN);
    poll_nothing(pair.sender);
    assert_true(pair.sender->send_room > 0);
    close_pair(&pair);
}

static void send__refused_datagrams_are_taken_and_lost(void **state)
{
    (void) state;
    static const int errors[] = {EPERM, ENOBUFS, ENETUNREACH, EINVAL};
    pair_t pair = udp_pair(loopback(ETHERNET));
    for (int i = 0; i < COUNT_OF(errors); i++) {
        fault.error = errors[i];
        fault.messages_before = 0;
        assert_int_equal(1, offer_one(&pair, 0, 8));
        assert_int_equal(50, offer(pair.sender, &pair.route, 0, equal_lengths(ETHERNET), 50, 1));
        assert_int_equal(errors[i], pair.sender->last_error);
        assert_int_equal(51 * (i + 1), pair.sender->errors);
    }
    assert_int_equal(1, described(pair.sender, "gso"));
    poll_nothing(pair.receiver);
    close_pair(&pair);
}

static void receive_room__holds_without_loss(void **state)
{
    (void) state;
    static const int mtus[] = {RDMUD_MIN_MTU, ETHERNET, 4000, JUMBO, RDMUD_MAX_MTU};
    for (int i = 0; i < COUNT_OF(mtus); i++) {
        rdmud_link_settings_t settings = loopback(mtus[i]);
        settings.udp_buffer = 100000;
        pair_t pair = udp_pair(settings);
        int room = (int) pair.receiver->receive_room;
        assert_in_range(room, 4, RDMUD_MAX_BATCH);
        for (int number = 0; number < room; number++) {
            assert_int_equal(1, offer_one(&pair, number, (uint32_t) mtus[i]));
        }
        expect(pair.receiver, 0, equal_lengths((uint32_t) mtus[i]), room);
        close_pair(&pair);
    }
}

/* The buffer is what Linux grants for its usual limit of 208 KiB. */
static void receive_room__shrinks_with_larger_pages(void **state)
{
    (void) state;
    assert_int_equal(138, rdmud_udp_receive_room(425984, ETHERNET, 4096));
    assert_int_equal(37, rdmud_udp_receive_room(425984, ETHERNET, 16384));
    assert_int_equal(9, rdmud_udp_receive_room(425984, ETHERNET, 65536));
    assert_int_equal(1, rdmud_udp_receive_room(8192, ETHERNET, 65536));
}

static void private_port__reaches_only_itself(void **state)
{
    (void) state;
    char why_not[RDMUD_TEXT_SIZE];
    rdmud_link_settings_t settings = default_settings("");
    rdmud_port_t port = rdmud_udp_private_port();
    rdmud_link_t *link = rdmud_link_open(&port, &settings, why_not);
    assert_string_equal("", why_not);
    assert_true(rdmud_link_start(link, why_not));
    pair_t pair = {.sender = link, .receiver = link};
    assert_int_equal(0, link->ops->route_to(link, &link->address, &pair.route));
    assert_int_equal(5, offer(link, &pair.route, 0, equal_lengths(RDMUD_MAX_MTU), 5, 2));
    expect(link, 0, equal_lengths(RDMUD_MAX_MTU), 5);
    port.address.qkey++;
    assert_int_equal(ENETUNREACH, link->ops->route_to(link, &port.address, &pair.route));
    link->ops->close(link);
}

static void open__keeps_to_the_port_range(void **state)
{
    (void) state;
    char why_not[RDMUD_TEXT_SIZE];
    rdmud_link_settings_t settings = loopback(0);
    rdmud_port_t port = first_port(RDMUD_PORT_UDP, &settings);
    rdmud_link_t *holder = start_link(RDMUD_PORT_UDP, &settings);
    int taken = (int) holder->address.port;

    settings.self = 0;
    settings.udp_port_min = settings.udp_port_max = taken;
    assert_null(rdmud_link_open(&port, &settings, why_not));
    assert_contains(why_not, "widen the range");

    settings.udp_port_max = RDMUD_MIN(taken + 200, UINT16_MAX);
    rdmud_link_t *next = start_link(RDMUD_PORT_UDP, &settings);
    assert_in_range(next->address.port, taken + 1, settings.udp_port_max);
    next->ops->close(next);
    holder->ops->close(holder);
}

static void open__sets_the_socket_up(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = loopback(0);
    static const int cases[][2] = {{104, 104}, {0, 0}, {RDMUD_AUTO, 2}}; /* setting, result */
    for (int i = 0; i < COUNT_OF(cases); i++) {
        settings.traffic_class = cases[i][0];
        rdmud_link_t *link = start_link(RDMUD_PORT_UDP, &settings);
        int socket = link->ops->arm(link);
        int tos = -1;
        socklen_t length = sizeof(tos);
        assert_int_equal(0, getsockopt(socket, IPPROTO_IP, IP_TOS, &tos, &length));
        assert_int_equal(cases[i][1], tos);
        assert_int_equal(FD_CLOEXEC, fcntl(socket, F_GETFD));
        link->ops->close(link);
        assert_int_equal(-1, fcntl(socket, F_GETFD));
    }
}

static void route_to__refuses_what_it_cannot_reach(void **state)
{
    (void) state;
    pair_t pair = udp_pair(loopback(0));
    rdmud_address_t address = pair.receiver->address;
    address.port = UINT16_MAX + 1;
    assert_int_equal(EINVAL, pair.sender->ops->route_to(pair.sender, &address, &pair.route));
    address = pair.receiver->address;
    parse_host("::1", address.host);
    assert_int_equal(EAFNOSUPPORT, pair.sender->ops->route_to(pair.sender, &address, &pair.route));
    close_pair(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contract__at_each_mtu),
        cmocka_unit_test(contract__without_offload),
        cmocka_unit_test(contract__over_ipv6),
        cmocka_unit_test(send__a_batch_is_full_trains_in_one_call),
        cmocka_unit_test(send__a_train_ends_at_a_shorter_datagram),
        cmocka_unit_test(send__falls_back_when_trains_are_refused),
        cmocka_unit_test(send__a_full_socket_takes_nothing_more),
        cmocka_unit_test(send__refused_datagrams_are_taken_and_lost),
        cmocka_unit_test(receive_room__holds_without_loss),
        cmocka_unit_test(receive_room__shrinks_with_larger_pages),
        cmocka_unit_test(private_port__reaches_only_itself),
        cmocka_unit_test(open__keeps_to_the_port_range),
        cmocka_unit_test(open__sets_the_socket_up),
        cmocka_unit_test(route_to__refuses_what_it_cannot_reach),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
