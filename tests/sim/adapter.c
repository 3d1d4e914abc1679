#include "tests/sim/adapter.h"

#include "tests/sim/heap.h"
#include "tests/sim/network.h"

typedef struct sim_entry {
    struct sim_entry *next;
    sim_request_t request; /* what is left of it */
} sim_entry_t;

/* Gives a packet its time on a port, from `earliest` on, and returns when it has passed. */
static rdmud_time_t occupy(sim_fine_time_t *until, rdmud_time_t earliest, uint32_t bytes,
                           double gigabits)
{
    if (earliest > until->whole) {
        *until = (sim_fine_time_t){earliest, 0};
    }
    until->fraction += 8 * bytes / gigabits;
    rdmud_time_t whole = (rdmud_time_t) until->fraction;
    until->fraction -= (double) whole;
    return until->whole += whole;
}

/* Returns when the packet arrives. The switch forwards it while its tail is still coming. */
static rdmud_time_t send_packet(sim_adapter_t *adapter, sim_adapter_t *to, uint32_t length)
{
    rdmud_time_t now = adapter->clock->now;
    rdmud_time_t earliest = now + adapter->config.latency;
    uint32_t bytes = SIM_WIRE_HEADERS + ((length + 3) & ~3U);
    (void) occupy(&adapter->sending_until, now, bytes, adapter->config.gigabits);
    rdmud_time_t arrival = occupy(&to->receiving_until, earliest, bytes, to->config.gigabits);

    rdmud_time_t buffer = sim_wire_time(to->config.switch_buffer, to->config.gigabits);
    if (arrival - earliest > buffer) {
        adapter->pauses++;
        sim_adapter_pause(adapter, arrival - earliest - buffer / 2);
    }
    return arrival;
}

/* Returns false if the receiver has no buffer. The QP then goes on sending for a round trip, all of
 * which it must send again after the wait. */
static bool take_receive(sim_adapter_t *adapter, sim_fifo_t *fifo, sim_request_t *request)
{
    if (NULL != request->receives && 0 == *request->receives) {
        adapter->rnr_waits++;
        fifo->doomed_bytes = fifo->bytes;
        fifo->nak_at = adapter->clock->now + 2 * adapter->config.latency;
        fifo->resumes_at = fifo->nak_at + request->to->config.rnr_wait;
        return false;
    }
    if (NULL != request->receives) {
        --*request->receives;
        request->receives = NULL;
    }
    return true;
}

static void serve(sim_adapter_t *adapter, sim_fifo_t *fifo)
{
    sim_entry_t *entry = fifo->entries.head;
    sim_request_t *request = &entry->request;
    uint32_t mtu = RDMUD_MIN(adapter->config.mtu, request->to->config.mtu);
    if (adapter->clock->now < fifo->resumes_at || !take_receive(adapter, fifo, request)) {
        uint32_t length = (uint32_t) RDMUD_MIN(fifo->doomed_bytes, mtu);
        fifo->doomed_bytes -= length;
        (void) send_packet(adapter, request->to, length);
        return;
    }
    uint32_t length = RDMUD_MIN(request->length, mtu);
    rdmud_time_t arrival = send_packet(adapter, request->to, request->header + length);
    request->header = 0;
    request->length -= length;
    fifo->bytes -= length;
    if (0 == request->length) {
        sim_clock_set(adapter->clock, request->alarm, arrival);
        RDMUD_QUEUE_POP(&fifo->entries);
        sim_free(entry);
        fifo->departed++;
    }
}

static bool is_waiting(const sim_fifo_t *fifo, rdmud_time_t now)
{
    return now < fifo->resumes_at && (now >= fifo->nak_at || 0 == fifo->doomed_bytes);
}

/* Sends a packet if any FIFO can. Returns when to look again. */
static rdmud_time_t take_turn(sim_adapter_t *adapter)
{
    if (NULL != adapter->acks.entries.head) {
        serve(adapter, &adapter->acks);
        return 0;
    }
    rdmud_time_t soonest = RDMUD_NEVER;
    for (sim_fifo_t *fifo = adapter->busy_fifos.head; NULL != fifo; fifo = fifo->next) {
        if (is_waiting(fifo, adapter->clock->now)) {
            soonest = RDMUD_MIN(soonest, fifo->resumes_at);
            continue;
        }
        RDMUD_QUEUE_REMOVE(&adapter->busy_fifos, fifo);
        serve(adapter, fifo);
        if (NULL != fifo->entries.head) {
            RDMUD_QUEUE_PUSH(&adapter->busy_fifos, fifo);
        }
        return 0;
    }
    return soonest;
}

static void wake_at(sim_adapter_t *adapter, rdmud_time_t time)
{
    rdmud_time_t free_at = RDMUD_MAX(adapter->sending_until.whole, adapter->paused_until);
    sim_clock_set(adapter->clock, &adapter->alarm, RDMUD_MAX(time, free_at));
}

static void ring(sim_alarm_t *alarm)
{
    sim_adapter_t *adapter = RDMUD_CONTAINER_OF(alarm, sim_adapter_t, alarm);
    wake_at(adapter, take_turn(adapter));
}

void sim_adapter_post(sim_adapter_t *adapter, sim_fifo_t *fifo, sim_request_t request)
{
    if (NULL == fifo->entries.head && &adapter->acks != fifo) {
        RDMUD_QUEUE_PUSH(&adapter->busy_fifos, fifo);
    }
    sim_entry_t *entry = sim_allocate(sizeof(*entry));
    entry->request = request;
    RDMUD_QUEUE_PUSH(&fifo->entries, entry);
    fifo->bytes += request.length;
    wake_at(adapter, 0);
}

void sim_adapter_pause(sim_adapter_t *adapter, rdmud_time_t duration)
{
    adapter->paused_until = RDMUD_MAX(adapter->paused_until, adapter->clock->now + duration);
    wake_at(adapter, 0);
}

sim_adapter_t *sim_adapter_create(sim_clock_t *clock, const sim_adapter_config_t *config)
{
    sim_adapter_t *adapter = sim_allocate(sizeof(*adapter));
    *adapter = (sim_adapter_t){.alarm.ring = ring, .clock = clock, .config = *config};
    return adapter;
}

static void empty(sim_fifo_t *fifo)
{
    for (sim_entry_t *entry; NULL != (entry = fifo->entries.head); sim_free(entry)) {
        RDMUD_QUEUE_POP(&fifo->entries);
        sim_free(entry->request.alarm);
    }
}

void sim_adapter_destroy(sim_adapter_t *adapter)
{
    empty(&adapter->acks);
    for (sim_fifo_t *fifo = adapter->busy_fifos.head; NULL != fifo; fifo = fifo->next) {
        empty(fifo);
    }
    sim_clock_set(adapter->clock, &adapter->alarm, RDMUD_NEVER);
    sim_free(adapter);
}
