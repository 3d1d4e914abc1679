#include "tests/link/support.h"

#include <arpa/inet.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

rdmud_link_settings_t default_settings(const char *include)
{
    return (rdmud_link_settings_t){
        .include = include,
        .self = SENDER_NAME,
        .send_depth = 128,
        .receive_depth = 256,
        .repost_watermark = 16,
        .inline_size = RDMUD_AUTO,
        .qkey = RDMUD_AUTO,
        .pkey = RDMUD_AUTO,
        .gid_index = RDMUD_AUTO,
        .rc_send_depth = 128,
        .rc_receive_depth = 32,
        .use_srq = true,
        .srq_depth = 512,
        .udp_buffer = 1 << 20,
        .udp_offload = true,
    };
}

void parse_host(const char *text, uint8_t *host)
{
    struct in_addr ipv4;
    if (1 == inet_pton(AF_INET, text, &ipv4)) {
        rdmud_host_from_ipv4(host, &ipv4);
    } else {
        assert_int_equal(1, inet_pton(AF_INET6, text, host));
    }
}

rdmud_port_t first_port(rdmud_port_kind_t kind, const rdmud_link_settings_t *settings)
{
    char why_none[RDMUD_TEXT_SIZE];
    rdmud_port_t *ports = NULL;
    int count = rdmud_ports_find(kind, settings, &ports, why_none);
    assert_string_equal("", why_none);
    assert_true(count > 0);
    rdmud_port_t port = ports[0];
    free(ports);
    return port;
}

rdmud_link_t *start_link(rdmud_port_kind_t kind, const rdmud_link_settings_t *settings)
{
    char why_not[RDMUD_TEXT_SIZE];
    rdmud_port_t port = first_port(kind, settings);
    assert_true(port.selected);
    rdmud_link_t *link = rdmud_link_open(&port, settings, why_not);
    assert_string_equal("", why_not);
    bool started = rdmud_link_start(link, why_not);
    assert_string_equal("", why_not);
    assert_true(started);
    return link;
}

pair_t start_pair(rdmud_port_kind_t kind, rdmud_link_settings_t sender,
                  rdmud_link_settings_t receiver)
{
    receiver.self = RECEIVER_NAME;
    pair_t pair = {.sender = start_link(kind, &sender), .receiver = start_link(kind, &receiver)};
    assert_int_equal(0,
                     pair.sender->ops->route_to(pair.sender, &pair.receiver->address, &pair.route));
    return pair;
}

void close_pair(pair_t *pair)
{
    pair->sender->ops->close(pair->sender);
    pair->receiver->ops->close(pair->receiver);
}

long described(const rdmud_link_t *link, const char *key)
{
    char words[RDMUD_TEXT_SIZE + 1] = " ";
    char pattern[RDMUD_TEXT_SIZE];
    rdmud_link_describe(link, words + 1);
    snprintf(pattern, sizeof(pattern), " %s=", key);
    assert_contains(words, pattern);
    return strtol(strstr(words, pattern) + strlen(pattern), NULL, 0);
}

static void fill(uint8_t *bytes, int number, uint32_t length)
{
    for (uint32_t i = 0; i < length; i++) {
        bytes[i] = (uint8_t) ((uint32_t) number * 37 + i + i / 251);
    }
}

int offer(rdmud_link_t *link, const rdmud_route_t *route, int first, const uint32_t *lengths,
          int count, uint32_t piece_count)
{
    static uint8_t bytes[RDMUD_MAX_BATCH][RDMUD_MAX_MTU];
    rdmud_datagram_t datagrams[RDMUD_MAX_BATCH] = {0};
    for (int i = 0; i < count; i++) {
        uint32_t pieces = RDMUD_MIN(piece_count, lengths[i]);
        fill(bytes[i], first + i, lengths[i]);
        datagrams[i] = (rdmud_datagram_t){.length = lengths[i], .piece_count = pieces};
        for (uint32_t j = 0; j < pieces; j++) {
            uint32_t start = lengths[i] * j / pieces;
            uint32_t end = lengths[i] * (j + 1) / pieces;
            datagrams[i].pieces[j] = (rdmud_piece_t){&bytes[i][start], end - start};
        }
    }
    int taken = link->ops->send(link, route, datagrams, count);
    for (int i = 0; i < count; i++) {
        memset(bytes[i], 0xee, lengths[i]);
    }
    return taken;
}

