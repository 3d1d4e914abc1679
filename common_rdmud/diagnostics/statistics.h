/* All the counters of a process, summed over its contexts. */
#ifndef RDMUD_STATISTICS_H
#define RDMUD_STATISTICS_H

#include "common_rdmud/diagnostics/tally.h"

/* Any thread may call these at any time, holding none of rdmud's locks. */
rdmud_statistics_t rdmud_statistics(void);

/* Whether the open port of that index has carried traffic to a peer. */
bool rdmud_has_sent_on(int port);

#endif
