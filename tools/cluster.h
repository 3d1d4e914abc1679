/* What rdmud-check knows of the hosts, and what it measured between them. */
#ifndef RDMUD_TOOLS_CLUSTER_H
#define RDMUD_TOOLS_CLUSTER_H

#include "core/engine.h"
#include "link/port.h"

/* Questions leave from one endpoint and arrive at another. With only one, a firewall that tracks
 * connections would let a host in merely because it had been spoken to first. */
typedef struct rdmud_host_port {
    char name[RDMUD_PORT_NAME_SIZE];
    rdmud_address_t asks;
    rdmud_address_t answers;
    uint32_t receive_room;
} rdmud_host_port_t;

/* Shared byte for byte. */
typedef struct rdmud_host {
    char name[RDMUD_PORT_NAME_SIZE];   /* with "#RANK" if all ranks take part */
    char problem[2 * RDMUD_TEXT_SIZE]; /* why it has no port or no working adapter, or "" */
    bool is_misused;                   /* the problem is a bad flag or parameter */
    bool uses_adapter;
    int rank;
    uint32_t token; /* random; the first host's marks every packet */
    int port_count;
    rdmud_host_port_t ports[RDMUD_MAX_LINKS];
} rdmud_host_t;

/* From one of a host's ports to one of a peer's. Shared byte for byte. */
typedef struct rdmud_path {
    int peer;
    uint8_t port;
    uint8_t peer_port;
    bool is_second_best; /* other ports of the two hosts suit each other better */
    bool heard;          /* a packet came the opposite way */
    bool answered;
    bool measured; /* it kept answering, and what follows `error` is valid */
    uint16_t mtu;
    int error;        /* errno value from finding a route or from sending, or 0 */
    uint32_t largest; /* datagram that arrived */
    uint32_t sent;    /* in the stream */
    uint32_t lost;
    float microseconds; /* half the median round trip */
    float gigabits;     /* per second */
} rdmud_path_t;

/* The paths from one host, sorted by peer, port and peer's port. */
typedef struct rdmud_paths {
    rdmud_path_t *items;
    int count;
} rdmud_paths_t;

typedef struct rdmud_cluster {
    rdmud_host_t *hosts;
    int host_count;
    rdmud_paths_t *paths; /* by host; only where the results are gathered */
} rdmud_cluster_t;

/* Lists every path from `host` that a job could take. The caller frees the items. */
rdmud_paths_t rdmud_paths_plan(const rdmud_cluster_t *cluster, int host);

/* Those of them that lead to one peer. */
rdmud_paths_t rdmud_paths_to(const rdmud_paths_t *paths, int peer);

/* NULL if there is no such path. */
rdmud_path_t *rdmud_paths_find(const rdmud_paths_t *paths, int peer, int port, int peer_port);

/* Over all rounds, each host meets each other once. A host that is its own partner sits out. */
int rdmud_round_count(int host_count);
int rdmud_round_partner(int host_count, int round, int host);

static inline double rdmud_path_loss_percent(const rdmud_path_t *path)
{
    return 100.0 * path->lost / RDMUD_MAX(path->sent, 1);
}

#endif
