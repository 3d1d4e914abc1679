/* The prober is one host's end of rdmud-check. It sends probes on the bare links, and answers those
 * of other hosts. Nothing is resent here, and no call waits for the network beyond its deadline. */
#ifndef RDMUD_TOOLS_PROBER_H
#define RDMUD_TOOLS_PROBER_H

#include "tools/cluster.h"
#include "tools/survey.h"

typedef enum rdmud_probe_kind {
    RDMUD_PROBE_QUESTION, /* is answered with a tally */
    RDMUD_PROBE_ANSWER,
    RDMUD_PROBE_SIZE,   /* only its length is noted */
    RDMUD_PROBE_STREAM, /* is counted too */
} rdmud_probe_kind_t;

/* What the receiving end of a path has seen. */
typedef struct rdmud_probe_tally {
    uint32_t serial; /* of the question that it answers */
    uint32_t streamed;
    uint32_t largest;
} rdmud_probe_tally_t;

/* The start of every packet. Ports are those of the sender and of the receiver. */
typedef struct rdmud_probe {
    uint32_t token;
    int32_t from;
    int32_t to;
    uint8_t from_port;
    uint8_t to_port;
    uint16_t kind;
    rdmud_probe_tally_t tally;
} rdmud_probe_t;

/* The live state of a path. */
typedef struct rdmud_channel {
    rdmud_path_t *path;
    bool is_routed;
    rdmud_route_t questions;
    rdmud_route_t answers;
    uint32_t serial;            /* packets sent */
    rdmud_probe_tally_t theirs; /* the latest answer */
    rdmud_probe_tally_t ours;
} rdmud_channel_t;

typedef struct rdmud_prober {
    const rdmud_cluster_t *cluster;
    int self;
    rdmud_paths_t paths;
    rdmud_channel_t *channels; /* one for each path */
    int port_count;
    rdmud_link_t *asking[RDMUD_MAX_LINKS]; /* the answering link, if a second would not open */
    rdmud_link_t *answering[RDMUD_MAX_LINKS];
    rdmud_link_t *busiest; /* polled far more often than the others */
    unsigned idle_polls;
    double last_traffic;
} rdmud_prober_t;

/* Seconds on a steady clock. */
double rdmud_seconds_now(void);

/* Borrows the survey's links, and enters their addresses in `host`. */
void rdmud_prober_open(rdmud_prober_t *prober, const rdmud_survey_t *survey, rdmud_host_t *host);

/* Plans the paths to the other hosts and finds their routes, which may block. */
void rdmud_prober_connect(rdmud_prober_t *prober, const rdmud_cluster_t *cluster, int self);

void rdmud_prober_close(rdmud_prober_t *prober);

/* Handles what has arrived. After a lull, sleeps for a millisecond at most. */
void rdmud_prober_serve(rdmud_prober_t *prober);

/* Sends up to RDMUD_MAX_BATCH packets of `length` bytes, and returns how many left in time. */
int rdmud_prober_send(rdmud_prober_t *prober, rdmud_channel_t *channel, rdmud_probe_kind_t kind,
                      uint32_t length, int count, double deadline);

#endif
