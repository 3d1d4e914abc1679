/* What each rank prints at finalize, if the parameter `report` asks for it. */
#ifndef RDMUD_REPORT_H
#define RDMUD_REPORT_H

#include "common_rdmud/diagnostics/tally.h"

void rdmud_report(const rdmud_statistics_t *statistics);

#endif
