#include "tools/cluster.h"

#include "tools/program.h"

#include <string.h>

static bool share_a_machine(const rdmud_host_t *a, const rdmud_host_t *b)
{
    const char *mark = strchr(a->name, '#');
    return NULL != mark && 0 == strncmp(a->name, b->name, mark + 1 - a->name);
}

static void plan_to(rdmud_paths_t *paths, const rdmud_cluster_t *cluster, int host, int peer)
{
    const rdmud_host_t *ours = &cluster->hosts[host];
    const rdmud_host_t *theirs = &cluster->hosts[peer];
    int affinities[RDMUD_MAX_LINKS * RDMUD_MAX_LINKS];
    int first = paths->count;
    int best = 0;
    for (int port = 0; port < ours->port_count; port++) {
        for (int peer_port = 0; peer_port < theirs->port_count; peer_port++) {
            const rdmud_address_t *from = &ours->ports[port].answers;
            const rdmud_address_t *to = &theirs->ports[peer_port].answers;
            int affinity = rdmud_address_affinity(from, to, share_a_machine(ours, theirs));
            if (affinity > 0) {
                best = RDMUD_MAX(best, affinity);
                affinities[paths->count - first] = affinity;
                paths->items[paths->count++] = (rdmud_path_t){.peer = peer,
                                                              .port = port,
                                                              .peer_port = peer_port,
                                                              .mtu = RDMUD_MIN(from->mtu, to->mtu)};
            }
        }
    }
    for (int i = first; i < paths->count; i++) {
        paths->items[i].is_second_best = affinities[i - first] < best;
    }
}

rdmud_paths_t rdmud_paths_plan(const rdmud_cluster_t *cluster, int host)
{
    size_t most = 0;
    for (int peer = 0; peer < cluster->host_count; peer++) {
        most += (size_t) cluster->hosts[host].port_count * cluster->hosts[peer].port_count;
    }
    rdmud_paths_t paths = {rdmud_allocate(most, sizeof(rdmud_path_t)), 0};
    for (int peer = 0; peer < cluster->host_count; peer++) {
        if (peer != host) {
            plan_to(&paths, cluster, host, peer);
        }
    }
    return paths;
}

static int count_below(const rdmud_paths_t *paths, int peer)
{
    int low = 0;
    for (int high = paths->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (paths->items[middle].peer < peer) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

rdmud_paths_t rdmud_paths_to(const rdmud_paths_t *paths, int peer)
{
    int first = count_below(paths, peer);
    int end = first;
    while (end < paths->count && peer == paths->items[end].peer) {
        end++;
    }
    return (rdmud_paths_t){paths->items + first, end - first};
}

rdmud_path_t *rdmud_paths_find(const rdmud_paths_t *paths, int peer, int port, int peer_port)
{
    rdmud_paths_t some = rdmud_paths_to(paths, peer);
    for (int i = 0; i < some.count; i++) {
        if (port == some.items[i].port && peer_port == some.items[i].peer_port) {
            return &some.items[i];
        }
    }
    return NULL;
}

int rdmud_round_count(int host_count)
{
    return 0 == host_count % 2 ? host_count - 1 : host_count;
}

/* The numbers of two partners add up to twice the round, modulo the odd number of rounds. That
 * leaves host `round` over, and it meets the last host if the count is even. */
int rdmud_round_partner(int host_count, int round, int host)
{
    int rounds = rdmud_round_count(host_count);
    if (host == rounds) {
        return round;
    }
    if (host == round) {
        return rounds == host_count ? host : rounds;
    }
    return (2 * round + rounds - host) % rounds;
}
