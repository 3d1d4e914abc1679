#include "tests/sim/cubic.h"

#include <math.h>
#include <string.h>

#include "tests/sim/heap.h"

#define C 0.4
#define BETA 0.7
#define TIMEOUT (200 * RDMUD_MILLISECOND)

enum {
    SEGMENT = 1472,
    FIRST_WINDOW = 10
};

/* The front of a segment, and all of its ack. */
typedef struct header {
    uint64_t number;
    rdmud_time_t sent_at;
    bool was_marked;
} header_t;

static rdmud_time_t now_of(const sim_cubic_t *flow)
{
    return flow->sender.network->clock->now;
}

static void send_packet(sim_port_t *from, sim_port_t *to, header_t header, uint32_t length)
{
    sim_packet_t *packet = sim_packet_create(from, to, length);
    memset(packet->data, 0, length);
    memcpy(packet->data, &header, sizeof(header));
    sim_network_carry(packet, from->network->clock->now);
}

static header_t take_header(sim_packet_t *packet)
{
    header_t header;
    memcpy(&header, packet->data, sizeof(header));
    header.was_marked |= packet->is_marked;
    sim_free(packet);
    return header;
}

static void fill_window(sim_cubic_t *flow)
{
    if (flow->is_stopped) {
        return;
    }
    for (; flow->next - flow->settled < (uint64_t) flow->cwnd; flow->next++) {
        send_packet(&flow->sender, &flow->receiver,
                    (header_t){.number = flow->next, .sent_at = now_of(flow)}, SEGMENT);
    }
    sim_clock_set(flow->sender.network->clock, &flow->timeout, now_of(flow) + TIMEOUT);
}

/* A flow that has not regained its former window lowers its aim: fast convergence. */
static void reduce(sim_cubic_t *flow)
{
    flow->w_max = flow->cwnd < flow->w_max ? flow->cwnd * (1 + BETA) / 2 : flow->cwnd;
    flow->cwnd = flow->ssthresh = flow->w_est = fmax(flow->cwnd * BETA, 2);
    flow->k = cbrt(fmax(flow->w_max - flow->cwnd, 0) / C);
    flow->epoch = now_of(flow);
    flow->recovery_end = flow->next;
}

static void grow(sim_cubic_t *flow, rdmud_time_t rtt)
{
    if (flow->cwnd < flow->ssthresh) {
        flow->cwnd++;
        return;
    }
    double t = (double) (now_of(flow) - flow->epoch + rtt) / RDMUD_SECOND;
    double target = fmin(C * pow(t - flow->k, 3) + flow->w_max, 1.5 * flow->cwnd);
    flow->w_est += 3 * (1 - BETA) / (1 + BETA) / flow->cwnd;
    flow->cwnd = fmax(flow->cwnd + fmax(target - flow->cwnd, 0) / flow->cwnd, flow->w_est);
}

static void receive_ack(sim_port_t *port, sim_packet_t *packet)
{
    sim_cubic_t *flow = RDMUD_CONTAINER_OF(port, sim_cubic_t, sender);
    header_t ack = take_header(packet);
    if (ack.number < flow->settled) {
        return;
    }
    bool has_new_loss = ack.number > RDMUD_MAX(flow->settled, flow->recovery_end);
    flow->settled = ack.number + 1;
    if (ack.number >= flow->recovery_end) {
        if (has_new_loss || ack.was_marked) {
            reduce(flow);
        } else {
            grow(flow, now_of(flow) - ack.sent_at);
        }
    }
    fill_window(flow);
}

static void receive_segment(sim_port_t *port, sim_packet_t *packet)
{
    sim_cubic_t *flow = RDMUD_CONTAINER_OF(port, sim_cubic_t, receiver);
    flow->delivered_bytes += packet->length;
    send_packet(port, &flow->sender, take_header(packet), sizeof(header_t));
}

static void time_out(sim_alarm_t *alarm)
{
    sim_cubic_t *flow = RDMUD_CONTAINER_OF(alarm, sim_cubic_t, timeout);
    reduce(flow);
    flow->settled = flow->next;
    flow->cwnd = 1;
    fill_window(flow);
}

void sim_cubic_start(sim_cubic_t *flow, sim_network_t *network)
{
    *flow = (sim_cubic_t){.sender = {.receive = receive_ack},
                          .receiver = {.receive = receive_segment, .behind_bottleneck = true},
                          .timeout = {.ring = time_out},
                          .cwnd = FIRST_WINDOW,
                          .ssthresh = INFINITY};
    sim_network_attach(network, &flow->sender);
    sim_network_attach(network, &flow->receiver);
    fill_window(flow);
}

void sim_cubic_stop(sim_cubic_t *flow)
{
    flow->is_stopped = true;
    sim_clock_set(flow->sender.network->clock, &flow->timeout, RDMUD_NEVER);
}
