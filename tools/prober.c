#include "tools/prober.h"

#include "link/discovery/locality.h"
#include "tools/program.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    POLLS_PER_SWEEP = 16,
    NAP_MILLISECONDS = 1,
};

static const double lull_seconds = 200e-6;

double rdmud_seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double) now.tv_sec + (double) now.tv_nsec / 1e9;
}

/* Opens a second link on the same port, or returns the first one if that fails. */
static rdmud_link_t *second_link(const rdmud_survey_t *survey, const rdmud_finding_t *finding)
{
    char why_not[RDMUD_TEXT_SIZE];
    rdmud_link_t *link = rdmud_link_open(&finding->port, &survey->settings, why_not);
    if (NULL != link && !rdmud_link_start_nearby(link, &finding->port, why_not)) {
        link->ops->close(link);
        link = NULL;
    }
    return NULL == link ? finding->link : link;
}

void rdmud_prober_open(rdmud_prober_t *prober, const rdmud_survey_t *survey, rdmud_host_t *host)
{
    *prober = (rdmud_prober_t){.port_count = 0};
    for (int i = 0; i < survey->count; i++) {
        const rdmud_finding_t *finding = &survey->findings[i];
        if (NULL == finding->link) {
            continue;
        }
        int port = prober->port_count++;
        prober->answering[port] = finding->link;
        prober->asking[port] = second_link(survey, finding);
        host->ports[port] = (rdmud_host_port_t){.asks = prober->asking[port]->address,
                                                .answers = finding->link->address,
                                                .receive_room = finding->link->receive_room};
        memcpy(host->ports[port].name, finding->port.name, RDMUD_PORT_NAME_SIZE);
    }
    host->port_count = prober->port_count;
}

void rdmud_prober_connect(rdmud_prober_t *prober, const rdmud_cluster_t *cluster, int self)
{
    prober->cluster = cluster;
    prober->self = self;
    prober->paths = rdmud_paths_plan(cluster, self);
    prober->channels = rdmud_allocate(prober->paths.count, sizeof(*prober->channels));
    for (int i = 0; i < prober->paths.count; i++) {
        rdmud_channel_t *channel = &prober->channels[i];
        rdmud_path_t *path = &prober->paths.items[i];
        const rdmud_host_port_t *theirs = &cluster->hosts[path->peer].ports[path->peer_port];
        rdmud_link_t *asking = prober->asking[path->port];
        rdmud_link_t *answering = prober->answering[path->port];
        path->error = asking->ops->route_to(asking, &theirs->answers, &channel->questions);
        if (0 == path->error) {
            path->error = answering->ops->route_to(answering, &theirs->asks, &channel->answers);
        }
        channel->path = path;
        channel->is_routed = 0 == path->error;
    }
}

void rdmud_prober_close(rdmud_prober_t *prober)
{
    for (int port = 0; port < prober->port_count; port++) {
        if (prober->asking[port] != prober->answering[port]) {
            prober->asking[port]->ops->close(prober->asking[port]);
        }
    }
    free(prober->channels);
    free(prober->paths.items);
}

/* Offers the packets to the link once, and returns how many it took. */
static int offer(const rdmud_prober_t *prober, rdmud_channel_t *channel, rdmud_probe_kind_t kind,
                 rdmud_probe_tally_t tally, uint32_t length, int count)
{
    static const uint8_t padding[RDMUD_MAX_MTU];
    rdmud_path_t *path = channel->path;
    const rdmud_probe_t probe = {.token = prober->cluster->hosts[0].token,
                                 .from = prober->self,
                                 .to = path->peer,
                                 .from_port = path->port,
                                 .to_port = path->peer_port,
                                 .kind = kind,
                                 .tally = tally};
    rdmud_datagram_t datagrams[RDMUD_MAX_BATCH];
    for (int i = 0; i < count; i++) {
        datagrams[i] = (rdmud_datagram_t){
            .length = length,
            .piece_count = sizeof(probe) == length ? 1 : 2,
            .pieces = {{&probe, sizeof(probe)}, {padding, length - sizeof(probe)}}};
    }
    bool is_answer = RDMUD_PROBE_ANSWER == kind;
    rdmud_link_t *link = (is_answer ? prober->answering : prober->asking)[path->port];
    uint64_t errors = link->errors;
    int taken = link->ops->send(link, is_answer ? &channel->answers : &channel->questions,
                                datagrams, count);
    if (errors != link->errors) {
        path->error = link->last_error;
    }
    return taken;
}

