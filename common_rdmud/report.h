/* What each rank prints at finalize, if the parameter `report` asks for it. */
#ifndef RDMUD_REPORT_H
#define RDMUD_REPORT_H

#include "common_rdmud/statistics.h"

void rdmud_report(const rdmud_statistics_t *statistics);

/* A part of it. The engines must have stopped. */
void rdmud_report_peers(void);

#endif
