#include "tests/sim/link.h"

#include <errno.h>
#include <string.h>

#include "link/datagram.h"
#include "tests/sim/check.h"
#include "tests/sim/heap.h"

enum {
    MAX_TRAIN_BYTES = 65535
};

#define JAM_RECHECK (20 * RDMUD_MICROSECOND)

struct sim_loan {
    rdmud_arrival_t arrival;
    sim_port_t *source;
    bool is_marked;
    uint8_t *block; /* NULL while not on loan */
};

static sim_link_t *link_of(rdmud_link_t *base)
{
    return RDMUD_CONTAINER_OF(base, sim_link_t, base);
}

static sim_link_t *link_at(sim_port_t *port)
{
    return RDMUD_CONTAINER_OF(port, sim_link_t, port);
}

/* A route names its maker too, to catch one that is blank or used on the wrong link. */
static rdmud_route_t route_between(const sim_link_t *link, uint32_t port_number)
{
    return (rdmud_route_t){{port_number, link->port.number, ~(uint64_t) port_number}};
}

static sim_port_t *follow_route(const sim_link_t *link, const rdmud_route_t *route)
{
    rdmud_route_t expected = route_between(link, (uint32_t) route->opaque[0]);
    SIM_CHECK(0 == memcmp(route, &expected, sizeof(expected)), "a route this link never made");
    return link->port.network->ports[route->opaque[0]];
}

static void check_datagram(const rdmud_datagram_t *datagram, uint32_t mtu)
{
    SIM_CHECK(datagram->piece_count >= 1 && datagram->piece_count <= RDMUD_MAX_PIECES,
              "a datagram of %u pieces", datagram->piece_count);
    size_t sum = 0;
    for (uint32_t i = 0; i < datagram->piece_count; i++) {
        SIM_CHECK(0 != datagram->pieces[i].length, "an empty piece");
        sum += datagram->pieces[i].length;
    }
    SIM_CHECK(sum == datagram->length, "pieces of %zu bytes claim %u", sum, datagram->length);
    SIM_CHECK(sum <= mtu, "%zu bytes on a path that carries %u", sum, mtu);
}

void sim_link_check_batch(uint32_t mtu, const rdmud_datagram_t *datagrams, int count)
{
    SIM_CHECK(count >= 1 && count <= RDMUD_MAX_BATCH, "a batch of %d datagrams", count);
    for (int i = 0; i < count; i++) {
        check_datagram(&datagrams[i], mtu);
    }
}

static void transmit(sim_link_t *link, sim_port_t *to, const rdmud_datagram_t *datagram,
                     uint32_t length)
{
    sim_packet_t *packet = sim_packet_create(&link->port, to, length);
    SIM_CHECK(!datagram->is_pinned || sim_link_can_pin(link),
              "a pinned piece on a port without an adapter");
    packet->gather = sim_gather_begin(&link->pins, datagram);
    link->gathers += datagram->is_pinned;
    memset(rdmud_datagram_flatten(datagram, packet->data), 0, length - datagram->length);
    if (NULL != link->config.adapter) {
        sim_adapter_post(link->config.adapter, &link->fifo,
                         (sim_request_t){link_at(to)->config.adapter, length, SIM_DETH, NULL,
                                         sim_network_expect(packet)});
        link->taken++;
        return;
    }
    link->busy_until = RDMUD_MAX(link->busy_until, link->port.network->clock->now)
                       + sim_wire_time(datagram->length, link->config.gigabits);
    link->departures[link->taken++ % link->config.send_depth] = link->busy_until;
    sim_network_carry(packet, link->busy_until);
}

static bool is_resolving(const sim_link_t *link)
{
    return link->port.network->clock->now < link->resolved_at;
}

static int link_send(rdmud_link_t *base, const rdmud_route_t *route,
                     const rdmud_datagram_t *datagrams, int count)
{
    sim_link_t *link = link_of(base);
    sim_port_t *to = follow_route(link, route);
    sim_random_t *random = link->port.network->random;

    const sim_link_t *remote = link->port.network->has_lies ? link : link_at(to);
    sim_link_check_batch(RDMUD_MIN(link->config.mtu, remote->config.mtu), datagrams, count);

    uint32_t taken =
        link->jammed || is_resolving(link) ? 0 : RDMUD_MIN((uint32_t) count, base->send_room);
    if (0 != taken && sim_chance(random, link->config.balk)) {
        taken = sim_between(random, 0, taken - 1);
    }
    for (uint32_t i = 0; i < taken; i++) {
        bool pads = link->config.train > 1 && 0 != i && datagrams[i].may_pad;
        transmit(link, to, &datagrams[i],
                 RDMUD_MAX(datagrams[i].length, pads ? datagrams[i - 1].length : 0));
    }
    base->send_room -= taken;
    base->posts += 0 != taken;
    link->offers++;
    link->refusals += taken != (uint32_t) count;
    return (int) taken;
}

