#include "tools/trial.h"

#include <stdlib.h>

enum {
    SMALL = sizeof(rdmud_probe_t),
    FEWEST_GREETINGS = 30,
    SIZE_TRIES = 24, /* so that even heavy loss is not taken for a limit on size */
    SIZE_BURST = 4,
    FEWEST_PINGS = 9,
    MOST_PINGS = 201,
    FEWEST_STREAMED = 2000,
    WIDEST_WINDOW = 128,
    BATCHES_PER_WINDOW = 4,
};

static const double greet_again_seconds = 0.1;
static const double ask_again_seconds = 0.01;
static const double ping_seconds = 0.02;
static const double stream_seconds = 0.05;

typedef struct trial {
    rdmud_prober_t *prober;
    rdmud_channel_t *channel;
    double timeout;
    bool fell_silent; /* the remaining steps then end at once */
} trial_t;

/* Returns false if no path is left to greet. */
static bool greet_silent(rdmud_prober_t *prober, double deadline)
{
    bool any = false;
    for (int i = 0; i < prober->paths.count; i++) {
        /* Each host starts elsewhere, so that none is greeted by all at once. */
        int64_t start = (int64_t) prober->paths.count * prober->self / prober->cluster->host_count;
        rdmud_channel_t *channel = &prober->channels[(start + i) % prober->paths.count];
        if (channel->is_routed && !channel->path->answered) {
            rdmud_prober_send(prober, channel, RDMUD_PROBE_QUESTION, SMALL, 1, deadline);
            rdmud_prober_serve(prober);
            any = true;
        }
    }
    return any;
}

void rdmud_trial_greet_all(rdmud_prober_t *prober, double timeout)
{
    double pause = RDMUD_MIN(timeout / FEWEST_GREETINGS, greet_again_seconds);
    for (int i = 0; i * pause < timeout && greet_silent(prober, rdmud_seconds_now() + pause); i++) {
        for (double end = rdmud_seconds_now() + pause; rdmud_seconds_now() < end;) {
            rdmud_prober_serve(prober);
        }
    }
}

static int transmit(const trial_t *trial, rdmud_probe_kind_t kind, uint32_t length, int count)
{
    return rdmud_prober_send(trial->prober, trial->channel, kind, length, count,
                             rdmud_seconds_now() + trial->timeout);
}

/* Waits for a tally that covers the packet `serial`, asking again whenever none comes. */
static bool await_tally(trial_t *trial, uint32_t serial)
{
    double start = rdmud_seconds_now();
    double asked = start;
    while (!trial->fell_silent && trial->channel->theirs.serial < serial) {
        double now = rdmud_seconds_now();
        trial->fell_silent = now > start + trial->timeout;
        if (!trial->fell_silent && now > asked + ask_again_seconds) {
            transmit(trial, RDMUD_PROBE_QUESTION, SMALL, 1);
            asked = now;
        }
        rdmud_prober_serve(trial->prober);
    }
    return !trial->fell_silent;
}

/* Gets a tally of all that was sent so far. */
static bool ask(trial_t *trial)
{
    uint32_t serial = trial->channel->serial + 1;
    if (!trial->fell_silent) {
        transmit(trial, RDMUD_PROBE_QUESTION, SMALL, 1);
    }
    return await_tally(trial, serial);
}

/* A packet counts as lost when a later one was answered, so a slow host does not mislead. */
static bool size_passes(trial_t *trial, uint32_t length)
{
    const rdmud_probe_tally_t *tally = &trial->channel->theirs;
    for (int i = 0; i < SIZE_TRIES && tally->largest < length && !trial->fell_silent; i++) {
        trial->fell_silent = 0 == transmit(trial, RDMUD_PROBE_SIZE, length, 1);
        if (0 == i % SIZE_BURST || SIZE_TRIES - 1 == i) {
            ask(trial);
        }
    }
    return tally->largest >= length;
}

static uint32_t find_largest(trial_t *trial)
{
    uint32_t passes = SMALL;
    uint32_t fails = trial->channel->path->mtu + 1;
    for (uint32_t length = fails - 1; length > passes; length = (passes + fails) / 2) {
        *(size_passes(trial, length) ? &passes : &fails) = length;
    }
    return passes;
}

static int compare_seconds(const void *a, const void *b)
{
    return (*(const double *) a > *(const double *) b)
           - (*(const double *) a < *(const double *) b);
}

static double median_round_trip(trial_t *trial)
{
    double samples[MOST_PINGS];
    int count = 0;
    double now = rdmud_seconds_now();
    double end = now + ping_seconds;
    while (count < FEWEST_PINGS || (count < MOST_PINGS && now < end)) {
        double start = now;
        ask(trial);
        now = rdmud_seconds_now();
        samples[count++] = now - start;
    }
    qsort(samples, count, sizeof(*samples), compare_seconds);
    return samples[count / 2];
}

/* No more packets are ever in flight than the receiver has room for, so any loss is the
 * network's. */
static void send_stream(trial_t *trial)
{
    rdmud_channel_t *channel = trial->channel;
    rdmud_path_t *path = channel->path;
    uint32_t room = trial->prober->cluster->hosts[path->peer].ports[path->peer_port].receive_room;
    uint32_t window = RDMUD_MIN(room / 2, (uint32_t) WIDEST_WINDOW);
    int batch = (int) RDMUD_MAX(1, window / BATCHES_PER_WINDOW);
    uint32_t lead = window - RDMUD_MIN(window, (uint32_t) batch);
    double start = rdmud_seconds_now();
    while (await_tally(trial, channel->serial - RDMUD_MIN(lead, channel->serial))) {
        path->sent += transmit(trial, RDMUD_PROBE_STREAM, path->largest, batch);
        transmit(trial, RDMUD_PROBE_QUESTION, SMALL, 1);
        if (rdmud_seconds_now() - start
            > (path->sent < FEWEST_STREAMED ? trial->timeout : stream_seconds)) {
            return;
        }
    }
}

static void measure_stream(trial_t *trial)
{
    rdmud_path_t *path = trial->channel->path;
    const rdmud_probe_tally_t *tally = &trial->channel->theirs;
    double start = rdmud_seconds_now();
    send_stream(trial);
    ask(trial);
    double end = rdmud_seconds_now();
    path->gigabits = (float) (8e-9 * tally->streamed * path->largest / (end - start));
    while (tally->streamed < path->sent && rdmud_seconds_now() < end + ask_again_seconds) {
        ask(trial); /* the missing packets may only have been overtaken */
    }
    path->lost = path->sent - RDMUD_MIN(path->sent, tally->streamed);
}

void rdmud_trial_measure(rdmud_prober_t *prober, int peer, double timeout)
{
    rdmud_paths_t paths = rdmud_paths_to(&prober->paths, peer);
    for (rdmud_path_t *path = paths.items; path < paths.items + paths.count; path++) {
        trial_t trial = {prober, &prober->channels[path - prober->paths.items], timeout, false};
        if (path->answered && trial.channel->is_routed) {
            path->largest = find_largest(&trial);
            path->microseconds = (float) (median_round_trip(&trial) / 2 * 1e6);
            measure_stream(&trial);
            path->measured = !trial.fell_silent;
        }
    }
}