int offer_one(pair_t *pair, int number, uint32_t length)
{
    return offer(pair->sender, &pair->route, number, &length, 1, 1);
}

source_t pin_for_gathers(rdmud_link_t *link)
{
    size_t length = (size_t) RDMUD_MAX_BATCH * link->address.mtu;
    source_t memory = {.link = link, .bytes = malloc(length)};
    assert_int_equal(
        0, link->ops->pin(link, memory.bytes, length, RDMUD_ACCESS_REMOTE_READ, &memory.pin));
    return memory;
}

void unpin_and_free(source_t *memory)
{
    memory->link->ops->unpin(memory->link, &memory->pin);
    free(memory->bytes);
}

int offer_pinned(pair_t *pair, const source_t *memory, int count, uint32_t length, uint32_t tail,
                 uint32_t piece_count)
{
    static uint8_t heads[RDMUD_MAX_BATCH][RDMUD_MAX_MTU];
    rdmud_datagram_t datagrams[RDMUD_MAX_BATCH] = {0};
    const uint32_t head = length - tail;
    const uint32_t cut = head / (piece_count - 1);
    for (int i = 0; i < count; i++) {
        uint8_t *place = memory->bytes + (size_t) i * tail;
        fill(heads[i], i, length);
        memcpy(place, &heads[i][head], tail);
        datagrams[i] =
            (rdmud_datagram_t){.length = length,
                               .piece_count = piece_count,
                               .is_pinned = true,
                               .local_key = memory->pin.local_key,
                               .pieces = {{heads[i], cut}, {&heads[i][cut], head - cut}}};
        datagrams[i].pieces[piece_count - 1] = (rdmud_piece_t){place, tail};
    }
    int taken = pair->sender->ops->send(pair->sender, &pair->route, datagrams, count);
    for (int i = 0; i < count; i++) {
        memset(heads[i], 0xee, length);
    }
    return taken;
}

static int await_arrivals(rdmud_link_t *link, rdmud_arrival_t **arrivals)
{
    time_t deadline = time(NULL) + LINK_WAIT_SECONDS;
    for (;;) {
        int count = link->ops->poll(link, arrivals);
        if (0 != count) {
            assert_in_range(count, 1, RDMUD_MAX_POLL);
            return count;
        }
        if (time(NULL) > deadline) {
            fail_msg("nothing arrived in %d s", LINK_WAIT_SECONDS);
        }
    }
}

void verify(const uint8_t *bytes, int number, uint32_t length)
{
    uint8_t wanted[RDMUD_MAX_MTU];
    fill(wanted, number, length);
    assert_memory_equal(wanted, bytes, length);
}

int expect(rdmud_link_t *link, int first, const uint32_t *lengths, int count)
{
    int arrival_count = 0;
    for (int seen = 0; seen < count;) {
        rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
        int polled = await_arrivals(link, arrivals);
        for (int i = 0; i < polled; i++) {
            rdmud_arrival_t *arrival = arrivals[i];
            assert_ptr_equal(link, arrival->link);
            for (uint32_t at = 0; at < arrival->length; at += arrival->stride, seen++) {
                assert_true(seen < count);
                assert_int_equal(lengths[seen], RDMUD_MIN(arrival->stride, arrival->length - at));
                verify(arrival->data + at, first + seen, lengths[seen]);
            }
            link->ops->release(link, arrival);
        }
        arrival_count += polled;
    }
    return arrival_count;
}

void poll_nothing(rdmud_link_t *link)
{
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
    assert_int_equal(0, link->ops->poll(link, arrivals));
}

