/* What the engine's work costs with 10 known peers and with 100,000, on a link that costs nothing.
 * The two take turns, and medians are printed. Start-up has no row: an engine is never told how
 * large its job is, and learns of each peer at first use. */
#include "core/engine.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    FEW = 10,
    MANY = 100000,
    ROUNDS = 41,
    STEPS = 20000,
    SLOTS = 8,
};

typedef enum measure {
    MESSAGE,
    IDLE_PROGRESS,
    FINDING,
    MEASURE_COUNT
} measure_t;

/* Whatever it sends arrives at its twin. */
typedef struct wire {
    rdmud_link_t link;
    struct wire *twin;
    unsigned written;
    unsigned read;
    rdmud_arrival_t arrivals[SLOTS];
    _Alignas(16) uint8_t bytes[SLOTS][RDMUD_MIN_MTU];
} wire_t;

typedef struct process {
    wire_t wire;
    rdmud_engine_t *engine;
    rdmud_peer_t *partner;
} process_t;

static rdmud_time_t virtual_now = RDMUD_SECOND;

static int wire_send(rdmud_link_t *link, const rdmud_route_t *route,
                     const rdmud_datagram_t *datagrams, int count)
{
    (void) route;
    (void) count;
    wire_t *twin = ((wire_t *) link)->twin;
    unsigned slot = twin->written++ % SLOTS;
    memcpy(twin->bytes[slot], datagrams->pieces[0].base, datagrams->length);
    twin->arrivals[slot] =
        (rdmud_arrival_t){&twin->link, twin->bytes[slot], datagrams->length, datagrams->length, 0};
    return 1;
}

static int wire_poll(rdmud_link_t *link, rdmud_arrival_t **arrivals)
{
    wire_t *wire = (wire_t *) link;
    int count = 0;
    while (wire->read != wire->written) {
        arrivals[count++] = &wire->arrivals[wire->read++ % SLOTS];
    }
    return count;
}

static void wire_release(rdmud_link_t *link, rdmud_arrival_t *arrival)
{
    (void) link;
    (void) arrival;
}

static int wire_route(rdmud_link_t *link, const rdmud_address_t *address, rdmud_route_t *route)
{
    (void) link;
    *route = (rdmud_route_t){{address->port}};
    return 0;
}

static rdmud_peer_t *meet(process_t *process, rdmud_name_t name)
{
    rdmud_peer_t *peer = NULL;
    rdmud_contact_t contact = {.name = name, .key = 1, .path_count = 1};
    contact.paths[0] = (rdmud_candidate_t){&process->wire.link, process->wire.link.address, false};
    if (0 != rdmud_engine_connect(process->engine, &contact, &peer)) {
        abort();
    }
    return peer;
}

static void start(process_t *process, rdmud_name_t name, process_t *other)
{
    static const rdmud_link_ops_t ops = {
        .send = wire_send, .poll = wire_poll, .release = wire_release, .route_to = wire_route};
    process->wire = (wire_t){.link = {&ops, .send_room = 1, .batch = 1, .receive_room = 256,
                                      .address.mtu = RDMUD_MIN_MTU},
                             .twin = &other->wire};
    process->engine =
        rdmud_engine_create(&(rdmud_engine_config_t){.name = name,
                                                     .key = 1,
                                                     .window = 1024,
                                                     .buffer_budget = 1 << 20,
                                                     .min_timeout = 100 * RDMUD_MICROSECOND,
                                                     .max_timeout = RDMUD_SECOND,
                                                     .rc_threshold = 256});
    rdmud_engine_add_link(process->engine, &process->wire.link);
    process->partner = meet(process, name ^ 1);
}

static int progress(process_t *process)
{
    int messages = 0;
    rdmud_event_t event;
    virtual_now += RDMUD_MICROSECOND;
    (void) rdmud_engine_poll(process->engine, true, virtual_now);
    for (; rdmud_engine_next_event(process->engine, &event); messages++) {
        rdmud_engine_finish_event(process->engine, &event);
    }
    rdmud_engine_flush(process->engine, virtual_now);
    return messages;
}

static void pass_message(process_t *from, process_t *to)
{
    memset(rdmud_send_reserve(from->engine, from->partner, 0, 20, virtual_now), 0, 20);
    (void) rdmud_send_commit(from->engine, from->partner, virtual_now);
    if (1 != progress(to)) {
        abort();
    }
}

/* Nanoseconds for each. */
static double time_measure(measure_t measure, process_t pair[2])
{
    struct timespec begin;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &begin);
    for (int i = 0; i < STEPS; i++) {
        if (MESSAGE == measure) {
            pass_message(&pair[i % 2], &pair[1 - i % 2]);
        } else if (IDLE_PROGRESS == measure) {
            (void) progress(&pair[i % 2]);
        } else {
            (void) meet(pair, 2 + (rdmud_name_t) i % (FEW - 1));
        }
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (1e9 * (double) (end.tv_sec - begin.tv_sec) + (double) (end.tv_nsec - begin.tv_nsec))
           / STEPS;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *) a > *(const double *) b)
           - (*(const double *) a < *(const double *) b);
}

static double median(double values[ROUNDS])
{
    qsort(values, ROUNDS, sizeof(values[0]), compare);
    return values[ROUNDS / 2];
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

int main(void)
{
    static const char *const names[] = {"message", "idle progress call", "finding a peer"};
    static process_t pairs[2][2];
    size_t before = 0;
    for (int size = 0; size < 2; size++) {
        for (int i = 0; i < 2; i++) {
            start(&pairs[size][i], (rdmud_name_t) i, &pairs[size][1 - i]);
            before = heap_bytes();
            for (rdmud_name_t name = 2; name <= (0 == size ? FEW : MANY); name++) {
                (void) meet(&pairs[size][i], name);
            }
        }
    }
    size_t bytes_each = (heap_bytes() - before) / MANY;
    printf("%-20s %10d %10d %7s\n", "ns, with peers:", FEW, MANY, "ratio");
    for (measure_t measure = 0; measure < MEASURE_COUNT; measure++) {
        double few[ROUNDS];
        double many[ROUNDS];
        double ratios[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            few[round] = time_measure(measure, pairs[0]);
            many[round] = time_measure(measure, pairs[1]);
            ratios[round] = many[round] / few[round];
        }
        printf("%-20s %10.1f %10.1f %6.2fx\n", names[measure], median(few), median(many),
               median(ratios));
    }
    printf("Bytes for each idle peer, with malloc's share: %zu\n", bytes_each);
    return 0;
}
