#include "tools/station.h"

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

/* Gives the first again if no other can be had. */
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

void rdmud_station_open(rdmud_station_t *station, const rdmud_survey_t *survey, rdmud_host_t *host)
{
    *station = (rdmud_station_t){.port_count = 0};
    for (int i = 0; i < survey->count; i++) {
        const rdmud_finding_t *finding = &survey->findings[i];
        if (NULL == finding->link) {
            continue;
        }
        int port = station->port_count++;
        station->answering[port] = finding->link;
        station->asking[port] = second_link(survey, finding);
        host->ports[port] = (rdmud_host_port_t){.asks = station->asking[port]->address,
                                                .answers = finding->link->address,
                                                .receive_room = finding->link->receive_room};
        memcpy(host->ports[port].name, finding->port.name, RDMUD_PORT_NAME_SIZE);
    }
    host->port_count = station->port_count;
}

void rdmud_station_connect(rdmud_station_t *station, const rdmud_cluster_t *cluster, int self)
{
    station->cluster = cluster;
    station->self = self;
    station->paths = rdmud_paths_plan(cluster, self);
    station->channels = rdmud_allocate(station->paths.count, sizeof(*station->channels));
    for (int i = 0; i < station->paths.count; i++) {
        rdmud_channel_t *channel = &station->channels[i];
        rdmud_path_t *path = &station->paths.items[i];
        const rdmud_host_port_t *theirs = &cluster->hosts[path->peer].ports[path->peer_port];
        rdmud_link_t *asking = station->asking[path->port];
        rdmud_link_t *answering = station->answering[path->port];
        path->error = asking->ops->route_to(asking, &theirs->answers, &channel->questions);
        if (0 == path->error) {
            path->error = answering->ops->route_to(answering, &theirs->asks, &channel->answers);
        }
        channel->path = path;
        channel->is_routed = 0 == path->error;
    }
}

void rdmud_station_close(rdmud_station_t *station)
{
    for (int port = 0; port < station->port_count; port++) {
        if (station->asking[port] != station->answering[port]) {
            station->asking[port]->ops->close(station->asking[port]);
        }
    }
    free(station->channels);
    free(station->paths.items);
}

/* Offers the packets to the link once, and returns how many it took. */
static int offer(const rdmud_station_t *station, rdmud_channel_t *channel, rdmud_probe_kind_t kind,
                 rdmud_probe_tally_t tally, uint32_t length, int count)
{
    static const uint8_t padding[RDMUD_MAX_MTU];
    rdmud_path_t *path = channel->path;
    const rdmud_probe_t probe = {.token = station->cluster->hosts[0].token,
                                 .from = station->self,
                                 .to = path->peer,
                                 .from_port = path->port,
                                 .to_port = path->peer_port,
                                 .kind = kind,
                                 .tally = tally};
    rdmud_datagram_t datagrams[RDMUD_MAX_BATCH];
    for (int i = 0; i < count; i++) {
        datagrams[i] =
            (rdmud_datagram_t){length,
                               sizeof(probe) == length ? 1 : 2,
                               false,
                               {{&probe, sizeof(probe)}, {padding, length - sizeof(probe)}}};
    }
    bool is_answer = RDMUD_PROBE_ANSWER == kind;
    rdmud_link_t *link = (is_answer ? station->answering : station->asking)[path->port];
    uint64_t errors = link->errors;
    int taken = link->ops->send(link, is_answer ? &channel->answers : &channel->questions,
                                datagrams, count);
    if (errors != link->errors) {
        path->error = link->last_error;
    }
    return taken;
}

static void receive(rdmud_station_t *station, const uint8_t *bytes, uint32_t length)
{
    rdmud_probe_t probe;
    if (length < sizeof(probe)) {
        return;
    }
    memcpy(&probe, bytes, sizeof(probe));
    rdmud_path_t *path =
        rdmud_paths_find(&station->paths, probe.from, probe.to_port, probe.from_port);
    if (NULL == path || probe.token != station->cluster->hosts[0].token
        || probe.to != station->self) {
        return;
    }
    rdmud_channel_t *channel = &station->channels[path - station->paths.items];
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
        offer(station, channel, RDMUD_PROBE_ANSWER, channel->ours, sizeof(probe), 1);
    }
}

static bool poll_link(rdmud_station_t *station, rdmud_link_t *link)
{
    rdmud_arrival_t *arrivals[RDMUD_MAX_POLL];
    int count = link->ops->poll(link, arrivals);
    for (int i = 0; i < count; i++) {
        const rdmud_arrival_t *arrival = arrivals[i];
        for (uint32_t offset = 0; offset < arrival->length; offset += arrival->stride) {
            receive(station, arrival->data + offset,
                    RDMUD_MIN(arrival->stride, arrival->length - offset));
        }
        link->ops->release(link, arrivals[i]);
    }
    if (count > 0) {
        station->busiest = link;
        station->last_traffic = rdmud_seconds_now();
    }
    return count > 0;
}

static bool sweep(rdmud_station_t *station)
{
    bool any = false;
    for (int port = 0; port < station->port_count; port++) {
        any |= poll_link(station, station->asking[port]);
        any |= poll_link(station, station->answering[port]);
    }
    return any;
}

static void nap(rdmud_station_t *station)
{
    struct pollfd descriptors[2 * RDMUD_MAX_LINKS];
    int count = 2 * station->port_count;
    for (int i = 0; i < count; i++) {
        rdmud_link_t *link = (0 == i % 2 ? station->asking : station->answering)[i / 2];
        descriptors[i] = (struct pollfd){.fd = link->ops->arm(link), .events = POLLIN};
    }
    if (!sweep(station)) {
        poll(descriptors, count, NAP_MILLISECONDS);
        sweep(station);
    }
}

void rdmud_station_serve(rdmud_station_t *station)
{
    if (NULL != station->busiest && poll_link(station, station->busiest)) {
        return;
    }
    if (rdmud_seconds_now() > station->last_traffic + lull_seconds) {
        nap(station);
    } else if (0 == ++station->idle_polls % POLLS_PER_SWEEP) {
        sweep(station);
    }
}

int rdmud_station_send(rdmud_station_t *station, rdmud_channel_t *channel, rdmud_probe_kind_t kind,
                       uint32_t length, int count, double deadline)
{
    int sent = 0;
    for (;;) {
        rdmud_probe_tally_t tally = {.serial = channel->serial + 1};
        int taken = offer(station, channel, kind, tally, length, count - sent);
        channel->serial += taken;
        sent += taken;
        station->busiest = station->asking[channel->path->port];
        station->last_traffic = rdmud_seconds_now();
        if (sent == count || station->last_traffic > deadline) {
            return sent;
        }
        sweep(station);
    }
}