void transfer(pair_t *pair, const uint32_t *lengths, int count, uint32_t piece_count)
{
    time_t deadline = time(NULL) + LINK_WAIT_SECONDS;
    for (int done = 0; done < count;) {
        int wanted = RDMUD_MIN(count - done, (int) pair->receiver->receive_room);
        int taken = offer(pair->sender, &pair->route, done, lengths + done, wanted, piece_count);
        if (taken < wanted) {
            poll_nothing(pair->sender);
        }
        expect(pair->receiver, done, lengths + done, taken);
        done += taken;
        if (time(NULL) > deadline) {
            fail_msg("the sender is stuck after %d of %d datagrams", done, count);
        }
    }
}

/* Polls the sender until it takes the datagram. */
static void send_one(pair_t *pair, int number, uint32_t length)
{
    time_t deadline = time(NULL) + LINK_WAIT_SECONDS;
    while (0 == offer_one(pair, number, length)) {
        assert_true(time(NULL) <= deadline);
        poll_nothing(pair->sender);
    }
}

rdmud_arrival_t *borrow(rdmud_link_t *link)
{
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
    assert_int_equal(1, await_arrivals(link, arrivals));
    return arrivals[0];
}

uint32_t *equal_lengths(uint32_t length)
{
    static uint32_t lengths[RDMUD_MAX_BATCH];
    for (int i = 0; i < RDMUD_MAX_BATCH; i++) {
        lengths[i] = length;
    }
    return lengths;
}

void check_every_size(pair_t *pair)
{
    uint32_t mtu = pair->sender->address.mtu;
    for (uint32_t length = 1; length <= mtu; length += length < 520 || length > mtu - 62 ? 1 : 61) {
        transfer(pair, &length, 1, 1);
        transfer(pair, &length, 1, 2 + length % 2);
    }
    assert_int_equal(0, pair->sender->errors);
}

void check_mixed_batches(pair_t *pair)
{
    unsigned seed = 1;
    uint32_t mtu = pair->sender->address.mtu;
    for (uint32_t round = 0; round < 24; round++) {
        uint32_t lengths[RDMUD_MAX_BATCH];
        uint32_t length = mtu;
        for (int i = 0; i < RDMUD_MAX_BATCH; i++) {
            if (0 == (uint32_t) rand_r(&seed) % (1 + round * 4)) {
                length = 1 + (uint32_t) rand_r(&seed) % (0 == round % 2 ? mtu : RDMUD_MIN_MTU);
            }
            lengths[i] = length;
        }
        transfer(pair, lengths, RDMUD_MAX_BATCH, 1 + round % RDMUD_MAX_PIECES);
    }
    assert_int_equal(0, pair->sender->errors);
}

void check_gathers(pair_t *pair)
{
    const uint32_t mtu = pair->sender->address.mtu;
    source_t memory = pin_for_gathers(pair->sender);
    for (uint32_t round = 0; round < 40; round++) {
        uint32_t length = 0 == round % 4 ? 50 + round * (mtu - 50) / 40 : mtu;
        int count = (int) RDMUD_MIN(1 + round, pair->receiver->receive_room);
        int taken = offer_pinned(pair, &memory, count, length, length - 2 - round, 2 + round % 2);
        expect(pair->receiver, 0, equal_lengths(length), taken);
        poll_nothing(pair->sender);
        transfer(pair, &mtu, 1, 2); /* a request that gathered is used again for a copy */
    }
    unpin_and_free(&memory);
    assert_int_equal(0, pair->sender->errors);
}

void check_route_back(pair_t *pair)
{
    const uint32_t length = 100;
    rdmud_link_t *receiver = pair->receiver;
    rdmud_route_t back;
    rdmud_route_t published;
    send_one(pair, 0, length);
    rdmud_arrival_t *arrival = borrow(receiver);
    assert_int_equal(0, receiver->ops->route_back(receiver, arrival, SENDER_NAME, &back));
    receiver->ops->release(receiver, arrival);
    assert_int_equal(1, offer(receiver, &back, 7, &length, 1, 1));
    expect(pair->sender, 7, &length, 1);
    assert_int_equal(0, receiver->ops->route_to(receiver, &pair->sender->address, &published));
    assert_memory_equal(&published, &back, sizeof(back));
}

