#include "tests/link/verbs/rc/support.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum {
    SHORT_LENGTH = 100,
    QUIET_POLLS = 2000, /* without progress, after which a sender counts as held up */
};

rdmud_link_settings_t rc_settings(const char *include)
{
    rdmud_link_settings_t settings = default_settings(include);
    settings.rc_max = 3;
    settings.send_depth = settings.receive_depth = 4;
    return settings;
}

void open_ep(rdmud_link_t *port, ep_t *ep)
{
    assert_non_null(port->rc);
    *ep = (ep_t){.rc = port->rc};
    assert_int_equal(0, ep->rc->ops->open(ep->rc, ep, &ep->route, &ep->token));
}

void close_ep(ep_t *ep)
{
    assert_int_equal(0, ep->rc->ops->close(ep->rc, &ep->route));
    ep->route.opaque[0] = UINT64_MAX;
}

int connect_ep(ep_t *ep, const ep_t *other, bool leads)
{
    return ep->rc->ops->connect(ep->rc, &ep->route, &other->token, leads);
}

void take_events(rdmud_rc_t *rc)
{
    rdmud_rc_event_t event;
    for (bool had_events = rc->has_events; rc->ops->next_event(rc, &event);) {
        ep_t *ep = event.owner;
        assert_true(had_events);
        assert_int_not_equal(UINT64_MAX, ep->route.opaque[0]);
        assert_true(0 == ep->closes && (0 == ep->breaks || RDMUD_RC_CLOSED == event.kind));
        ep->opens += RDMUD_RC_OPENED == event.kind;
        ep->closes += RDMUD_RC_CLOSED == event.kind;
        ep->ups += RDMUD_RC_UP == event.kind;
        ep->breaks += RDMUD_RC_BROKEN == event.kind;
        ep->dones += RDMUD_RC_DONE == event.kind;
        ep->last_cookie = event.cookie;
        assert_in_range(ep->ups, 0, 1);
    }
}

static void poll_events(ep_t *ep)
{
    poll_nothing(&ep->rc->link);
    take_events(ep->rc);
}

void await_count(ep_t *a, ep_t *b, const int *count, int wanted)
{
    for (time_t deadline = time(NULL) + LINK_WAIT_SECONDS; *count < wanted;) {
        poll_events(a);
        poll_events(b);
        if (time(NULL) > deadline) {
            fail_msg("%d of %d events came; breaks: %d, %d", *count, wanted, a->breaks, b->breaks);
        }
    }
    assert_int_equal(wanted, *count);
}

void connect_eps(const pair_t *ports, ep_t *near, ep_t *far)
{
    open_ep(ports->sender, near);
    open_ep(ports->receiver, far);
    assert_int_equal(0, connect_ep(near, far, true));
    assert_int_equal(0, connect_ep(far, near, false));
    await_count(near, far, &near->ups, 1);
    await_count(near, far, &far->ups, 1);
}

void start_wire(wire_t *wire, rdmud_link_settings_t near, rdmud_link_settings_t far)
{
    wire->ports = start_pair(RDMUD_PORT_VERBS, near, far);
    connect_eps(&wire->ports, &wire->near, &wire->far);
}

pair_t one_way(const ep_t *from, const ep_t *to)
{
    return (pair_t){&from->rc->link, &to->rc->link, from->route};
}

void fail_ep(const ep_t *ep)
{
    struct ibv_qp_attr failed = {.qp_state = IBV_QPS_ERR};
    struct ibv_qp *qp = inside(ep)->qp;
    assert_int_equal(0, ibv_modify_qp(qp, &failed, IBV_QP_STATE));
}

pinned_t pin_memory(rdmud_rc_t *rc, size_t length, unsigned access, int seed)
{
    pinned_t memory = {.rc = rc, .length = length};
    memory.bytes = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(MAP_FAILED, memory.bytes);
    for (size_t i = 0; i < length; i++) {
        memory.bytes[i] = (uint8_t) ((size_t) seed + i + i / 251);
    }
    if (0 == (access & (RDMUD_ACCESS_LOCAL_WRITE | RDMUD_ACCESS_REMOTE_WRITE))) {
        assert_int_equal(0, mprotect(memory.bytes, length, PROT_READ));
    }
    assert_int_equal(0, rc->link.ops->pin(&rc->link, memory.bytes, length, access, &memory.pin));
    return memory;
}

