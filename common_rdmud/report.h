/* The line of counters that each rank prints at finalize. */
#ifndef RDMUD_REPORT_H
#define RDMUD_REPORT_H

#include "common_rdmud/statistics.h"

void rdmud_report(const rdmud_statistics_t *statistics);

/* A part of it. The engines must have stopped. */
void rdmud_report_peers(void);

#endif