void check_loans(pair_t *pair, int count)
{
    const uint32_t length = 200;
    rdmud_arrival_t *loans[RDMUD_MAX_BATCH];
    for (int i = 0; i < count; i++) {
        send_one(pair, 1000 + i, length);
        loans[i] = borrow(pair->receiver);
    }
    for (int i = 0; i < 300; i++) {
        transfer(pair, &length, 1, 1);
    }
    for (int parity = 1; parity >= 0; parity--) {
        for (int i = parity; i < count; i += 2) {
            verify(loans[i]->data, 1000 + i, length);
            pair->receiver->ops->release(pair->receiver, loans[i]);
        }
    }
    transfer(pair, equal_lengths(length), RDMUD_MAX_BATCH, 1);
}

void check_arm(pair_t *pair)
{
    const uint32_t length = 8;
    for (int round = 0; round < 3; round++) {
        struct pollfd sleeper = {.fd = pair->receiver->ops->arm(pair->receiver), .events = POLLIN};
        poll_nothing(pair->receiver);
        assert_int_equal(0, poll(&sleeper, 1, 0));
        send_one(pair, round, length);
        assert_int_equal(1, poll(&sleeper, 1, LINK_WAIT_SECONDS * 1000));
        expect(pair->receiver, round, &length, 1);
    }
}

bool find_verbs_ports(rdmud_port_t *near_port, rdmud_port_t *far_port)
{
    char why_none[RDMUD_TEXT_SIZE];
    rdmud_link_settings_t settings = default_settings(NULL);
    rdmud_port_t *ports = NULL;
    int count = rdmud_ports_find(RDMUD_PORT_VERBS, &settings, &ports, why_none);
    bool found = count > 0 && '\0' == ports[0].why_not[0];
    if (found) {
        *near_port = *far_port = ports[0];
    } else {
        printf("skipped: %s\n", 0 == count ? why_none : ports[0].why_not);
    }
    for (int i = count - 1; found && i > 0; i--) {
        if ('\0' == ports[i].why_not[0] && near_port->address.mtu == ports[i].address.mtu
            && rdmud_address_affinity(&near_port->address, &ports[i].address, true) > 0) {
            *far_port = ports[i];
        }
    }
    if (found) {
        printf("from %s to %s\n", near_port->name, far_port->name);
    }
    free(ports);
    return found;
}

void limit_memlock(size_t soft, size_t hard)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    assert_int_equal(0, syscall(SYS_capget, &header, sets));
    sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
    assert_int_equal(0, syscall(SYS_capset, &header, sets));
    assert_int_equal(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){soft, hard}));
}

void check_marks(pair_t (*start)(rdmud_link_settings_t), rdmud_link_settings_t settings)
{
    static const int classes[] = {0, 2, 3, 48, 105, 106, 107};
    for (int i = 0; i < COUNT_OF(classes); i++) {
        settings.traffic_class = classes[i];
        pair_t pair = start(settings);
        const rdmud_link_ops_t *ops = pair.receiver->ops;
        for (int count = 1; count <= 2; count++) { /* two may arrive as a train */
            assert_int_equal(count,
                             offer(pair.sender, &pair.route, 0, equal_lengths(100), count, 1));
            for (uint32_t bytes = 0; bytes < 100U * count;) {
                rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
                for (int n = await_arrivals(pair.receiver, arrivals); n > 0; n--) {
                    rdmud_arrival_t *arrival = arrivals[n - 1];
                    assert_int_equal(100, arrival->stride);
                    assert_int_equal(3 == classes[i] % 4, ops->is_marked(pair.receiver, arrival));
                    bytes += arrival->length;
                    ops->release(pair.receiver, arrival);
                }
            }
        }
        close_pair(&pair);
    }
}
