#include "tools/verdict.h"

#include "tools/program.h"

#include <stdlib.h>

enum {
    FEWEST_TO_COMPARE = 6, /* the paths among three hosts */
};

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *) a > *(const float *) b) - (*(const float *) a < *(const float *) b);
}

static float median(float *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_floats);
    return count < FEWEST_TO_COMPARE ? 0 : values[count / 2];
}

static rdmud_norm_t find_norm(const rdmud_cluster_t *cluster, int port, int peer_port)
{
    size_t most = (size_t) cluster->host_count * cluster->host_count;
    float *microseconds = rdmud_allocate(2 * most, sizeof(float));
    float *gigabits = microseconds + most;
    size_t count = 0;
    for (int host = 0; host < cluster->host_count; host++) {
        const rdmud_paths_t *paths = &cluster->paths[host];
        for (int i = 0; i < paths->count; i++) {
            const rdmud_path_t *path = &paths->items[i];
            if (path->measured && port == path->port && peer_port == path->peer_port) {
                microseconds[count] = path->microseconds;
                gigabits[count++] = path->gigabits;
            }
        }
    }
    rdmud_norm_t norm = {median(microseconds, count), median(gigabits, count)};
    free(microseconds);
    return norm;
}

void rdmud_judge_init(rdmud_judge_t *judge, const rdmud_cluster_t *cluster, rdmud_limits_t limits)
{
    *judge = (rdmud_judge_t){.cluster = cluster, .limits = limits};
    int ports = 0;
    for (int host = 0; host < cluster->host_count; host++) {
        ports = RDMUD_MAX(ports, cluster->hosts[host].port_count);
    }
    for (int port = 0; port < ports; port++) {
        for (int peer_port = 0; peer_port < ports; peer_port++) {
            judge->norms[port][peer_port] = find_norm(cluster, port, peer_port);
        }
    }
}

const rdmud_path_t *rdmud_path_back(const rdmud_cluster_t *cluster, int host,
                                    const rdmud_path_t *path)
{
    return rdmud_paths_find(&cluster->paths[path->peer], host, path->peer_port, path->port);
}

static rdmud_verdict_t judge_silence(const rdmud_path_t *path, const rdmud_path_t *back)
{
    if (path->is_second_best && !back->answered) {
        return RDMUD_VERDICT_UNROUTED;
    }
    if (back->heard) {
        return path->heard ? RDMUD_VERDICT_UNSTEADY : RDMUD_VERDICT_UNMEASURED;
    }
    return path->heard ? RDMUD_VERDICT_ONE_WAY : RDMUD_VERDICT_BLOCKED;
}

static bool is_slow(const rdmud_judge_t *judge, const rdmud_path_t *path)
{
    const rdmud_norm_t *norm = &judge->norms[path->port][path->peer_port];
    double factor = judge->limits.slow_factor;
    return factor > 0 && norm->microseconds > 0
           && (path->microseconds > norm->microseconds * factor
               || path->gigabits < norm->gigabits / factor);
}

rdmud_verdict_t rdmud_judge_path(const rdmud_judge_t *judge, int host, const rdmud_path_t *path)
{
    if (!path->answered) {
        return judge_silence(path, rdmud_path_back(judge->cluster, host, path));
    }
    if (!path->measured) {
        return RDMUD_VERDICT_UNSTEADY;
    }
    if (path->largest < path->mtu) {
        return RDMUD_VERDICT_BLACK_HOLE;
    }
    if (rdmud_path_loss_percent(path) > judge->limits.loss_percent) {
        return RDMUD_VERDICT_LOSSY;
    }
    return is_slow(judge, path) ? RDMUD_VERDICT_SLOW : RDMUD_VERDICT_GOOD;
}

rdmud_verdict_t rdmud_judge_hosts(const rdmud_judge_t *judge, int host, int peer)
{
    rdmud_paths_t paths = rdmud_paths_to(&judge->cluster->paths[host], peer);
    rdmud_verdict_t worst = 0 == paths.count ? RDMUD_VERDICT_NO_PATH : RDMUD_VERDICT_GOOD;
    for (int i = 0; i < paths.count; i++) {
        rdmud_verdict_t verdict = rdmud_judge_path(judge, host, &paths.items[i]);
        worst = RDMUD_MAX(worst, verdict);
    }
    return worst;
}
