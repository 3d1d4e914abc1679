/* Removing the processes of other jobs once they have finalized. Open MPI removes no process before
 * its own finalize, so a server that spawns or accepts for days would otherwise keep them all. */
#ifndef RDMUD_DEPARTURES_H
#define RDMUD_DEPARTURES_H

#include "link/link.h"

/* The process is removed by a later call of opal_progress. The caller holds no lock. */
void rdmud_departures_add(rdmud_name_t name);

/* Drops the removals that are still waiting. */
void rdmud_departures_stop(void);

#endif