void unpin_memory(const pinned_t *memory)
{
    memory->rc->link.ops->unpin(&memory->rc->link, &memory->pin);
    munmap(memory->bytes, memory->length);
}

bool start_transfer(ep_t *ep, const pinned_t *local, const pinned_t *remote, size_t offset,
                    uint32_t length, bool is_write)
{
    const rdmud_transfer_t transfer = {.local = local->bytes + offset,
                                       .remote = (uintptr_t) remote->bytes + offset,
                                       .length = length,
                                       .local_key = local->pin.local_key,
                                       .remote_key = remote->pin.remote_key,
                                       .is_write = is_write,
                                       .is_aside = ep->writes_aside,
                                       .cookie = local->bytes + offset};
    return ep->rc->ops->transfer(ep->rc, &ep->route, &transfer);
}

/* Also polls the receiver when nothing is taken, since credits may be waiting on that. */
static void carry(pair_t *pair, const uint32_t *lengths, int count, uint32_t piece_count)
{
    time_t deadline = time(NULL) + LINK_WAIT_SECONDS;
    for (int done = 0; done < count;) {
        int taken =
            offer(pair->sender, &pair->route, done, lengths + done, count - done, piece_count);
        if (0 == taken) {
            poll_nothing(pair->sender);
            poll_nothing(pair->receiver);
        }
        expect(pair->receiver, done, lengths + done, taken);
        done += taken;
        if (time(NULL) > deadline) {
            fail_msg("the sender is stuck after %d of %d datagrams", done, count);
        }
    }
}

static void assert_unbroken(wire_t *wire)
{
    poll_events(&wire->near);
    poll_events(&wire->far);
    assert_int_equal(0, wire->near.breaks + wire->far.breaks);
}

static uint32_t longest_message(const wire_t *wire)
{
    return RDMUD_MIN(wire->near.rc->max_message, wire->far.rc->max_message);
}

/* Fills the connection from pinned memory, with headers of every length up to one that is too long
 * to be gathered. */
void check_pinned_datagrams(const wire_t *wire)
{
    pair_t way = one_way(&wire->near, &wire->far);
    pair_t *pair = &way;
    uint32_t longest = longest_message(wire);
    source_t memory = pin_for_gathers(pair->sender);
    time_t deadline = time(NULL) + LINK_WAIT_SECONDS;
    for (uint32_t head = 12; head < RDMUD_RC_SHORT_SIZE + 61 && head < longest;) {
        uint32_t length = 0 == head % 2 ? longest : RDMUD_MIN(2 * head, longest);
        int count = (int) RDMUD_MIN(RDMUD_MAX_BATCH * pair->sender->address.mtu / length, 40U);
        int taken = offer_pinned(pair, &memory, count, length, length - head, 2 + head / 2 % 2);
        expect(pair->receiver, 0, equal_lengths(length), taken);
        poll_nothing(pair->sender);
        poll_nothing(pair->receiver);
        head += 0 == taken ? 0 : 61;
        assert_true(time(NULL) <= deadline);
    }
    unpin_and_free(&memory);
}