static void receive(rdmud_prober_t *prober, const uint8_t *bytes, uint32_t length)
{
    rdmud_probe_t probe;
    if (length < sizeof(probe)) {
        return;
    }
    memcpy(&probe, bytes, sizeof(probe));
    rdmud_path_t *path =
        rdmud_paths_find(&prober->paths, probe.from, probe.to_port, probe.from_port);
    if (NULL == path || probe.token != prober->cluster->hosts[0].token
        || probe.to != prober->self) {
        return;
    }
    rdmud_channel_t *channel = &prober->channels[path - prober->paths.items];
    if (RDMUD_PROBE_ANSWER == probe.kind) {
        path->answered = true;
        channel->theirs =
            probe.tally.serial > channel->theirs.serial ? probe.tally : channel->theirs;
        return;
    }
    path->heard = true;
    channel->ours.serial = probe.tally.serial;
    channel->ours.streamed += RDMUD_PROBE_STREAM == probe.kind;
    channel->ours.largest = RDMUD_MAX(channel->ours.largest, length);
    if (RDMUD_PROBE_QUESTION == probe.kind && channel->is_routed) {
        offer(prober, channel, RDMUD_PROBE_ANSWER, channel->ours, sizeof(probe), 1);
    }
}

static bool poll_link(rdmud_prober_t *prober, rdmud_link_t *link)
{
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
    int count = link->ops->poll(link, arrivals);
    for (int i = 0; i < count; i++) {
        const rdmud_arrival_t *arrival = arrivals[i];
        for (uint32_t offset = 0; offset < arrival->length; offset += arrival->stride) {
            receive(prober, arrival->data + offset,
                    RDMUD_MIN(arrival->stride, arrival->length - offset));
        }
        link->ops->release(link, arrivals[i]);
    }
    if (count > 0) {
        prober->busiest = link;
        prober->last_traffic = rdmud_seconds_now();
    }
    return count > 0;
}

static bool sweep(rdmud_prober_t *prober)
{
    bool any = false;
    for (int port = 0; port < prober->port_count; port++) {
        any |= poll_link(prober, prober->asking[port]);
        any |= poll_link(prober, prober->answering[port]);
    }
    return any;
}

static void nap(rdmud_prober_t *prober)
{
    struct pollfd descriptors[2 * RDMUD_MAX_LINKS];
    int count = 2 * prober->port_count;
    for (int i = 0; i < count; i++) {
        rdmud_link_t *link = (0 == i % 2 ? prober->asking : prober->answering)[i / 2];
        descriptors[i] = (struct pollfd){.fd = link->ops->arm(link), .events = POLLIN};
    }
    if (!sweep(prober)) {
        poll(descriptors, count, NAP_MILLISECONDS);
        sweep(prober);
    }
}

void rdmud_prober_serve(rdmud_prober_t *prober)
{
    if (NULL != prober->busiest && poll_link(prober, prober->busiest)) {
        return;
    }
    if (rdmud_seconds_now() > prober->last_traffic + lull_seconds) {
        nap(prober);
    } else if (0 == ++prober->idle_polls % POLLS_PER_SWEEP) {
        sweep(prober);
    }
}

int rdmud_prober_send(rdmud_prober_t *prober, rdmud_channel_t *channel, rdmud_probe_kind_t kind,
                      uint32_t length, int count, double deadline)
{
    int sent = 0;
    for (;;) {
        rdmud_probe_tally_t tally = {.serial = channel->serial + 1};
        int taken = offer(prober, channel, kind, tally, length, count - sent);
        channel->serial += taken;
        sent += taken;
        prober->busiest = prober->asking[channel->path->port];
        prober->last_traffic = rdmud_seconds_now();
        if (sent == count || prober->last_traffic > deadline) {
            return sent;
        }
        sweep(prober);
    }
}
