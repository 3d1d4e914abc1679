#include "tests/sim/network.h"

#include <string.h>

#include "tests/sim/heap.h"

void sim_network_attach(sim_network_t *network, sim_port_t *port)
{
    port->network = network;
    port->number = network->port_count++;
    network->ports = sim_resize(network->ports, network->port_count * sizeof(sim_port_t *));
    network->ports[port->number] = port;
}

void sim_network_destroy(sim_network_t *network)
{
    while (0 != network->clock->count) {
        sim_alarm_t *alarm = network->clock->heap[1];
        sim_clock_set(network->clock, alarm, RDMUD_NEVER);
        sim_free(alarm);
    }
    sim_free(network->ports);
}

sim_packet_t *sim_packet_create(sim_port_t *from, sim_port_t *to, uint32_t length)
{
    sim_packet_t *packet = sim_allocate_dirty(sizeof(*packet) + length);
    *packet = (sim_packet_t){.from = from, .to = to, .length = length};
    return packet;
}

static bool filtered(const sim_network_t *network, const sim_packet_t *packet)
{
    return NULL != network->filter && network->filter(network->filter_context, packet);
}

static bool lost_by_chance(sim_network_t *network)
{
    const sim_conditions_t *conditions = &network->conditions;
    if (0 == network->burst_left && sim_chance(network->random, conditions->burst_loss)) {
        network->burst_left = sim_between(network->random, 1, conditions->burst_length);
    }
    if (0 != network->burst_left) {
        network->burst_left--;
        return true;
    }
    return sim_chance(network->random, conditions->loss);
}

/* Moves `time` on to when the packet has passed. Returns false if the queue is full. */
static bool pass_bottleneck(sim_bottleneck_t *bottleneck, sim_packet_t *packet, rdmud_time_t *time)
{
    rdmud_time_t start = RDMUD_MAX(*time, bottleneck->busy_until);
    if (start - *time > sim_wire_time(bottleneck->queue_bytes, bottleneck->gigabits)) {
        bottleneck->dropped++;
        return false;
    }
    bottleneck->passed++;
    packet->is_marked =
        0 != bottleneck->marking_bytes
        && start - *time > sim_wire_time(bottleneck->marking_bytes, bottleneck->gigabits);
    bottleneck->busy_until = start + sim_wire_time(packet->length, bottleneck->gigabits);
    *time = bottleneck->busy_until;
    return true;
}

/* Frees the packet and returns false if its pinned piece can no longer be read. */
static bool gather(sim_packet_t *packet)
{
    if (sim_gather_finish(&packet->gather, packet->data)) {
        return true;
    }
    packet->to->network->lost++;
    packet->to->network->unpinned++;
    sim_free(packet);
    return false;
}

static void arrive(sim_alarm_t *alarm)
{
    sim_packet_t *packet = RDMUD_CONTAINER_OF(alarm, sim_packet_t, alarm);
    if (!gather(packet)) {
        return;
    }
    sim_port_t *to = packet->to;
    to->network->reordered += 0 != packet->serial && packet->serial < to->newest_serial;
    to->newest_serial = RDMUD_MAX(to->newest_serial, packet->serial);
    to->receive(to, packet);
}

static void travel(sim_network_t *network, sim_packet_t *packet, rdmud_time_t time, bool late)
{
    const sim_conditions_t *conditions = &network->conditions;
    time += conditions->delay;
    if (late) {
        time += sim_between(network->random, 0, conditions->lateness);
    }
    packet->alarm.ring = arrive;
    sim_clock_set(network->clock, &packet->alarm, time);
}

static void depart(sim_alarm_t *alarm)
{
    sim_packet_t *packet = RDMUD_CONTAINER_OF(alarm, sim_packet_t, alarm);
    sim_port_t *to = packet->to;
    sim_network_t *network = to->network;
    rdmud_time_t time = network->clock->now;

    packet->serial = ++network->carried;
    bool is_cut_off = packet->from->mute || to->deaf;
    network->cut_off += is_cut_off;
    if (filtered(network, packet) || is_cut_off
        || (0 != to->largest && packet->length > to->largest) || lost_by_chance(network)
        || (to->behind_bottleneck && !pass_bottleneck(&network->bottleneck, packet, &time))) {
        network->lost++;
        sim_free(packet);
        return;
    }
    if (NULL != packet->gather.pins && sim_chance(network->random, 0.25) && !gather(packet)) {
        return;
    }
    packet->is_marked |= sim_chance(network->random, network->conditions.marking);
    travel(network, packet, time, sim_chance(network->random, network->conditions.reordering));
    if (sim_chance(network->random, network->conditions.duplication)) {
        sim_packet_t *copy = sim_packet_create(packet->from, to, packet->length);
        memcpy(copy->data, packet->data, packet->length);
        copy->gather = packet->gather;
        network->duplicated++;
        travel(network, copy, time, true);
    }
}

sim_alarm_t *sim_network_expect(sim_packet_t *packet)
{
    packet->alarm.ring = depart;
    return &packet->alarm;
}

void sim_network_carry(sim_packet_t *packet, rdmud_time_t departure)
{
    sim_port_t *from = packet->from;
    sim_network_t *network = from->network;
    /* Before the bottleneck, or senders in lockstep with it would win every free place. */
    departure += sim_between(network->random, 0, network->conditions.jitter);
    from->last_departure = RDMUD_MAX(from->last_departure, departure);
    sim_clock_set(network->clock, sim_network_expect(packet), from->last_departure);
}