/* Sends by `send_one` for as long as that takes any, while one arrival stays on loan. */
static void carry_singly(pair_t *pair)
{
    static const uint8_t lent[] = "on loan";
    rdmud_link_t *link = pair->sender;
    rdmud_arrival_t *loan = NULL;
    time_t deadline = time(NULL) + LINK_WAIT_SECONDS;
    while (pair->receiver->receive_room > 1 && NULL == loan) {
        poll_nothing(link);
        poll_nothing(pair->receiver);
        loan = link->ops->send_one(link, &pair->route, lent, sizeof(lent)) ? borrow(pair->receiver)
                                                                           : NULL;
        assert_true(time(NULL) <= deadline);
    }
    for (uint32_t sent = 0, seen = 0; seen < 300;) {
        while (sent < 300 && link->ops->send_one(link, &pair->route, &sent, sizeof(sent))) {
            sent++;
        }
        poll_nothing(link);
        rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
        int count = pair->receiver->ops->poll(pair->receiver, arrivals);
        for (int i = 0; i < count; i++, seen++) {
            assert_int_equal(sizeof(seen), arrivals[i]->length);
            assert_memory_equal(&seen, arrivals[i]->data, sizeof(seen));
            pair->receiver->ops->release(pair->receiver, arrivals[i]);
        }
        assert_true(time(NULL) <= deadline);
    }
    if (NULL != loan) {
        assert_memory_equal(lent, loan->data, sizeof(lent));
        pair->receiver->ops->release(pair->receiver, loan);
    }
}

/* Enough datagrams go each way for the credits to wrap round. The endpoint that does not lead
 * sends first. */
void check_datagrams(wire_t *wire)
{
    pair_t ways[] = {one_way(&wire->far, &wire->near), one_way(&wire->near, &wire->far)};
    uint32_t mtu = RDMUD_MIN(ways->sender->address.mtu, ways->receiver->address.mtu);
    unsigned seed = 1;
    for (uint32_t round = 0; round < 2 * RDMUD_MAX_PIECES; round++) {
        uint32_t lengths[RDMUD_MAX_BATCH] = {1, mtu, longest_message(wire)};
        for (int i = 3; i < RDMUD_MAX_BATCH; i++) {
            lengths[i] = 1 + (uint32_t) rand_r(&seed) % (0 == i % 2 ? mtu : RDMUD_MIN_MTU);
        }
        carry(&ways[round % 2], lengths, RDMUD_MAX_BATCH, 1 + round / 2);
        for (int i = 0; i < 16; i++) {
            carry(&ways[round % 2], &lengths[i], 1, 1 + round / 2);
        }
    }
    carry_singly(&ways[1]);
    assert_unbroken(wire);
    assert_int_equal(0, ways[0].sender->errors + ways[1].sender->errors);
}

/* A full set of transfers, the first of them long, and a byte left untouched after each. */
static void check_one_kind(ep_t *ep, ep_t *other, uint32_t longest, bool is_write)
{
    const uint32_t depth = ep->rc->transfer_depth;
    const size_t total = longest + 1 + (size_t) depth * (depth + 1) * 20;
    pinned_t local = pin_memory(ep->rc, total, is_write ? 0 : RDMUD_ACCESS_LOCAL_WRITE, 1);
    pinned_t remote = pin_memory(
        other->rc, total, is_write ? RDMUD_ACCESS_REMOTE_WRITE : RDMUD_ACCESS_REMOTE_READ, 2);
    size_t starts[RDMUD_RC_TRANSFERS + 1] = {0};
    int dones = ep->dones;
    for (uint32_t i = 0; i < depth; i++) {
        uint32_t length = 0 == i ? longest : 1 + (i - 1) * 37;
        assert_true(start_transfer(ep, &local, &remote, starts[i], length, is_write));
        starts[i + 1] = starts[i] + length + 1;
    }
    assert_false(start_transfer(ep, &local, &remote, 0, 1, is_write));
    await_count(ep, other, &ep->dones, dones + (int) depth);
    assert_ptr_equal(local.bytes + starts[depth - 1], ep->last_cookie);
    for (uint32_t i = depth; i-- > 0;) {
        size_t gap = starts[i + 1] - 1;
        assert_int_equal(
            0, memcmp(local.bytes + starts[i], remote.bytes + starts[i], gap - starts[i]));
        assert_int_not_equal(local.bytes[gap], remote.bytes[gap]);
    }
    unpin_memory(&local);
    unpin_memory(&remote);
}

void check_transfers(wire_t *wire, uint32_t longest)
{
    for (int is_write = 0; is_write < 2; is_write++) {
        check_one_kind(&wire->far, &wire->near, longest, is_write);
        check_one_kind(&wire->near, &wire->far, longest, is_write);
    }
    wire->near.writes_aside = true;
    check_one_kind(&wire->near, &wire->far, longest, true);
    wire->near.writes_aside = false;
    assert_unbroken(wire);
}

