/* The packets of rdmud-check. An input is a series of arrivals at a host with two paths to each of
 * two others. Whatever lacks the token or names no such path must change nothing. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/void.h"
#include "tools/prober.h"

#include <stdlib.h>

enum {
    TOKEN = 0x70726f62,
    PATHS = 4,
};

static rdmud_arrival_t arrival;

static int lend_arrival(rdmud_link_t *link, rdmud_arrival_t **arrivals)
{
    (void) link;
    arrivals[0] = &arrival;
    return 1;
}

static void take_back(rdmud_link_t *link, rdmud_arrival_t *lent)
{
    (void) link;
    free((void *) lent->data);
}

static bool is_for_a_path(const rdmud_probe_t *probe)
{
    return TOKEN == probe->token && 0 == probe->to && (1 == probe->from || 2 == probe->from)
           && 0 == probe->to_port && probe->from_port < 2;
}

/* Returns whether any of the arrival's packets should count. */
static bool forge_arrival(fuzz_input_t *input)
{
    arrival.stride = 1 + fuzz_below(input, 2 * sizeof(rdmud_probe_t));
    arrival.length = 1 + fuzz_byte(input);
    uint8_t *bytes = calloc(1, arrival.length);
    arrival.data = bytes;
    bool counts = false;
    for (uint32_t offset = 0; offset < arrival.length; offset += arrival.stride) {
        rdmud_probe_t probe = {.token = TOKEN, .from = 1, .kind = fuzz_below(input, 5)};
        fuzz_spoil(input, &probe, sizeof(probe));
        size_t length = RDMUD_MIN(arrival.stride, arrival.length - offset);
        memcpy(bytes + offset, &probe, RDMUD_MIN(length, sizeof(probe)));
        counts |= length >= sizeof(probe) && is_for_a_path(&probe);
    }
    return counts;
}

static void serve_one(fuzz_input_t *input, rdmud_link_t *link)
{
    rdmud_host_t host = {.token = TOKEN};
    rdmud_path_t paths[PATHS];
    rdmud_channel_t channels[PATHS];
    for (int i = 0; i < PATHS; i++) {
        paths[i] = (rdmud_path_t){.peer = 1 + i / 2, .peer_port = i % 2};
        channels[i] =
            (rdmud_channel_t){.path = &paths[i], .is_routed = 0 != i, .answers = {{RDMUD_MIN_MTU}}};
    }
    rdmud_prober_t prober = {.cluster = &(rdmud_cluster_t){.hosts = &host, .host_count = 3},
                             .paths = {paths, PATHS},
                             .channels = channels,
                             .port_count = 1,
                             .asking = {link},
                             .answering = {link},
                             .busiest = link};
    bool counts = forge_arrival(input);
    rdmud_prober_serve(&prober);
    bool has_counted = false;
    for (int i = 0; i < PATHS; i++) {
        has_counted |= paths[i].heard || paths[i].answered;
    }
    FUZZ_CHECK(counts == has_counted);
}

void fuzz_one(fuzz_input_t *input)
{
    rdmud_link_t link = fuzz_lossy_link((rdmud_address_t){.mtu = RDMUD_MIN_MTU});
    rdmud_link_ops_t operations = *link.ops;
    operations.poll = lend_arrival;
    operations.release = take_back;
    link.ops = &operations;
    while (0 != input->size) {
        serve_one(input, &link);
    }
}

void fuzz_make_seeds(void)
{
    fuzz_add_random_seeds(8, 128);
}