static void renew_send_room(sim_link_t *link)
{
    uint32_t depth = link->config.send_depth;
    if (NULL != link->config.adapter) {
        link->departed = link->fifo.departed;
    }
    while (NULL == link->config.adapter && link->departed != link->taken
           && link->departures[link->departed % depth] <= link->port.network->clock->now) {
        link->departed++;
    }
    link->base.send_room = link->jammed ? 0 : depth - (uint32_t) (link->taken - link->departed);
}

rdmud_time_t sim_link_room_time(const sim_link_t *link)
{
    if (link->jammed) {
        return link->port.network->clock->now + JAM_RECHECK;
    }
    if (NULL != link->config.adapter || link->taken - link->departed < link->config.send_depth) {
        return 0;
    }
    return link->departures[link->departed % link->config.send_depth];
}

/* A train is packets of one source and one length, and perhaps a shorter one to end it. */
static uint32_t measure_train(const sim_link_t *link, uint32_t *count)
{
    const sim_packet_t *first = link->first_waiting;
    uint32_t bytes = first->length;
    *count = 1;
    for (const sim_packet_t *packet = first->next; NULL != packet; packet = packet->next) {
        if (*count == link->config.train || bytes != *count * first->length
            || packet->from != first->from || packet->is_marked != first->is_marked
            || 0 == packet->length || packet->length > first->length
            || bytes + packet->length > MAX_TRAIN_BYTES) {
            break;
        }
        bytes += packet->length;
        ++*count;
    }
    return bytes;
}

static sim_packet_t *take_waiting(sim_link_t *link)
{
    sim_packet_t *packet = link->first_waiting;
    link->first_waiting = packet->next;
    link->waiting--;
    return packet;
}

static rdmud_arrival_t *lend(sim_link_t *link)
{
    sim_loan_t *loan;
    do {
        loan = &link->loans[link->next_loan++ % link->config.buffers];
    } while (NULL != loan->block);

    uint32_t count;
    uint32_t bytes = measure_train(link, &count);
    size_t misalignment = sim_between(link->port.network->random, 0, 23);
    misalignment = misalignment < 8 ? misalignment : 0;
    loan->block = sim_allocate_dirty(misalignment + bytes);
    loan->source = link->first_waiting->from;
    loan->is_marked = link->first_waiting->is_marked;
    loan->arrival = (rdmud_arrival_t){.link = &link->base,
                                      .data = loan->block + misalignment,
                                      .length = bytes,
                                      .stride = link->first_waiting->length,
                                      .holders = UINT32_MAX / 3};
    for (uint8_t *cursor = loan->block + misalignment; 0 != count; count--) {
        sim_packet_t *packet = take_waiting(link);
        cursor = mempcpy(cursor, packet->data, packet->length);
        sim_free(packet);
    }
    link->on_loan++;
    return &loan->arrival;
}

static int link_poll(rdmud_link_t *base, rdmud_arrival_t **arrivals)
{
    sim_link_t *link = link_of(base);
    link->polls++;
    link->polled_at = link->port.network->clock->now;
    renew_send_room(link);
    int count = 0;
    while (count < RDMUD_MAX_POLL && 0 != link->waiting && link->on_loan < link->config.buffers) {
        arrivals[count++] = lend(link);
    }
    return count;
}

static sim_loan_t *loan_of(const sim_link_t *link, const rdmud_arrival_t *arrival)
{
    uintptr_t index = ((uintptr_t) arrival - (uintptr_t) link->loans) / sizeof(sim_loan_t);
    SIM_CHECK(index < link->config.buffers, "an arrival of another link");
    SIM_CHECK(NULL != link->loans[index].block, "an arrival that is not on loan");
    return &link->loans[index];
}

static void link_release(rdmud_link_t *base, rdmud_arrival_t *arrival)
{
    sim_link_t *link = link_of(base);
    sim_loan_t *loan = loan_of(link, arrival);
    sim_scrap(loan->block, (size_t) (arrival->data - loan->block) + arrival->length);
    *loan = (sim_loan_t){0};
    link->on_loan--;
}

