/* What the engine's work costs with 10 known peers and with 100,000, on a link that costs nothing.
 *   scale [ROUNDS]
 * The two take turns, and medians are printed. An engine is never told how large its job is, so
 * start-up is that of a newcomer, up to its first round trip with an engine that knows so many. */
#include "core/engine.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    FEW = 10,
    MANY = 100000,
    MOST_ROUNDS = 41,
    NEWCOMERS = 4, /* in a round */
    STEPS = 20000,
    SLOTS = 8,
};

typedef enum measure {
    MESSAGE,
    IDLE_PROGRESS,
    FINDING,
    START_UP,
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
    twin->arrivals[slot] = (rdmud_arrival_t){
        &twin->link, twin->bytes[slot], datagrams->length, datagrams->length, 0, false, NULL};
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

static void start(process_t *process, rdmud_name_t name, process_t *other, rdmud_name_t partner)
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
    process->partner = meet(process, partner);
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

/* Until all is acknowledged, and the flows have ended. */
static void settle(process_t *one, process_t *other)
{
    for (int i = 0; i < 4; i++) {
        virtual_now += 60 * RDMUD_MICROSECOND;
        (void) progress(one);
        (void) progress(other);
    }
}

static void admit_newcomer(process_t *host)
{
    static rdmud_name_t name = MANY;
    static process_t newcomer;
    wire_t *twin = host->wire.twin;
    rdmud_peer_t *partner = host->partner;
    start(&newcomer, ++name, host, 0);
    host->wire.twin = &newcomer.wire;
    host->partner = meet(host, name);
    pass_message(&newcomer, host);
    pass_message(host, &newcomer);
    settle(&newcomer, host);
    rdmud_engine_destroy(newcomer.engine);
    host->wire.twin = twin;
    host->partner = partner;
}

/* Nanoseconds for each. Not static, and never inlined: count_scale finds it by name. */
double time_measure(measure_t measure, process_t pair[2]) __attribute__((noinline));

double time_measure(measure_t measure, process_t pair[2])
{
    const int steps = START_UP == measure ? NEWCOMERS : STEPS;
    struct timespec begin;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &begin);
    for (int i = 0; i < steps; i++) {
        if (MESSAGE == measure) {
            pass_message(&pair[i % 2], &pair[1 - i % 2]);
        } else if (IDLE_PROGRESS == measure) {
            (void) progress(&pair[i % 2]);
        } else if (START_UP == measure) {
            admit_newcomer(pair);
        } else {
            (void) meet(pair, 2 + (rdmud_name_t) i % (FEW - 1));
        }
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (1e9 * (double) (end.tv_sec - begin.tv_sec) + (double) (end.tv_nsec - begin.tv_nsec))
           / steps;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *) a > *(const double *) b)
           - (*(const double *) a < *(const double *) b);
}

static double median(double *values, int count)
{
    qsort(values, (size_t) count, sizeof(values[0]), compare);
    return values[count / 2];
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Returns the bytes that each peer took. */
static size_t populate(process_t pair[2], rdmud_name_t peers)
{
    size_t before = 0;
    for (int i = 0; i < 2; i++) {
        if (NULL != pair[i].engine) {
            rdmud_engine_destroy(pair[i].engine);
        }
        start(&pair[i], (rdmud_name_t) i, &pair[1 - i], (rdmud_name_t) (1 - i));
        before = heap_bytes();
        for (rdmud_name_t name = 2; name <= peers; name++) {
            (void) meet(&pair[i], name);
        }
    }
    return (heap_bytes() - before) / peers;
}

static double time_warm(measure_t measure, process_t pair[2])
{
    pass_message(&pair[0], &pair[1]);
    pass_message(&pair[1], &pair[0]);
    settle(&pair[0], &pair[1]);
    admit_newcomer(pair);
    return time_measure(measure, pair);
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"message", "idle progress call", "finding a peer",
                                        "start-up"};
    static process_t pairs[2][2];
    int rounds = argc > 1 ? atoi(argv[1]) : MOST_ROUNDS;
    if (rounds < 1 || rounds > MOST_ROUNDS) {
        fprintf(stderr, "usage: scale [ROUNDS], from 1 to %d\n", MOST_ROUNDS);
        return 2;
    }
    size_t bytes_each = populate(pairs[1], MANY);
    printf("%-20s %10d %10d %7s\n", "ns, with peers:", FEW, MANY, "ratio");
    for (measure_t measure = 0; measure < MEASURE_COUNT; measure++) {
        double few[MOST_ROUNDS];
        double many[MOST_ROUNDS];
        double ratios[MOST_ROUNDS];
        for (int round = 0; round < rounds; round++) {
            (void) populate(pairs[0], FEW); /* or the newcomers would make them many */
            few[round] = time_warm(measure, pairs[0]);
            many[round] = time_warm(measure, pairs[1]);
            ratios[round] = many[round] / few[round];
        }
        printf("%-20s %10.1f %10.1f %6.2fx\n", names[measure], median(few, rounds),
               median(many, rounds), median(ratios, rounds));
    }
    printf("Bytes for each idle peer, with malloc's share: %zu\n", bytes_each);
    return 0;
}
