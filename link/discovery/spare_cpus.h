/* Finds a core or a hardware thread of this host on which no rank computes. hwloc gives the
 * topology, and leaves out what the process's cgroup forbids. */
#ifndef RDMUD_DISCOVERY_SPARE_CPUS_H
#define RDMUD_DISCOVERY_SPARE_CPUS_H

#include <sched.h>
#include <stdbool.h>

/* An affinity mask that holds as many processors as Linux supports. */
typedef struct rdmud_cpus {
    cpu_set_t sets[8];
} rdmud_cpus_t;

typedef enum rdmud_spare_kind {
    RDMUD_SPARE_HWTHREAD, /* A rank is taken to use only its first in each of its cores. */
    RDMUD_SPARE_CORE,
} rdmud_spare_kind_t;

/* `ranks` has the masks of all ranks of this host, in an order on which they agree. Each in turn
 * gets the nearest spare that is left, and when none is left they are dealt out again. Sets
 * `chosen` to that of the rank `self`. Returns 0, ENOSPC if there is no spare, or another errno
 * value if hwloc fails. */
int rdmud_spare_cpus_choose(rdmud_spare_kind_t kind, const rdmud_cpus_t *ranks, int count, int self,
                            rdmud_cpus_t *chosen);

#endif