static uint32_t link_backlog(const rdmud_link_t *base)
{
    const sim_link_t *link = RDMUD_CONTAINER_OF(base, sim_link_t, base);
    return (uint32_t) (link->taken - link->departed) * link->config.mtu;
}

static bool link_is_marked(const rdmud_link_t *base, const rdmud_arrival_t *arrival)
{
    return loan_of(RDMUD_CONTAINER_OF(base, sim_link_t, base), arrival)->is_marked;
}

static int link_route_to(rdmud_link_t *base, const rdmud_address_t *address, rdmud_route_t *route)
{
    sim_link_t *link = link_of(base);
    if (address->port >= link->port.network->port_count) {
        return EHOSTUNREACH;
    }
    if (is_resolving(link)) {
        return EINPROGRESS;
    }
    *route = route_between(link, address->port);
    return 0;
}

static int link_route_back(rdmud_link_t *base, const rdmud_arrival_t *arrival, rdmud_name_t sender,
                           rdmud_route_t *route)
{
    (void) sender;
    sim_link_t *link = link_of(base);
    sim_port_t *source = loan_of(link, arrival)->source;
    if (sim_chance(link->port.network->random, link->config.route_failure)) {
        return ENOMEM;
    }
    *route = route_between(link, source->number);
    return 0;
}

static int link_arm(rdmud_link_t *base)
{
    (void) base;
    sim_fail(__FILE__, __LINE__, "the engine must not sleep");
}

int sim_link_pin(sim_link_t *link, void *memory, size_t length, unsigned access, rdmud_pin_t *pin)
{
    if (sim_chance(link->port.network->random, link->config.pin_failure)) {
        return ENOMEM;
    }
    *pin = sim_pins_add(&link->pins, memory, length, access);
    return 0;
}

static int link_pin(rdmud_link_t *base, void *memory, size_t length, unsigned access,
                    rdmud_pin_t *pin)
{
    return sim_link_pin(link_of(base), memory, length, access, pin);
}

static void link_unpin(rdmud_link_t *base, const rdmud_pin_t *pin)
{
    sim_pins_remove(&link_of(base)->pins, pin);
}

static void link_close(rdmud_link_t *base)
{
    sim_link_t *link = link_of(base);
    SIM_CHECK(0 == link->on_loan, "%u arrivals were never returned", link->on_loan);
    while (0 != link->waiting) {
        sim_free(take_waiting(link));
    }
    sim_free(link->loans);
    sim_free(link->departures);
    link->port.deaf = true;
    base->ops = NULL;
}

static void receive(sim_port_t *port, sim_packet_t *packet)
{
    sim_link_t *link = link_at(port);
    if (NULL == link->base.ops || link->waiting == link->config.receive_room) {
        link->overruns++;
        sim_free(packet);
        return;
    }
    *(0 == link->waiting++ ? &link->first_waiting : &link->last_waiting->next) = packet;
    link->last_waiting = packet;
    link->wake(link);
}

void sim_link_inject(sim_link_t *from, sim_link_t *to, const void *data, uint32_t length)
{
    sim_packet_t *packet = sim_packet_create(&from->port, &to->port, length);
    memcpy(packet->data, data, length);
    receive(&to->port, packet);
}

void sim_link_open(sim_link_t *link, sim_network_t *network, const sim_link_config_t *config,
                   void (*wake)(sim_link_t *link))
{
#define COMMON_OPS                                                                            \
    .send = link_send, .poll = link_poll, .release = link_release, .route_to = link_route_to, \
    .route_back = link_route_back, .is_marked = link_is_marked, .arm = link_arm,              \
    .close = link_close
    static const rdmud_link_ops_t ops = {COMMON_OPS, .backlog = link_backlog};
    static const rdmud_link_ops_t adapter_ops = {COMMON_OPS, .pin = link_pin, .unpin = link_unpin};
    *link = (sim_link_t){.base = {.ops = config->can_pin ? &adapter_ops : &ops,
                                  .send_room = config->send_depth,
                                  .batch = config->batch,
                                  .receive_room = config->receive_room},
                         .port = {.receive = receive},
                         .config = *config,
                         .wake = wake,
                         .loans = sim_allocate(config->buffers * sizeof(sim_loan_t)),
                         .departures = sim_allocate(config->send_depth * sizeof(rdmud_time_t))};
    sim_network_attach(network, &link->port);
    link->pins.last_key = link->port.number << 24; /* so that another port's key is no good here */
    link->base.address = (rdmud_address_t){
        .port = link->port.number, .mtu = config->mtu, .fabric = RDMUD_FABRIC_UDP};
}