/* The receiver keeps every buffer while the sender sends all that it can. */
void check_overrun(wire_t *wire)
{
    static rdmud_arrival_t *loans[1024];
    pair_t pair = one_way(&wire->near, &wire->far);
    const rdmud_rc_port_t *port = rdmud_rc_port_of(pair.receiver);
    const int buffers = (int) (0 == port->srq_depth ? port->credits : port->srq_depth);
    int sent = 0;
    int held = 0;
    time_t deadline = time(NULL) + LINK_WAIT_SECONDS;
    for (int quiet = 0; held < buffers || quiet < QUIET_POLLS; quiet++) {
        int taken = offer_one(&pair, sent, SHORT_LENGTH);
        sent += taken;
        quiet = 0 == taken ? quiet : 0;
        poll_nothing(pair.sender);
        held += pair.receiver->ops->poll(pair.receiver, loans + held);
        assert_true(held <= buffers && time(NULL) <= deadline);
    }
    for (int i = held - 1; i >= 0; i--) {
        verify(loans[i]->data, i, SHORT_LENGTH);
        pair.receiver->ops->release(pair.receiver, loans[i]);
    }
    assert_in_range(sent - held, 0, RDMUD_MAX_BATCH);
    expect(pair.receiver, held, equal_lengths(SHORT_LENGTH), sent - held);
    carry(&pair, equal_lengths(SHORT_LENGTH), RDMUD_MAX_BATCH, 1);
    assert_unbroken(wire);
}

static void spoil(rdmud_rc_ep_address_t *ep_address, int way)
{
    rdmud_address_t *address = &ep_address->address;
    address->fabric = 0 == way ? 0 : address->fabric;
    address->port = 1 == way ? 0 : 2 == way ? 1U << 24 : address->port;
    address->mtu = 3 == way ? RDMUD_MIN_MTU - 1 : 4 == way ? UINT16_MAX : address->mtu;
    ep_address->credits = 5 == way ? 0 : ep_address->credits;
    ep_address->reads = 6 == way ? 0 : ep_address->reads;
    ep_address->has_srq = 7 == way ? 2 : ep_address->has_srq;
    ep_address->max_message = 8 == way ? address->mtu - 1 : ep_address->max_message;
}

void check_bad_tokens(const pair_t *ports)
{
    ep_t far;
    open_ep(ports->receiver, &far);
    for (int way = 0; way < 9; way++) {
        ep_t near;
        ep_t forged = far;
        rdmud_rc_ep_address_t ep_address;
        memcpy(&ep_address, &far.token, sizeof(ep_address));
        spoil(&ep_address, way);
        memcpy(&forged.token, &ep_address, sizeof(ep_address));
        open_ep(ports->sender, &near);
        assert_int_equal(EINVAL, connect_ep(&near, &forged, true));
        poll_events(&near);
        assert_int_equal(0, near.ups + near.breaks);
        close_ep(&near);
    }
    close_ep(&far);
}

/* Memory that is exposed for one direction gives nothing in the other. */
void check_bad_key(const pair_t *ports)
{
    for (int is_write = 0; is_write < 2; is_write++) {
        ep_t near;
        ep_t far;
        connect_eps(ports, &near, &far);
        pinned_t local = pin_memory(near.rc, SHORT_LENGTH, RDMUD_ACCESS_LOCAL_WRITE, 1);
        pinned_t remote =
            pin_memory(far.rc, SHORT_LENGTH,
                       is_write ? RDMUD_ACCESS_REMOTE_READ : RDMUD_ACCESS_REMOTE_WRITE, 2);
        assert_true(start_transfer(&near, &local, &remote, 0, SHORT_LENGTH, is_write));
        await_count(&near, &far, &near.breaks, 1);
        assert_int_equal(0, near.dones);
        assert_false(start_transfer(&near, &local, &remote, 0, SHORT_LENGTH, is_write));
        close_ep(&near);
        close_ep(&far);
        assert_int_equal(1, local.bytes[0]);
        assert_int_equal(2, remote.bytes[0]);
        unpin_memory(&local);
        unpin_memory(&remote);
    }
}

