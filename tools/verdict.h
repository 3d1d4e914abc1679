/* Judging what was measured. */
#ifndef RDMUD_TOOLS_VERDICT_H
#define RDMUD_TOOLS_VERDICT_H

#include "tools/cluster.h"

/* Worst last. */
typedef enum rdmud_verdict {
    RDMUD_VERDICT_UNROUTED, /* a second-best pair of ports that the network does not join */
    RDMUD_VERDICT_GOOD,
    RDMUD_VERDICT_UNMEASURED, /* packets arrive, but the way back is blocked */
    RDMUD_VERDICT_SLOW,
    RDMUD_VERDICT_LOSSY,
    RDMUD_VERDICT_BLACK_HOLE,
    RDMUD_VERDICT_UNSTEADY,
    RDMUD_VERDICT_ONE_WAY,
    RDMUD_VERDICT_BLOCKED,
    RDMUD_VERDICT_NO_PATH, /* of two hosts */
    RDMUD_VERDICT_COUNT,
} rdmud_verdict_t;

typedef struct rdmud_limits {
    double loss_percent;
    double slow_factor; /* how many times worse than the median; 0: any */
} rdmud_limits_t;

/* The median of the paths that join ports of the same two places in their hosts' lists. Others
 * may be another network altogether. All zero if they are too few to compare. */
typedef struct rdmud_norm {
    float microseconds;
    float gigabits;
} rdmud_norm_t;

typedef struct rdmud_judge {
    const rdmud_cluster_t *cluster;
    rdmud_limits_t limits;
    rdmud_norm_t norms[RDMUD_MAX_LINKS][RDMUD_MAX_LINKS];
} rdmud_judge_t;

void rdmud_judge_init(rdmud_judge_t *judge, const rdmud_cluster_t *cluster, rdmud_limits_t limits);

/* `path` is one of those from `host`. */
rdmud_verdict_t rdmud_judge_path(const rdmud_judge_t *judge, int host, const rdmud_path_t *path);

/* The worst of the paths from `host` to `peer`. */
rdmud_verdict_t rdmud_judge_hosts(const rdmud_judge_t *judge, int host, int peer);

const rdmud_path_t *rdmud_path_back(const rdmud_cluster_t *cluster, int host,
                                    const rdmud_path_t *path);

static inline bool rdmud_verdict_is_bad(rdmud_verdict_t verdict)
{
    return verdict >= RDMUD_VERDICT_SLOW;
}

#endif