/* Whichever endpoint fails, one that sends finds out. */
void check_forced_error(const pair_t *ports)
{
    for (int fails_near = 0; fails_near < 2; fails_near++) {
        ep_t near;
        ep_t far;
        connect_eps(ports, &near, &far);
        pair_t pair = one_way(&near, &far);
        fail_ep(fails_near ? &near : &far);
        (void) offer_one(&pair, 0, SHORT_LENGTH);
        await_count(&near, &far, &near.breaks, 1);
        assert_int_equal(0, offer_one(&pair, 0, SHORT_LENGTH));
        close_ep(&near);
        close_ep(&far);
    }
}

/* Two connections have a datagram waiting. One or both are closed, and the next endpoint takes the
 * index, and perhaps the QP number, of the first. */
void check_owners(const pair_t *ports)
{
    for (int closed = 1; closed <= 2; closed++) {
        wire_t wires[3];
        for (int i = 0; i < 2; i++) {
            connect_eps(ports, &wires[i].near, &wires[i].far);
        }
        for (int i = 0; i < 2; i++) {
            pair_t pair = one_way(&wires[i].near, &wires[i].far);
            assert_int_equal(1, offer_one(&pair, i, SHORT_LENGTH));
        }
        for (int i = 0; i < closed; i++) {
            poll_nothing(&wires[i].near.rc->link);
            close_ep(&wires[i].far);
            close_ep(&wires[i].near);
        }
        rdmud_link_t *receiver = &ports->receiver->rc->link;
        for (int i = closed; i < COUNT_OF(wires); i++) {
            if (2 == i) {
                connect_eps(ports, &wires[i].near, &wires[i].far);
                pair_t pair = one_way(&wires[i].near, &wires[i].far);
                assert_int_equal(1, offer_one(&pair, i, SHORT_LENGTH));
            }
            rdmud_arrival_t *arrival = borrow(receiver);
            assert_ptr_equal(&wires[i].far, arrival->owner);
            assert_int_equal(0, (uintptr_t) arrival->data % sizeof(uint64_t));
            verify(arrival->data, i, SHORT_LENGTH);
            receiver->ops->release(receiver, arrival);
        }
        for (int i = closed; i < COUNT_OF(wires); i++) {
            close_ep(&wires[i].far);
            close_ep(&wires[i].near);
        }
    }
}

/* Endpoints come and go, with a loan out and with completions and events untaken, beside a
 * connection whose datagrams are waiting. That one loses none, and no buffer either. */
void check_close_amid_traffic(wire_t *wire)
{
    pair_t steady = one_way(&wire->near, &wire->far);
    const uint32_t *lengths = equal_lengths(SHORT_LENGTH);
    pinned_t local = pin_memory(wire->near.rc, SHORT_LENGTH, 0, 1);
    pinned_t remote = pin_memory(wire->far.rc, SHORT_LENGTH, RDMUD_ACCESS_REMOTE_WRITE, 2);
    for (int round = 0; round < 6; round++) {
        ep_t near;
        ep_t far;
        connect_eps(&wire->ports, &near, &far);
        pair_t passing = one_way(&near, &far);
        assert_int_equal(1, offer_one(&passing, 77, SHORT_LENGTH));
        rdmud_arrival_t *loan = borrow(passing.receiver);
        int taken = offer(steady.sender, &steady.route, 0, lengths, 3, 1);
        assert_true(start_transfer(&near, &local, &remote, 0, SHORT_LENGTH, true));
        close_ep(&far);
        close_ep(&near);
        expect(steady.receiver, 0, lengths, taken);
        carry(&steady, lengths, 40, 1);
        verify(loan->data, 77, SHORT_LENGTH);
        passing.receiver->ops->release(passing.receiver, loan);
        assert_unbroken(wire);
    }
    unpin_memory(&local);
    unpin_memory(&remote);
    check_overrun(wire);
}
